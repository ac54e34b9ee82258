use std::path::{Path, PathBuf};

use ucs::{Error, Status};

use super::{Component, TransportName, catalog, loader};
use crate::abi::Plugin;

/// The components that a process can use, and why it cannot use others.
#[derive(Clone, Default)]
pub struct Registry {
    components: Vec<Component>,
    unloaded: Vec<Unloaded>,
}

/// A plugin that is not in use.
#[derive(Clone, Debug)]
pub struct Unloaded {
    /// The `NAME` of `libuct_NAME.so`. Empty if the whole folder is at fault.
    pub plugin: String,
    /// `NO_DEVICE` if the plugin or a library that it needs is simply not installed.
    pub error: Error,
}

impl Unloaded {
    /// What `UCX_TLS` may call its transports. Nothing, for a plugin that is not rucx's own.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let known = catalog::PLUGINS.iter().filter(|known| known.plugin == self.plugin);
        known.flat_map(|known| known.names.split(' '))
    }
}

impl Registry {
    /// Adds a plugin that is linked in. Of two components with one name, the first stays.
    pub fn add(&mut self, plugin: &'static Plugin) {
        for component in Component::all_of(plugin) {
            if self.components.iter().all(|known| known.name() != component.name()) {
                self.components.push(component);
            }
        }
    }

    /// Adds every `libuct_*.so` in `folder`. What goes wrong is kept in [`Self::unloaded`].
    pub fn load_folder(&mut self, folder: &Path) {
        let mut paths: Vec<PathBuf> = match folder.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(cause) => {
                let what = format!("cannot read the plugin folder {}", folder.display());
                let remedy = "keep lib/ucx beside the library, as `make install` lays it out";
                let error = Error::os(what, cause).with_remedy(remedy);
                return self.unloaded.push(Unloaded { plugin: String::new(), error });
            }
        };
        paths.sort();
        for path in &paths {
            let Some(name) = loader::plugin_name(path) else { continue };
            match loader::load(path, name) {
                Ok(plugin) => self.add(plugin),
                Err(error) => self.pass_over(name, error),
            }
        }
    }

    /// As [`Self::load_folder`], and notes each of rucx's own plugins that the folder lacks.
    pub fn load_installation(&mut self, folder: &Path) {
        self.load_folder(folder);
        if !folder.is_dir() {
            return;
        }
        for known in catalog::PLUGINS {
            let file = folder.join(format!("libuct_{}.so", known.plugin));
            if file.symlink_metadata().is_err() {
                let (status, remedy) = match known.is_basic {
                    true => (Status::NO_ELEM, "install rucx again"),
                    false => (Status::NO_DEVICE, "install a build of rucx that has this plugin"),
                };
                let error = Error::new(status, format!("{} is missing", file.display()));
                self.pass_over(known.plugin, error.with_remedy(remedy));
            }
        }
    }

    fn pass_over(&mut self, plugin: &str, error: Error) {
        let error = error.context(format_args!("plugin {plugin}"));
        self.unloaded.push(Unloaded { plugin: plugin.to_owned(), error });
    }

    pub fn components(&self) -> &[Component] {
        &self.components
    }

    pub fn unloaded(&self) -> &[Unloaded] {
        &self.unloaded
    }

    /// The errors of [`Self::unloaded`] that mean a damaged installation.
    pub fn failures(&self) -> Vec<Error> {
        let errors = self.unloaded.iter().map(|unloaded| &unloaded.error);
        errors.filter(|error| error.status() != Status::NO_DEVICE).cloned().collect()
    }

    pub fn transports(&self) -> impl Iterator<Item = &TransportName> {
        self.components.iter().flat_map(Component::transports)
    }
}
