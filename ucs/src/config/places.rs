//! Where `ucx.conf` is looked for, and whom the process trusts.

use std::env;
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::sync::{Once, OnceLock};

use super::file::Contents;
use crate::{Result, bail, error, system};

/// The files that may hold settings, whether they exist or not. Each wins over those before it.
pub fn file_places() -> Vec<PathBuf> {
    let installed =
        system::own_file().and_then(|file| Some(file.ancestors().nth(2)?.join("etc/ucx")));
    let mut folders = Vec::from_iter([PathBuf::from("/etc/ucx")].into_iter().chain(installed));
    if !system::is_privileged() {
        let named = ["HOME", "UCX_CONFIG_DIR"].into_iter().filter_map(env::var_os);
        folders.extend(named.chain([".".into()]).flat_map(path::absolute));
    }
    let mut places = Vec::new();
    for place in folders.iter().map(|folder| folder.join("ucx.conf")) {
        places.retain(|earlier| *earlier != place);
        places.push(place);
    }
    places
}

/// What those files said when the process first needed a setting.
pub(super) fn contents() -> &'static Contents {
    static FOUND: OnceLock<Contents> = OnceLock::new();
    FOUND.get_or_init(|| {
        let mut contents = Contents::default();
        for place in file_places() {
            match place.metadata().map(|file| admit(&place, &file)) {
                Ok(Ok(())) => contents.add_file(&place),
                Ok(Err(refusal)) => contents.faults.push(refusal),
                Err(_) => {}
            }
        }
        let is_setting = |name: OsString| name.as_encoded_bytes().starts_with(b"UCX_");
        if system::is_privileged() && env::vars_os().any(|(name, _)| is_setting(name)) {
            let why = "a program with raised privileges cannot trust its environment";
            contents.faults.push(error!(INVALID_PARAM, "{why}"));
        }
        contents
    })
}

/// Settings can name a command to run, and jobs do get started in folders such as `/tmp`.
fn admit(place: &Path, file: &Metadata) -> Result<()> {
    // Opening a pipe would wait for ever.
    if !file.is_file() {
        bail!(INVALID_PARAM, "{} is not a regular file", place.display());
    }
    let is_strangers =
        |file: &Metadata| ![0, nix::unistd::geteuid().as_raw()].contains(&file.uid());
    let is_public = |folder: Metadata| folder.mode() & libc::S_IWOTH != 0;
    if (is_strangers(file) || place.symlink_metadata().is_ok_and(|link| is_strangers(&link)))
        && place.parent().is_some_and(|folder| folder.metadata().is_ok_and(is_public))
    {
        let why = "is another user's, in a folder that anyone can write";
        return Err(error!(INVALID_PARAM, "{} {why}", place.display()));
    }
    Ok(())
}

/// Warns, once, of what has been left out of those files. Reading them cannot, since they say
/// where the log goes.
pub fn warn_of_file_faults() {
    const SHOWN: usize = 10;
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        let faults = &contents().faults;
        faults.iter().take(SHOWN).for_each(|fault| log::warn!("{fault}; going on without it"));
        if faults.len() > SHOWN {
            log::warn!("the settings files have {} more faults", faults.len() - SHOWN);
        }
    });
}
