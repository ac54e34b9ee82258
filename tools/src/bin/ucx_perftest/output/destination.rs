//! A file for results, which is looked at before the measuring and written after it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access};

pub struct Destination {
    path: PathBuf,
    may_exist: bool,
}

impl Destination {
    pub fn new(path: &Path, force: bool) -> Result<Self> {
        let (name, found) = (path.display(), path.metadata().ok());
        // Writing to a pipe or a device replaces nothing.
        let may_exist = force || found.as_ref().is_some_and(|found| !found.is_file());
        let this = Self { path: path.into(), may_exist };
        if this.is_output() {
            return Ok(this);
        }
        let has_slash = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!path.is_dir() && !has_slash, "{name} is a folder");
        ensure!(
            may_exist || path.symlink_metadata().is_err(),
            "{name} exists: --force replaces it"
        );
        // The dot fails a folder that is really a file.
        let folder = path.parent().unwrap_or(path).join(".");
        let needed = if found.is_some() { path } else { folder.as_path() };
        access(needed, AccessFlags::W_OK).with_context(|| format!("cannot write {name}"))?;
        Ok(this)
    }

    /// Whether it is `-`, the standard output.
    pub fn is_output(&self) -> bool {
        self.path == Path::new("-")
    }

    pub fn write(&self, out: &mut dyn Write, text: &str) -> Result<()> {
        if self.is_output() {
            return Ok(out.write_all(text.as_bytes())?);
        }
        let file =
            if self.may_exist { File::create(&self.path) } else { File::create_new(&self.path) };
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
