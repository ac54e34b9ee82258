//! An installed rucx, and the variables that make the loader take it.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path};

use anyhow::{Context, Result, bail, ensure};

/// All four are preloaded, so that a request for any of them is met before an RPATH is searched.
const SONAMES: [&str; 4] = ["libucp.so.0", "libuct.so.0", "libucs.so.0", "libucm.so.0"];

pub struct Tree {
    /// Absolute, and plain enough for lists and for a remote shell.
    pub prefix: String,
}

impl Tree {
    /// The tree at `prefix`, or else the one that holds this program.
    pub fn find(prefix: Option<&Path>) -> Result<Self> {
        let prefix = match prefix {
            Some(prefix) => path::absolute(prefix).context("cannot use --prefix")?,
            None => {
                let program = env::current_exe().context("cannot tell where this program is")?;
                program.ancestors().nth(2).unwrap_or(&program).to_owned()
            }
        };
        for library in ["librucx.so.0"].iter().chain(&SONAMES) {
            ensure!(
                prefix.join("lib").join(library).is_file(),
                "{prefix:?} has no lib/{library}; install rucx from a package or with \
                 `make install`, and use the rucx-run there, or name that folder with --prefix"
            );
        }
        let text = prefix.to_string_lossy();
        if let Some(odd) = text.chars().find(|&c| !c.is_alphanumeric() && !"/._-+@%,=~".contains(c))
        {
            bail!(
                "the path {prefix:?} holds {odd:?}, which LD_PRELOAD or an MPI's launcher cannot \
                 carry; move the tree, or give --prefix a symbolic link to it"
            );
        }
        Ok(Self { prefix: text.trim_end_matches('/').to_owned() })
    }

    /// The search paths with this tree in front. Applying them twice changes nothing.
    pub fn search_paths(&self) -> Vec<(&'static str, OsString)> {
        let (bin, lib) = (format!("{}/bin", self.prefix), format!("{}/lib", self.prefix));
        let ours = SONAMES.map(|soname| format!("{lib}/{soname}")).join(":");
        // The libraries of UCX, or of another rucx, must not be loaded beside these.
        let is_replaced = |entry: &[u8]| {
            let name = entry.rsplit(|&byte| byte == b'/').next().unwrap_or(entry);
            entry.is_empty() || SONAMES.iter().any(|soname| name == soname.as_bytes())
        };
        let mut paths = vec![
            prepend("LD_PRELOAD", &ours, b": ", is_replaced),
            // For a program that opens libucp.so by that name.
            prepend("LD_LIBRARY_PATH", &lib, b":", |entry| entry == lib.as_bytes()),
        ];
        // A folder that is already there, such as /usr/local/bin, keeps its place.
        let lacks_bin = |path: OsString| env::split_paths(&path).all(|dir| dir != Path::new(&bin));
        if env::var_os("PATH").is_some_and(lacks_bin) {
            paths.push(prepend("PATH", &bin, b":", |_| false));
        }
        paths
    }
}

fn prepend(
    variable: &'static str,
    first: &str,
    separators: &[u8],
    is_dropped: impl Fn(&[u8]) -> bool,
) -> (&'static str, OsString) {
    let old = env::var_os(variable).unwrap_or_default();
    let mut entries = vec![first.as_bytes()];
    // An empty entry would stand for the current folder.
    if !old.is_empty() {
        let old = old.as_bytes().split(|byte| separators.contains(byte));
        entries.extend(old.filter(|entry| !is_dropped(entry)));
    }
    (variable, OsString::from_vec(entries.join(&b':')))
}
