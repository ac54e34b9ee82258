//! Installed trees of rucx or UCX.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{Job, Result, Stop, ensure, from_root, target_dir};

const LIBRARIES: [&str; 4] = ["ucp", "uct", "ucs", "ucm"];

/// A prefix that holds the four libraries, and their headers.
#[derive(Clone, Debug)]
pub struct Tree {
    prefix: PathBuf,
    lib: PathBuf,
}

impl Tree {
    /// The tree that `RUCX_TEST_PREFIX` names, or else `target/stage`.
    pub fn under_test() -> Result<Self> {
        let named = env::var_os("RUCX_TEST_PREFIX").filter(|prefix| !prefix.is_empty());
        Self::at(&named.map_or_else(|| target_dir().join("stage"), from_root))
    }

    /// As [`Self::under_test`], for a test that is skipped on UCX.
    pub fn rucx_under_test() -> Result<Self> {
        let tree = Self::under_test()?;
        if tree.is_rucx() { Ok(tree) } else { Err(Stop::Skipped("only rucx has this".into())) }
    }

    /// The tree at `prefix`, whose libraries are in `lib` or in Debian's folder below it.
    pub fn at(prefix: &Path) -> Result<Self> {
        let multiarch = prefix.join(format!("lib/{}-linux-gnu", env::consts::ARCH));
        let lib =
            if multiarch.join("libucp.so.0").exists() { multiarch } else { prefix.join("lib") };
        ensure!(
            lib.join("libucp.so.0").exists(),
            "{} has no libucp.so.0: run `make stage`, or set RUCX_TEST_PREFIX",
            lib.display()
        );
        Ok(Self { prefix: prefix.canonicalize()?, lib: lib.canonicalize()? })
    }

    /// Copies the whole tree to `prefix`, which does not exist yet.
    pub fn copy_to(&self, prefix: &Path) -> Result<Self> {
        Job::new("cp").arg("-a").arg(&self.prefix).arg(prefix).run()?;
        Self::at(prefix)
    }

    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    pub fn lib_dir(&self) -> &Path {
        &self.lib
    }

    pub fn plugin_dir(&self) -> PathBuf {
        self.lib.join("ucx")
    }

    pub fn include_dir(&self) -> PathBuf {
        self.prefix.join("include")
    }

    /// One of the tree's tools, such as `ucx_info`.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.prefix.join("bin").join(name)
    }

    /// Whether this is rucx rather than UCX.
    pub fn is_rucx(&self) -> bool {
        self.lib.join("librucx.so.0").exists()
    }

    /// The four libraries, by the names that programs ask for.
    pub fn sonames(&self) -> [PathBuf; 4] {
        LIBRARIES.map(|name| self.lib.join(format!("lib{name}.so.0")))
    }

    /// A value for `LD_PRELOAD` that beats a client's `RPATH`.
    pub fn preload(&self) -> OsString {
        self.sonames().map(PathBuf::into_os_string).join(":".as_ref())
    }
}
