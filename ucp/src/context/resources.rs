//! Chooses transports and devices by the settings, and explains a choice that cannot be met.

use std::collections::BTreeSet;

use ucs::config::{AllowList, Config};
use ucs::{Error, Result, error};
use uct::{DeviceKind, Domain, Registry, Resource, TransportName};

use super::Settings;

/// What job scripts written for UCX put in `UCX_TLS`. One of these that we lack is only absent.
const UCX_TRANSPORTS: &str = "self sm shm mm posix sysv cma knem xpmem tcp ib rc rc_v rc_x rc_verbs \
    rc_mlx5 rc_gda ud ud_v ud_x ud_verbs ud_mlx5 dc dc_x dc_mlx5 gga gga_mlx5 srd ugni ugni_smsg \
    ugni_udt ugni_rdma cuda cuda_copy cuda_ipc gdr_copy rocm rocm_copy rocm_ipc rocm_gdr ze ze_copy \
    ze_ipc gaudi gaudi_gdr rdmacm sockcm";

/// `\name` turns aliases off, and `name:aux` asks for a transport only for connection set-up.
fn bare(listed: &str) -> &str {
    listed.trim_start_matches('\\').split(':').next().unwrap_or_default()
}

fn denotes(listed: &str, transport: &TransportName) -> bool {
    let is = |name: &str| name.eq_ignore_ascii_case(bare(listed));
    is(transport.name) || (!listed.starts_with('\\') && transport.aliases().any(is))
}

fn join<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
    if names.is_empty() { "(none)".to_owned() } else { names.join(", ") }
}

fn transport_choices(registry: &Registry) -> String {
    let names = join(registry.transports().map(|transport| transport.name));
    let aliases = join(registry.transports().flat_map(TransportName::aliases));
    let failures = registry.failures().iter().map(|failure| format!("; {failure}"));
    format!("choose from {names}, or the aliases {aliases}{}", failures.collect::<String>())
}

/// Refuses a name that was never a transport, and returns those that this build lacks.
fn absent_transports<'a>(registry: &Registry, wanted: &'a AllowList) -> Result<Vec<&'a str>> {
    let is_here = |listed: &&str| registry.transports().any(|transport| denotes(listed, transport));
    let absent =
        Vec::from_iter(wanted.names().iter().map(String::as_str).filter(|name| !is_here(name)));
    let is_ucx = |listed: &str| {
        UCX_TRANSPORTS.split(' ').any(|name| name.eq_ignore_ascii_case(bare(listed)))
    };
    match absent.iter().find(|listed| !is_ucx(listed)) {
        Some(unknown) => {
            Err(error!(NO_DEVICE, "UCX_TLS names '{unknown}', which is not a transport")
                .with_remedy(transport_choices(registry)))
        }
        None => Ok(if wanted.is_negated() { Vec::new() } else { absent }),
    }
}

fn device_setting(settings: &Settings, kind: DeviceKind) -> (&'static str, &AllowList) {
    match kind {
        DeviceKind::Network => ("UCX_NET_DEVICES", &settings.net_devices),
        DeviceKind::IntraNode | DeviceKind::Accelerator => {
            ("UCX_SHM_DEVICES", &settings.shm_devices)
        }
        DeviceKind::Loopback => ("UCX_SELF_DEVICES", &settings.self_devices),
    }
}

/// One script may serve hosts with different devices, so a list fails only if none of it exists.
fn check_devices(settings: &Settings, kind: DeviceKind, found: &[(usize, Resource)]) -> Result<()> {
    let (variable, wanted) = device_setting(settings, kind);
    let devices =
        || found.iter().filter(|(_, one)| one.kind == kind).map(|(_, one)| one.device.as_str());
    let exists = |listed: &&str| devices().any(|device| device.eq_ignore_ascii_case(listed));
    let missing =
        Vec::from_iter(wanted.names().iter().map(String::as_str).filter(|name| !exists(name)));
    if missing.is_empty() || wanted.is_negated() || devices().next().is_none() {
        return Ok(());
    }
    let problem =
        error!(NO_DEVICE, "{variable} names '{}', which this host lacks", missing.join("', '"))
            .with_remedy(format!("choose from {}", join(devices())));
    if missing.len() == wanted.names().len() {
        return Err(problem);
    }
    log::warn!("{problem}");
    Ok(())
}

type Opened = (Vec<Domain>, Vec<(usize, Resource)>);

pub(super) fn open(registry: &Registry, config: &Config, settings: &Settings) -> Result<Opened> {
    let absent = absent_transports(registry, &settings.tls)?;
    let allowed =
        |transport: &TransportName| settings.tls.allows(|listed| denotes(listed, transport));
    let (mut domains, mut found, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for component in registry.components().iter().filter(|one| one.transports().iter().any(allowed))
    {
        let opened = match component.open(config) {
            Ok(opened) => opened,
            // A malformed setting is the user's to mend. Anything else only costs one transport.
            Err(error) if error.status() == ucs::Status::INVALID_PARAM => return Err(error),
            Err(error) => {
                failures.push(error.context(component.name()));
                continue;
            }
        };
        for domain in opened {
            let is_allowed = |resource: &Resource| {
                let mut transports = component.transports().iter();
                transports.any(|one| one.name == resource.transport.as_str() && allowed(one))
            };
            found.extend(
                domain.resources().into_iter().filter(is_allowed).map(|one| (domains.len(), one)),
            );
            domains.push(domain);
        }
    }
    for kind in [DeviceKind::Network, DeviceKind::IntraNode, DeviceKind::Loopback] {
        check_devices(settings, kind, &found)?;
    }
    found.retain(|(_, resource)| {
        let is = |listed: &str| resource.device.as_str().eq_ignore_ascii_case(listed);
        device_setting(settings, resource.kind).1.allows(is)
    });

    let lacking = (!absent.is_empty()).then(|| {
        error!(NO_DEVICE, "UCX_TLS names '{}', which is not available", absent.join("', '"))
    });
    if found.is_empty() {
        let cause = lacking.or(failures.pop()).unwrap_or_else(nothing_left);
        return Err(Error::new(ucs::Status::NO_DEVICE, cause.cause())
            .with_remedy(transport_choices(registry)));
    }
    let lacking = lacking.map(|error| error.with_remedy(transport_choices(registry)));
    registry
        .failures()
        .iter()
        .chain(&failures)
        .chain(&lacking)
        .for_each(|problem| log::warn!("{problem}"));
    Ok(without_unused_domains(domains, found))
}

fn nothing_left() -> Error {
    error!(NO_DEVICE, "UCX_TLS and the device settings leave no transport with a device")
}

fn without_unused_domains(all: Vec<Domain>, mut resources: Vec<(usize, Resource)>) -> Opened {
    let mut used = Vec::new();
    for of_one_domain in resources.chunk_by_mut(|a, b| a.0 == b.0) {
        used.push(all[of_one_domain[0].0].clone());
        of_one_domain.iter_mut().for_each(|(domain, _)| *domain = used.len() - 1);
    }
    (used, resources)
}
