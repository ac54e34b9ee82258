//! The transports of this process.

use std::sync::OnceLock;

use uct::Registry;

use crate::support::boundary;

/// `self`, and the plugins beside this library, which are loaded on first use.
pub(crate) fn registry() -> &'static Registry {
    static REGISTRY: OnceLock<Registry> = OnceLock::new();
    REGISTRY.get_or_init(|| lean_registry().full())
}

/// For contexts, which load the postponed plugins when they need them.
pub(crate) fn lean_registry() -> &'static Registry {
    static REGISTRY: OnceLock<Registry> = OnceLock::new();
    REGISTRY.get_or_init(|| {
        // A plugin reads the log level once, as it is loaded.
        boundary::init();
        let mut registry = Registry::lean();
        registry.add(&uct_self::PLUGIN);
        if let Some(folder) = uct::plugin_folder() {
            registry.load_installation(&folder);
        }
        registry
    })
}
