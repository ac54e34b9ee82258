//! When a context needs plugins that were postponed, since this host shows no sign of their drivers.
//! They would find no device, but only they know their settings and can say what they miss.

use ucs::config::{AllowList, Config};
use uct::Registry;

use super::resources::{self, bare};
use super::{Context, Settings, Unavailable, declared_settings};

/// `registry`, with the postponed plugins that the user's settings may be about.
pub(super) fn load_wanted(registry: &Registry, config: &Config, settings: &Settings) -> Registry {
    let declared = declared_settings(registry);
    let may_be_theirs = |name: &str| {
        name == "SOCKADDR_TLS_PRIORITY" || declared.iter().all(|setting| setting.name != name)
    };
    // The debug log says why each transport is left out.
    let wants_all =
        log::log_enabled!(log::Level::Debug) || config.iter().any(|(name, _)| may_be_theirs(name));
    let is_named = |name: &str| {
        matches!(settings.tls, AllowList::Only(_)) && settings.tls.allows(|one| bare(one) == name)
    };
    registry.with_postponed(|plugin| wants_all || plugin.names().any(is_named))
}

impl Context {
    /// What the settings allow and the process lacks, of the postponed plugins that have a
    /// transport that `is_meant`. It loads them.
    pub(crate) fn ask_postponed(&self, is_meant: impl Fn(&str) -> bool) -> Vec<Unavailable> {
        let meant = self.postponed.iter().filter(|plugin| plugin.names().any(&is_meant));
        let (config, wanted) = (&self.config, &self.settings.tls);
        meant.flat_map(|plugin| resources::unavailable(&plugin.alone(), config, wanted)).collect()
    }
}
