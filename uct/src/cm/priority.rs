//! Which carriers to use, and in what order.

use std::sync::{Arc, OnceLock};

use ucs::config::Config;
use ucs::{Error, Result, Status, error};

use super::Carrier;
use super::tcp::Tcp;
use crate::{Component, Registry};

/// The name of the carrier that needs no plugin.
pub const TCP: &str = "tcp";

/// Open carriers, the preferred one first, each with its name. There is at least one.
#[derive(Clone)]
pub struct Carriers(pub(super) Arc<[(&'static str, Arc<dyn Carrier>)]>);

impl Carriers {
    pub fn tcp() -> Self {
        Self([(TCP, Arc::new(Tcp) as _)].into())
    }

    /// The one that `component` has.
    pub fn of(component: &Component, settings: &Config) -> Result<Self> {
        Ok(Self([(component.name(), component.open_carrier(settings)?)].into()))
    }
}

/// The carriers that a list of names asks for. They are opened on first need, since most programs
/// never connect by socket address.
pub struct Priority {
    /// `None` stands for TCP.
    wanted: Vec<Option<Component>>,
    list: String,
    settings: Config,
    opened: OnceLock<Result<Carriers>>,
}

impl Priority {
    /// `list` is the value of `UCX_SOCKADDR_TLS_PRIORITY`.
    pub fn new(list: &str, registry: &Registry, settings: &Config) -> Result<Self> {
        let plugins = registry.components().iter().filter(|one| one.has_carrier());
        let all = Vec::from_iter(plugins.map(Some).chain([None]));
        let name_of = |one: &Option<&Component>| one.map_or(TCP, Component::name);
        let mut wanted = Vec::new();
        for listed in list.split(',').map(str::trim).filter(|listed| !listed.is_empty()) {
            let lowered = listed.to_ascii_lowercase();
            // `sockcm` is what UCX called its first manager over TCP.
            let name = if lowered == "sockcm" { TCP } else { &lowered };
            let is_meant = |one: &&Option<&Component>| ["*", "all", name_of(one)].contains(&name);
            if name != "rdmacm" && !all.iter().any(|one| is_meant(&one)) {
                let cause = format!("UCX_SOCKADDR_TLS_PRIORITY names {listed:?}");
                return Err(error!(INVALID_PARAM, "{cause}, which is not a connection manager")
                    .with_remedy("choose from rdmacm, tcp and *"));
            }
            for one in all.iter().filter(is_meant) {
                if !wanted.iter().any(|known| name_of(known) == name_of(one)) {
                    wanted.push(*one);
                }
            }
        }
        let wanted = wanted.into_iter().map(Option::<&_>::cloned).collect();
        Ok(Self { wanted, list: list.into(), settings: settings.clone(), opened: OnceLock::new() })
    }

    pub fn carriers(&self) -> Result<Carriers> {
        self.opened.get_or_init(|| self.open()).clone()
    }

    fn open(&self) -> Result<Carriers> {
        let (mut carriers, mut causes) = (Vec::new(), String::new());
        for wanted in &self.wanted {
            let open = |component| Carriers::of(component, &self.settings);
            match wanted.as_ref().map_or_else(|| Ok(Carriers::tcp()), open) {
                Ok(opened) => carriers.extend_from_slice(&opened.0),
                Err(error) if error.status() == Status::INVALID_PARAM => return Err(error),
                Err(error) => {
                    let is_absent = error.status() == Status::NO_DEVICE;
                    let level = if is_absent { log::Level::Debug } else { log::Level::Warn };
                    log::log!(level, "going on without a connection manager: {error}");
                    causes += &format!("; {error}");
                }
            }
        }
        if carriers.is_empty() {
            let setting = format!("UCX_SOCKADDR_TLS_PRIORITY={:?}", self.list);
            return Err(error!(NO_DEVICE, "{setting} leaves no connection manager{causes}")
                .with_remedy("add tcp to it"));
        }
        Ok(Carriers(carriers.into()))
    }
}

/// Why each carrier that was tried has failed.
#[derive(Default)]
pub(super) struct Failures(Vec<Error>);

impl Failures {
    pub(super) fn add(&mut self, carrier: &str, error: Error) {
        log::debug!("{carrier}: {error}");
        self.0.push(error);
    }

    /// The last failure, with the causes of the others. A carrier that has no device for an address
    /// says the least, so it counts only if it is alone.
    pub(super) fn verdict(&self) -> Error {
        let mut telling = self.0.iter().rev().filter(|one| one.status() != Status::NO_DEVICE);
        let last = telling.next().or(self.0.last()).expect("a carrier was tried").clone();
        telling.fold(last, |all, earlier| all.context(format_args!("{}; then", earlier.cause())))
    }
}
