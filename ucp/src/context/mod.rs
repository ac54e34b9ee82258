//! What a program's workers share: settings, open memory domains and registered memory.

mod postponed;
mod resources;
mod settings;
mod unavailable;

use std::sync::Arc;

use bitflags::bitflags;
pub(crate) use settings::{AtomicMode, ProtoInfo, RendezvousScheme};
pub use settings::{Settings, check_settings, declared_settings, device_setting, setting_sections};
use ucm::MemoryTypeCache;
use ucs::config::Config;
use ucs::{MemoryType, MemoryTypes, Result, Speeds, bail};
use uct::{Domain, Name, Postponed, Registry, Resource};
pub(crate) use unavailable::Unavailable;

use crate::RequestLayout;
use crate::memory::{Caches, Registrations};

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
    /// How many endpoints a worker will make, or zero.
    pub expected_endpoints: usize,
}

pub struct Context {
    pub(crate) settings: Settings,
    pub(crate) request: RequestLayout,
    pub(crate) registrations: Registrations,
    pub(crate) connection_managers: uct::cm::Priority,
    features: Features,
    name: String,
    domains: Vec<Domain>,
    /// Each with the index of its domain, in order of preference.
    resources: Vec<(usize, Resource)>,
    /// What the settings allow and the process lacks.
    pub(crate) unavailable: Vec<Unavailable>,
    postponed: Vec<Postponed>,
    /// The transports that are only for pairing the endpoints of others.
    pub(crate) auxiliary: Vec<Name>,
    pub(crate) expected_endpoints: usize,
    pub(crate) speeds: Speeds,
    /// For each domain.
    pub(crate) caches: Box<[Caches]>,
    /// For the caches, which are made when they are first needed.
    pub(crate) config: Config,
    memory_types: MemoryTypeCache,
}

impl Context {
    pub fn new(registry: &Registry, config: &Config, params: ContextParams) -> Result<Arc<Self>> {
        if params.features.is_empty() {
            bail!(INVALID_PARAM, "no feature was asked for");
        }
        ucs::config::warn_of_file_faults();
        let settings = Settings::read(config)?;
        let registry = &postponed::load_wanted(registry, config, &settings);
        config.warn_unknown(&declared_settings(registry));
        let resources::Opened { domains, resources, unavailable } =
            resources::open(registry, config, &settings)?;
        ucm::Settings::read(config)?;
        let has_devices = domains.iter().any(|domain| !domain.attr().detects.is_empty());
        let connection_managers =
            uct::cm::Priority::new(&settings.sockaddr_tls_priority, registry, config)?;
        Ok(Arc::new(Self {
            auxiliary: resources::auxiliary(registry, &settings.tls),
            expected_endpoints: settings.num_eps.given().unwrap_or(params.expected_endpoints),
            caches: domains.iter().map(|_| Caches::default()).collect(),
            config: config.clone(),
            speeds: Speeds::read(config)?,
            memory_types: if has_devices {
                MemoryTypeCache::new(config)?
            } else {
                MemoryTypeCache::OFF
            },
            connection_managers,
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
            postponed: registry.postponed().cloned().collect(),
        }))
    }

    pub fn features(&self) -> Features {
        self.features
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The memory that its workers can send from and receive into.
    pub fn memory_types(&self) -> MemoryTypes {
        self.domains.iter().fold(MemoryTypes::HOST, |all, domain| all | domain.attr().detects)
    }

    /// What is at `address`. Memory of a device whose domain is not open counts as the host's.
    #[inline]
    pub fn memory_type(&self, address: usize) -> MemoryType {
        let ask = || {
            let mut knowing = self.domains.iter().filter(|one| !one.attr().detects.is_empty());
            knowing.find_map(|domain| domain.detect(address))
        };
        self.memory_types.lookup(address, 1, ask).map_or(MemoryType::Host, |found| found.memory)
    }

    /// A quick look, which may say no for host memory.
    #[inline(always)]
    pub(crate) fn knows_as_host(&self, address: usize) -> bool {
        self.memory_types.knows_as_host(address)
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
