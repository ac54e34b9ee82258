use std::path::{Path, PathBuf};

use ucs::{Error, Status};

use super::catalog::Known;
use super::{Component, TransportName, catalog, loader};
use crate::abi::Plugin;

/// The components that a process can use, and why it cannot use others.
#[derive(Clone, Default)]
pub struct Registry {
    components: Vec<Component>,
    unloaded: Vec<Unloaded>,
    /// In the order of their components.
    plugins: Vec<Slot>,
    is_lean: bool,
}

#[derive(Clone)]
enum Slot {
    Added(&'static Plugin),
    Postponed(Postponed),
}

/// A plugin of rucx's own that was not loaded, since this host shows no sign of its driver.
#[derive(Clone)]
pub struct Postponed {
    known: &'static Known,
    path: PathBuf,
}

impl Postponed {
    /// What `UCX_TLS` may call its transports.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.known.names.split(' ')
    }

    /// Loads it, into a registry of its own.
    pub fn alone(&self) -> Registry {
        let mut registry = Registry::default();
        registry.load(&self.path, self.known.plugin);
        registry
    }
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
        Known::find(&self.plugin).into_iter().flat_map(|known| known.names.split(' '))
    }
}

impl Registry {
    /// An empty registry that will postpone the plugins which could find no device.
    pub fn lean() -> Self {
        Self { is_lean: true, ..Self::default() }
    }

    /// Adds a plugin that is linked in. Of two components with one name, the first stays.
    pub fn add(&mut self, plugin: &'static Plugin) {
        self.plugins.push(Slot::Added(plugin));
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
            let lacks_driver = |known: &&Known| known.has_driver.is_some_and(|has| !has());
            match Known::find(name).filter(|known| self.is_lean && lacks_driver(known)) {
                Some(known) => {
                    self.plugins.push(Slot::Postponed(Postponed { known, path: path.clone() }))
                }
                None => self.load(path, name),
            }
        }
    }

    fn load(&mut self, path: &Path, name: &str) {
        match loader::load(path, name) {
            Ok(plugin) => self.add(plugin),
            Err(error) => self.pass_over(name, error),
        }
    }

    /// A copy, as if the plugins that `is_wanted` had never been postponed.
    pub fn with_postponed(&self, is_wanted: impl Fn(&Postponed) -> bool) -> Self {
        let mut copy =
            Self { unloaded: self.unloaded.clone(), is_lean: self.is_lean, ..Self::default() };
        for slot in &self.plugins {
            match slot {
                Slot::Added(plugin) => copy.add(plugin),
                Slot::Postponed(one) if is_wanted(one) => copy.load(&one.path, one.known.plugin),
                Slot::Postponed(_) => copy.plugins.push(slot.clone()),
            }
        }
        copy
    }

    /// A copy in which nothing is postponed.
    pub fn full(&self) -> Self {
        self.with_postponed(|_| true)
    }

    pub fn postponed(&self) -> impl Iterator<Item = &Postponed> {
        self.plugins.iter().filter_map(|slot| match slot {
            Slot::Added(_) => None,
            Slot::Postponed(plugin) => Some(plugin),
        })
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
                let (status, remedy) = match known.has_driver {
                    None => (Status::NO_ELEM, "install rucx again"),
                    Some(_) => (Status::NO_DEVICE, "install a build of rucx that has this plugin"),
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
