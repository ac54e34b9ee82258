//! Chooses transports and devices by the settings, and explains a choice that cannot be met.

use std::collections::BTreeSet;

use ucs::config::{AllowList, Config};
use ucs::{Result, Status, error};
use uct::{DeviceKind, Domain, Name, Registry, Resource, TransportName};

use super::{Settings, Unavailable, device_setting};

/// What job scripts written for UCX put in `UCX_TLS`. One of these that we lack is only absent.
const UCX_TRANSPORTS: &str = "self sm shm mm posix sysv cma knem xpmem tcp ib rc rc_v rc_x rc_verbs \
    rc_mlx5 rc_gda ud ud_v ud_x ud_verbs ud_mlx5 dc dc_x dc_mlx5 gga gga_mlx5 srd ugni ugni_smsg \
    ugni_udt ugni_rdma cuda cuda_copy cuda_ipc gdr_copy rocm rocm_copy rocm_ipc rocm_gdr ze ze_copy \
    ze_ipc gaudi gaudi_gdr rdmacm sockcm";

/// `\name` turns aliases off, and `name:aux` asks for a transport only for connection set-up.
pub(super) fn bare(listed: &str) -> &str {
    listed.trim_start_matches('\\').split(':').next().unwrap_or_default()
}

fn denotes(listed: &str, transport: &TransportName) -> bool {
    let is = |name: &str| name.eq_ignore_ascii_case(bare(listed));
    is(transport.name) || (!listed.starts_with('\\') && transport.aliases().any(is))
}

/// Whether `listed` asks for the transport only to pair the endpoints of others.
fn denotes_for_pairing(listed: &str, transport: &TransportName) -> bool {
    let name = bare(listed);
    let is_aux = |text: &str| {
        text.split_once(':').is_some_and(|(alias, _)| alias.eq_ignore_ascii_case(name))
    };
    match denotes(listed, transport) {
        true => is_aux(listed.trim_start_matches('\\')),
        false => !listed.starts_with('\\') && transport.aliases().any(is_aux),
    }
}

/// The transports that `wanted` names for pairing, and for nothing else.
pub(super) fn auxiliary(registry: &Registry, wanted: &AllowList) -> Vec<Name> {
    let AllowList::Only(listed) = wanted else { return Vec::new() };
    let is_auxiliary = |transport: &&TransportName| {
        let (pairs, is_named) = (
            |one: &String| denotes_for_pairing(one, transport),
            |one: &String| denotes(one, transport),
        );
        listed.iter().any(pairs) && listed.iter().all(|one| pairs(one) || !is_named(one))
    };
    registry.transports().filter(is_auxiliary).map(|transport| Name::new(transport.name)).collect()
}

fn join<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
    if names.is_empty() { "(none)".to_owned() } else { names.join(", ") }
}

fn transport_choices(registry: &Registry) -> String {
    let registry = registry.full();
    let names = join(registry.transports().map(|transport| transport.name));
    let aliases = join(registry.transports().flat_map(TransportName::aliases).map(bare));
    format!("choose from {names}, or the aliases {aliases}")
}

fn refuse_unknown_names(registry: &Registry, wanted: &AllowList) -> Result<()> {
    let is_known = |listed: &&String| {
        registry.transports().any(|transport| denotes(listed, transport))
            || UCX_TRANSPORTS.split(' ').any(|name| name.eq_ignore_ascii_case(bare(listed)))
    };
    let Some(unknown) = wanted.names().iter().find(|listed| !is_known(listed)) else {
        return Ok(());
    };
    let failures =
        String::from_iter(registry.full().failures().iter().map(|one| format!("; {one}")));
    Err(error!(NO_DEVICE, "UCX_TLS names '{unknown}', which is not a transport{failures}")
        .with_remedy(transport_choices(registry)))
}

/// One script may serve hosts with different devices, so a list fails only if none of it exists.
fn check_devices(settings: &Settings, kind: DeviceKind, found: &[(usize, Resource)]) -> Result<()> {
    let (setting, wanted) = (device_setting(kind), settings.devices(kind));
    let devices =
        || found.iter().filter(|(_, one)| one.kind == kind).map(|(_, one)| one.device.as_str());
    let exists = |listed: &&str| devices().any(|device| device.eq_ignore_ascii_case(listed));
    let missing =
        Vec::from_iter(wanted.names().iter().map(String::as_str).filter(|name| !exists(name)));
    if missing.is_empty()
        || !settings.warn_invalid
        || wanted.is_negated()
        || devices().next().is_none()
    {
        return Ok(());
    }
    let problem = error!(
        NO_DEVICE,
        "UCX_{setting} names '{}', which no chosen transport finds here",
        missing.join("', '")
    )
    .with_remedy(format!("choose from {}", join(devices())));
    if missing.len() == wanted.names().len() {
        return Err(problem);
    }
    log::warn!("{problem}");
    Ok(())
}

#[derive(Default)]
pub(super) struct Opened {
    pub(super) domains: Vec<Domain>,
    pub(super) resources: Vec<(usize, Resource)>,
    pub(super) unavailable: Vec<Unavailable>,
}

