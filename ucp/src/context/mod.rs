//! What a program's workers share: settings, open memory domains and registered memory.

mod resources;
mod settings;
mod unavailable;

use std::sync::Arc;

use bitflags::bitflags;
pub(crate) use settings::RendezvousScheme;
pub use settings::{Settings, declared_settings};
use ucs::config::Config;
use ucs::{Result, bail};
use uct::{Domain, Registry, Resource};
pub(crate) use unavailable::Unavailable;

use crate::RequestLayout;
use crate::memory::Registrations;

bitflags! {
    /// What a program will use. The values are those of `enum ucp_feature`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Features: u64 {
        const TAG = 1 << 0;
        const RMA = 1 << 1;
        const AMO32 = 1 << 2;
        const AMO64 = 1 << 3;
        /// Workers can sleep. Peers on the same host then pay a memory barrier for each send.
        const WAKEUP = 1 << 4;
        const STREAM = 1 << 5;
        const AM = 1 << 6;
        const EXPORTED_MEMH = 1 << 7;
    }
}

#[derive(Clone, Default)]
pub struct ContextParams {
    pub features: Features,
    pub request: RequestLayout,
    pub name: Option<String>,
}

pub struct Context {
    pub(crate) settings: Settings,
    pub(crate) request: RequestLayout,
    pub(crate) registrations: Registrations,
    features: Features,
    name: String,
    domains: Vec<Domain>,
    /// Each with the index of its domain, in order of preference.
    resources: Vec<(usize, Resource)>,
    /// What the settings allow and the process lacks.
    pub(crate) unavailable: Vec<Unavailable>,
}

impl Context {
    pub fn new(registry: &Registry, config: &Config, params: ContextParams) -> Result<Arc<Self>> {
        if params.features.is_empty() {
            bail!(INVALID_PARAM, "no feature was asked for");
        }
        let settings = Settings::read(config)?;
        config.warn_unknown(&declared_settings(registry));
        let resources::Opened { domains, resources, unavailable } =
            resources::open(registry, config, &settings)?;
        Ok(Arc::new(Self {
            settings,
            request: params.request,
            registrations: Registrations::default(),
            features: params.features,
            name: params
                .name
                .unwrap_or_else(|| format!("context-{:08x}", ucs::random::u64() as u32)),
            domains,
            resources,
            unavailable,
        }))
    }

    pub fn features(&self) -> Features {
        self.features
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The domains that have a resource which the settings allow.
    pub fn domains(&self) -> &[Domain] {
        &self.domains
    }

    /// The resources that the settings allow, each with its index in [`Self::domains`].
    pub fn resources(&self) -> &[(usize, Resource)] {
        &self.resources
    }
}
