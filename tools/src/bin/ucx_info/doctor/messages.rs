//! Trials that go through the engine, as a program's messages would.

use rucx::{Address, Context, ContextBuilder, Endpoint, Features, Kind, Operation, Result, Worker};
use ucs::error;

use super::channel::{Channel, verify};
use super::survey::{Method, Subject};

/// Short, buffered, and by rendezvous.
const SIZES: [usize; 3] = [8, 3000, LARGE];
const LARGE: usize = 2 << 20;

/// Returns the transports that were used.
pub fn try_default(channel: &Channel) -> Result<Vec<String>> {
    let side = Side::connect(Context::builder(Features::TAG), channel)?;
    SIZES.into_iter().try_for_each(|size| side.exchange(size))?;
    let used = side.endpoint.transports().iter().map(ToString::to_string).collect();
    side.meet().map(|()| used)
}

pub fn try_subject(subject: &Subject, carrier: Option<&Subject>, channel: &Channel) -> Result<()> {
    connect_alone(subject, channel)?;
    let side = Side::connect(settings(subject, carrier), channel)?;
    if subject.method == Method::Copy {
        side.exchange(SIZES[0])?;
        side.copy_while_sender_rests(subject)?;
    } else {
        SIZES.into_iter().try_for_each(|size| side.exchange(size))?;
        side.check_uses(subject)?;
    }
    side.meet()
}

/// The engine passes over a transport that cannot connect, and so has no error to give for it.
fn connect_alone(subject: &Subject, channel: &Channel) -> Result<()> {
    let iface = subject.open()?;
    let _ep = iface.connect(&channel.swap(&iface.address())?, 0)?;
    channel.swap(&[]).map(drop)
}

fn settings(subject: &Subject, carrier: Option<&Subject>) -> ContextBuilder {
    let role = if subject.method == Method::Paired { ":aux" } else { "" };
    let helper = carrier.map(|carrier| format!(",\\{}{role}", carrier.transport));
    let transports = format!("\\{}{}", subject.transport, helper.unwrap_or_default());
    let mut builder = Context::builder(Features::TAG).set("TLS", transports);
    for setting in [subject].into_iter().chain(carrier).map(|one| &one.device_setting) {
        let of_kind =
            [subject].into_iter().chain(carrier).filter(|one| one.device_setting == *setting);
        builder = builder.set(setting, Vec::from_iter(of_kind.map(|one| &*one.device)).join(","));
    }
    match subject.method {
        Method::Copy => builder.set("RNDV_THRESH", "64k").set("RNDV_SCHEME", "get_zcopy"),
        _ => builder,
    }
}

struct Side<'a> {
    endpoint: Endpoint,
    worker: Worker,
    channel: &'a Channel,
}

impl<'a> Side<'a> {
    fn connect(settings: ContextBuilder, channel: &'a Channel) -> Result<Self> {
        let worker = settings.build()?.worker()?;
        let peer = Address::parse(&channel.swap(&worker.address().pack()?)?)?;
        // The handler keeps the cause out of the log. The operations give it too.
        let endpoint = worker.endpoint().on_failure(|_| ()).connect(&peer)?;
        Ok(Self { endpoint, worker, channel })
    }

    /// Waits for an operation, unless `check` finds that it could never end.
    fn finish<K: Kind>(
        &self,
        operation: Operation<K>,
        check: impl Fn() -> Result<()>,
    ) -> Result<K::Output> {
        let check = || self.endpoint.error().map_or_else(&check, |error| Err(error.clone()));
        let is_over = || operation.is_done() || check().is_err();
        self.channel.until("a message", || self.worker.progress(), is_over).map_err(|error| {
            error.with_remedy("look for a firewall, or a port or link that is down, on this device")
        })?;
        if !operation.is_done() {
            check()?;
        }
        Ok(operation.wait())
    }

    fn exchange(&self, size: usize) -> Result<()> {
        let [own, peers] = self.channel.payloads(size);
        let receive = self.worker.tag_receive(size as u64, vec![0; size]);
        self.finish(self.endpoint.tag_send(size as u64, own), || Ok(()))??;
        verify(self.finish(receive, || Ok(()))??.bytes(), &peers)
    }

    /// A sender that calls no progress pushes nothing, so only a direct copy brings its message.
    fn copy_while_sender_rests(&self, subject: &Subject) -> Result<()> {
        let [own, peers] = self.channel.payloads(LARGE);
        let send = self.channel.is_first.then(|| self.endpoint.tag_send(0, own));
        // The offer is in front of this message.
        self.exchange(SIZES[0])?;
        self.meet()?;
        self.channel.swap(&[])?;
        let Some(send) = send else {
            let receive = self.worker.tag_receive(0, vec![0; LARGE]);
            verify(self.finish(receive, || self.check_uses(subject))??.bytes(), &peers)?;
            return self.meet();
        };
        self.channel.swap(&[])?;
        Ok(self.finish(send, || Ok(()))?.map(drop)?)
    }

    fn check_uses(&self, subject: &Subject) -> Result<()> {
        if self.endpoint.transports().into_iter().any(|resource| subject.is(resource)) {
            return Ok(());
        }
        let reasons = self.endpoint.info().passed_over;
        let reasons = String::from_iter(reasons.iter().map(|reason| format!(": {reason}")));
        Err(error!(UNREACHABLE, "the endpoint has passed it over{reasons}"))
    }

    /// Neither side may go while the other still needs its progress.
    fn meet(&self) -> Result<()> {
        self.channel.swap_while(&[], || self.worker.progress()).map(drop)
    }
}