pub(super) fn open(registry: &Registry, config: &Config, settings: &Settings) -> Result<Opened> {
    refuse_unknown_names(registry, &settings.tls)?;
    let mut opened = Opened::of_components(registry, config, &settings.tls)?;
    let named = if settings.warn_invalid { &settings.tls } else { &AllowList::All };
    let mut problems = opened.problems(registry, named);
    for kind in
        [DeviceKind::Network, DeviceKind::IntraNode, DeviceKind::Accelerator, DeviceKind::Loopback]
    {
        check_devices(settings, kind, &opened.resources)?;
    }
    opened.resources.retain(|(_, resource)| {
        let is = |listed: &str| resource.device.as_str().eq_ignore_ascii_case(listed);
        settings.devices(resource.kind).allows(is)
    });
    if opened.resources.is_empty() {
        if problems.is_empty() {
            problems
                .push("UCX_TLS and the device settings leave no transport with a device".into());
        }
        return Err(
            error!(NO_DEVICE, "{}", problems.join("; ")).with_remedy(transport_choices(registry))
        );
    }
    problems.iter().for_each(|problem| log::warn!("{problem}"));
    opened.unavailable.iter().for_each(|one| log::debug!("going on without {}", one.error));
    opened.drop_unused_domains();
    Ok(opened)
}

/// Why the transports of `registry` that are `wanted` cannot be used.
pub(super) fn unavailable(
    registry: &Registry,
    config: &Config,
    wanted: &AllowList,
) -> Vec<Unavailable> {
    // Only a malformed setting fails this, and plugins that were given any are not postponed.
    Opened::of_components(registry, config, wanted).unwrap_or_default().unavailable
}

impl Opened {
    fn of_components(registry: &Registry, config: &Config, wanted: &AllowList) -> Result<Self> {
        let auxiliary = auxiliary(registry, wanted);
        let allowed = |transport: &TransportName| {
            wanted.allows(|one| denotes(one, transport))
                || auxiliary.contains(&Name::new(transport.name))
        };
        let mut this = Self::default();
        let plugins = registry.unloaded().iter().map(Unavailable::plugin);
        this.unavailable.extend(plugins.filter(|plugin| {
            let is_named = |listed: &str| plugin.explains(|name| name == bare(listed));
            !matches!(wanted, AllowList::Only(_)) || wanted.allows(is_named)
        }));
        for component in registry.components() {
            let transports = || component.transports().iter().filter(|one| allowed(one));
            if transports().next().is_none() {
                continue;
            }
            let before = this.resources.len();
            let error = match component.open(config) {
                Ok(domains) => {
                    let is_allowed = |name: &str| transports().any(|one| one.name == name);
                    domains.into_iter().for_each(|domain| this.add(domain, is_allowed));
                    error!(NO_DEVICE, "this host has no device for it")
                }
                // A malformed setting is the user's to mend. Anything else costs one transport.
                Err(error) if error.status() == Status::INVALID_PARAM => return Err(error),
                Err(error) => error,
            };
            if this.resources.len() == before {
                this.unavailable.push(Unavailable::component(component, error));
            }
        }
        Ok(this)
    }

    fn add(&mut self, domain: Domain, is_allowed: impl Fn(&str) -> bool) {
        let allowed =
            domain.resources().into_iter().filter(|one| is_allowed(one.transport.as_str()));
        self.resources.extend(allowed.map(|resource| (self.domains.len(), resource)));
        self.domains.push(domain);
    }

    /// What the user should hear: each name in `UCX_TLS` that nothing answers to, and each fault.
    fn problems(&self, registry: &Registry, wanted: &AllowList) -> Vec<String> {
        let is_open = |transport: &&TransportName| {
            self.resources.iter().any(|(_, one)| one.transport.as_str() == transport.name)
        };
        let is_unmet = |listed: &&str| {
            !wanted.is_negated()
                && !registry.transports().filter(is_open).any(|one| denotes(listed, one))
        };
        let unmet = Vec::from_iter(wanted.names().iter().map(String::as_str).filter(is_unmet));
        let is_meant = |name: &str| unmet.iter().any(|one| bare(one).eq_ignore_ascii_case(name));
        let (reasons, others): (Vec<_>, Vec<_>) =
            self.unavailable.iter().partition(|one| !unmet.is_empty() && one.explains(is_meant));
        let faults = others.iter().filter(|one| one.is_fault()).map(|one| one.error.to_string());
        let lacking = (!unmet.is_empty()).then(|| {
            let reasons = String::from_iter(reasons.iter().map(|one| format!("; {}", one.error)));
            format!("UCX_TLS names '{}', which is not available{reasons}", unmet.join("', '"))
        });
        lacking.into_iter().chain(faults).collect()
    }

    fn drop_unused_domains(&mut self) {
        let all = std::mem::take(&mut self.domains);
        for of_one_domain in self.resources.chunk_by_mut(|a, b| a.0 == b.0) {
            self.domains.push(all[of_one_domain[0].0].clone());
            of_one_domain.iter_mut().for_each(|(domain, _)| *domain = self.domains.len() - 1);
        }
    }
}
