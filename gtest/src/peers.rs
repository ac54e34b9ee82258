//! Where the software that we test against is. `gtest/get-peers` installs it.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Result, Stop, Tree, from_root};

/// A file or folder that `gtest/get-peers` puts below `RUCX_PEERS`, such as `openmpi5`.
pub fn fetched(name: &str) -> Result<PathBuf> {
    let default = || env::home_dir().unwrap_or_default().join(".cache/rucx/peers");
    let named = env::var_os("RUCX_PEERS").filter(|dir| !dir.is_empty());
    let path = named.map_or_else(default, from_root).join(name);
    path.canonicalize().map_err(|_| {
        let path = path.display();
        Stop::NotInstalled(format!("no {path}: install micromamba, then run gtest/get-peers"))
    })
}

/// A program of the system, which comes in the Debian package `package`.
pub fn program(name: &str, package: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let dirs = env::split_paths(&path).chain(["/usr/sbin".into()]);
    dirs.map(|dir| dir.join(name)).find(|file| file.is_file()).ok_or_else(|| missing(name, package))
}

/// A library of the system, which comes in the Debian package `package`.
pub fn library(name: &str, package: &str) -> Result<PathBuf> {
    let path = PathBuf::from(format!("/usr/lib/{}-linux-gnu/{name}", env::consts::ARCH));
    path.exists().then_some(path).ok_or_else(|| missing(name, package))
}

/// UCX 1.22, whose behaviour is the reference.
pub fn reference_ucx() -> Result<Tree> {
    Tree::at(&fetched("openmpi5")?)
}

/// The system's UCX, with its headers: 1.13 on Debian 12.
pub fn system_ucx() -> Result<Tree> {
    let header = "/usr/include/ucp/api/ucp.h";
    if Path::new(header).exists() {
        Tree::at(Path::new("/usr"))
    } else {
        Err(missing(header, "libucx-dev"))
    }
}

fn missing(what: &str, package: &str) -> Stop {
    Stop::NotInstalled(format!("no {what}: apt-get install {package}"))
}
