use std::path::{Path, PathBuf};

use ucs::Error;
use ucs::config::Declaration;

use super::{Component, TransportName, loader};
use crate::abi::Plugin;

/// The components that a process can use, and why it cannot use others.
#[derive(Clone, Default)]
pub struct Registry {
    components: Vec<Component>,
    failures: Vec<Error>,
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

    /// Adds every `libuct_*.so` in `folder`. What goes wrong is kept in [`Self::failures`].
    pub fn load_folder(&mut self, folder: &Path) {
        let mut paths: Vec<PathBuf> = match folder.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(cause) => {
                let what = format!("cannot read the plugin folder {}", folder.display());
                let remedy = "keep lib/ucx beside the library, as `make install` lays it out";
                return self.failures.push(Error::os(what, cause).with_remedy(remedy));
            }
        };
        paths.sort();
        for path in &paths {
            let Some(name) = loader::plugin_name(path) else { continue };
            match loader::load(path, name) {
                Ok(plugin) => self.add(plugin),
                Err(error) => self.failures.push(error.context(format!("plugin {name}"))),
            }
        }
    }

    pub fn components(&self) -> &[Component] {
        &self.components
    }

    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    pub fn transports(&self) -> impl Iterator<Item = &TransportName> {
        self.components.iter().flat_map(Component::transports)
    }

    /// The settings of all components, each once.
    pub fn settings(&self) -> Vec<Declaration> {
        let mut all: Vec<Declaration> = Vec::new();
        for setting in self.components.iter().flat_map(Component::settings) {
            if all.iter().all(|known| known.name != setting.name) {
                all.push(*setting);
            }
        }
        all
    }
}
