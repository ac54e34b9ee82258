//! Tests of one transport on one device, through the interface that the engine uses.

mod access;
mod block;
mod mailbox;
mod messages;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rucx::config::Config;
use rucx::transport::{Capabilities, DeviceKind, Ep, Events, Iface, IfaceParams, Sent};

use self::access::Target;
use self::block::Blocks;
use self::mailbox::Mailbox;
use self::messages::Messages;
use crate::meter::Outcome;
use crate::rig::{Rig, Seat};
use crate::workload::{self, Accesses, Exchange};

pub fn play(seat: Seat<'_>) -> Result<Option<Outcome>> {
    let run = seat.run;
    let iface = open(run.transport.as_deref().unwrap_or_default(), run.device.as_deref())?;
    let port = Port::connect(iface, seat)?;
    if run.test.action.is_one_sided() {
        workload::drive(&port, Accesses::new(&port, Target::new(&port)?)?)
    } else {
        workload::drive(&port, Exchange::new(&port.seat, Messages::new(&port)?))
    }
}

/// Opens a transport on the named device, or else on its only one.
pub fn open(transport: &str, device: Option<&str>) -> Result<Iface> {
    let (registry, config) = (rucx::registry(), Config::from_env(None));
    let is_it = |name: &str| name.eq_ignore_ascii_case(transport.trim());
    let mut components = registry.components().iter();
    let component = components.find(|one| one.transports().iter().any(|it| is_it(it.name)));
    let component = component.ok_or_else(|| {
        let known = Vec::from_iter(registry.transports().map(|transport| transport.name));
        anyhow!("there is no transport {transport:?} (-x); there are {}", known.join(", "))
    })?;
    let domains = component.open(&config).with_context(|| format!("cannot open {transport}"))?;
    let mut found = Vec::new();
    for domain in &domains {
        let resources = domain.resources().into_iter().filter(|it| is_it(it.transport.as_str()));
        found.extend(resources.map(|resource| (domain, resource)));
    }
    let names = Vec::from_iter(found.iter().map(|(_, it)| it.device.as_str())).join(", ");
    ensure!(!found.is_empty(), "{transport} has no device here; `ucx_info --doctor` says why");
    found.retain(|(_, it)| device.is_none_or(|device| it.device.as_str() == device.trim()));
    let [(domain, resource)] = found[..] else {
        bail!("choose a device of {transport} with -d: {names}");
    };
    let params = IfaceParams { speeds: ucs::Speeds::read(&config)?, ..IfaceParams::default() };
    domain.open_iface(&resource, &params).with_context(|| format!("cannot open {resource}"))
}

struct Port<'a> {
    /// Dropped first, which ends its loans of the blocks.
    ep: Ep,
    iface: Iface,
    blocks: Blocks,
    mailbox: Mailbox,
    window: u64,
    seat: Seat<'a>,
}

impl<'a> Port<'a> {
    fn connect(iface: Iface, seat: Seat<'a>) -> Result<Self> {
        let (run, resource) = (seat.run, *iface.resource());
        let can = |ability| iface.attr().capabilities.contains(ability);
        let stays_here = resource.kind == DeviceKind::Loopback || can(Capabilities::STAGING);
        ensure!(
            !stays_here || seat.role.control().is_none(),
            "{resource} reaches no other process: use -l"
        );
        let ep = iface.connect(&seat.swap(&iface.address())?, 0);
        let ep = ep.with_context(|| format!("{resource} cannot reach the peer"))?;
        if can(Capabilities::PAIRED) {
            ep.pair(&seat.swap(&ep.address())?)?;
        }
        let (blocks, mailbox) = (Blocks::new(iface.domain(), run)?, Mailbox::new(run)?);
        Ok(Self { ep, iface, blocks, mailbox, window: run.window() as u64, seat })
    }

    fn can(&self, ability: Capabilities) -> bool {
        self.iface.attr().capabilities.contains(ability)
    }

    /// Tries until the transport has room.
    #[inline(always)]
    fn post(&self, mut attempt: impl FnMut() -> rucx::Result<Sent>) -> Result<Sent> {
        let mut sent = Sent::Full;
        self.until(|| {
            sent = attempt()?;
            Ok(sent != Sent::Full)
        })?;
        Ok(sent)
    }

    /// As [`Self::post`], for an operation that holds a place in the window until its loan ends.
    #[inline(always)]
    fn lend(&self, attempt: impl FnMut() -> rucx::Result<Sent>) -> Result<()> {
        self.until(|| Ok(self.mailbox.flushes.get() < self.window))?;
        if self.post(attempt)? == Sent::Queued {
            self.start_flush();
        }
        Ok(())
    }

    fn start_flush(&self) {
        if self.ep.flush() == Sent::Queued {
            self.mailbox.flushes.update(|count| count + 1);
        }
    }

    fn flush(&self) -> Result<()> {
        self.start_flush();
        self.until(|| Ok(self.mailbox.flushes.get() == 0))?;
        self.mailbox.check()
    }
}

impl Rig for Port<'_> {
    #[inline(always)]
    fn seat(&self) -> &Seat<'_> {
        &self.seat
    }

    #[inline(always)]
    fn progress(&self) -> u32 {
        self.iface.progress(&Events::new(&self.mailbox))
    }

    fn check(&self) -> Result<()> {
        self.mailbox.check()?;
        Ok(self.ep.check()?)
    }

    fn transports(&self) -> Vec<String> {
        vec![self.iface.resource().to_string()]
    }
}
