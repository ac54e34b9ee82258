//! Finds and loads plugins.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use ucs::{Error, Result, bail, error};

use super::{SERVICES, catalog};
use crate::abi::{self, Entry, Plugin};

/// The `ucx` folder beside the shared library that this code is in.
pub fn plugin_folder() -> Option<PathBuf> {
    Some(ucs::system::own_file()?.with_file_name("ucx"))
}

/// `NAME`, if `path` ends in `libuct_NAME.so`.
pub(super) fn plugin_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_prefix("libuct_")?.strip_suffix(".so")
}

#[derive(PartialEq, Eq)]
pub(super) enum Presence {
    Absent,
    Installed,
    Loaded,
}

/// Has the loader search for a library, and stop short of loading it.
pub(super) fn presence(soname: &str) -> Presence {
    // SAFETY: with this flag no code of the library runs.
    match unsafe { Library::open(Some(soname), RTLD_LAZY | libc::RTLD_NOLOAD) } {
        Ok(_) => Presence::Loaded,
        Err(libloading::Error::DlOpen { .. }) => Presence::Absent,
        // It has no complaint if it found a file that it could have gone on with.
        Err(_) => Presence::Installed,
    }
}

/// In every language, the loader's complaint starts with the file at fault: a path if it found the
/// file, and a bare name if it did not.
fn explain(complaint: &str) -> Error {
    match complaint.split_once(": ") {
        Some((library, why)) if library.contains(".so") && !library.contains('/') => {
            error!(NO_DEVICE, "it needs {library}: {why}").with_remedy(catalog::remedy_for(library))
        }
        _ => error!(IO_ERROR, "{complaint}")
            .with_remedy("install the plugin again, from a build for this system"),
    }
}

pub(super) fn load(path: &Path, name: &str) -> Result<&'static Plugin> {
    // SAFETY: whoever can write the plugin folder can replace the library beside it too.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }
        .map_err(|cause| explain(&cause.to_string()))?;
    // Tables and text point into the plugin for the rest of the process.
    let library = ManuallyDrop::new(library);
    let symbol = format!("rucx_plugin_{name}");
    // SAFETY: the ABI gives a symbol of this name this type.
    let Ok(entry) = (unsafe { library.get::<Entry>(symbol.as_bytes()) }) else {
        bail!(UNSUPPORTED, "{} is not a rucx plugin: it has no {symbol}", path.display());
    };
    match entry(abi::VERSION, &SERVICES) {
        Some(plugin) if plugin.size >= size_of::<Plugin>() => Ok(plugin),
        _ => Err(error!(UNSUPPORTED, "{} was built for another plugin ABI", path.display())
            .with_remedy("install the plugin and the library from the same release")),
    }
}
