//! Tests of the engine, through the `rucx` crate.

mod access;
mod buffers;
mod inbox;
mod messages;
mod window;

use anyhow::Result;
use rucx::{Address, Context, Endpoint, Features, Kind, Operation, Worker};

use self::access::Target;
use self::buffers::Buffers;
use self::messages::Messages;
use crate::catalog::Action;
use crate::meter::Outcome;
use crate::plan::{Run, ThreadMode};
use crate::rig::{Rig, Seat};
use crate::workload::{self, Accesses, Exchange};

pub fn context(run: &Run) -> Result<Context> {
    let mut features = match run.test.action {
        Action::Tag | Action::TagSync => Features::TAG,
        // Receipts are tagged.
        Action::Stream => Features::STREAM | Features::TAG,
        Action::Am => Features::AM | Features::TAG,
        Action::Put | Action::Get => Features::RMA,
        _ if run.size() == size_of::<u32>() => Features::AMO32,
        _ => Features::AMO64,
    };
    features.set(Features::WAKEUP, run.wakeup || run.sleeps());
    Ok(Context::new(features)?)
}

pub fn play(context: &Context, seat: Seat<'_>) -> Result<Option<Outcome>> {
    let buffers = Buffers::new(context, seat.run)?;
    let link = Link::connect(context, seat)?;
    if link.seat.run.test.action.is_one_sided() {
        workload::drive(&link, Accesses::new(&link, Target::new(&link, buffers)?)?)
    } else {
        workload::drive(&link, Exchange::new(&link.seat, Messages::new(&link, buffers)?))
    }
}

struct Link<'a> {
    endpoint: Endpoint,
    worker: Worker,
    sleeps: bool,
    seat: Seat<'a>,
}

impl<'a> Link<'a> {
    fn connect(context: &Context, seat: Seat<'a>) -> Result<Self> {
        let is_locked = seat.run.thread_mode == Some(ThreadMode::Multi);
        let worker = if is_locked { context.locking_worker() } else { context.worker() }?;
        let address = Address::parse(&seat.swap(&worker.address().pack()?)?)?;
        let endpoint = match seat.run.error_handler {
            true => worker.endpoint().on_failure(|_| {}).connect(&address),
            false => worker.connect(&address),
        }?;
        Ok(Self { endpoint, worker, sleeps: seat.run.sleeps(), seat })
    }

    #[inline(always)]
    fn wait<K: Kind>(&self, operation: Operation<K>) -> Result<K::Output> {
        self.until(|| Ok(operation.is_done()))?;
        Ok(operation.wait())
    }
}

impl Rig for Link<'_> {
    #[inline(always)]
    fn seat(&self) -> &Seat<'_> {
        &self.seat
    }

    #[inline(always)]
    fn progress(&self) -> u32 {
        self.worker.progress()
    }

    fn check(&self) -> Result<()> {
        self.endpoint.error().map_or(Ok(()), |error| Err(error.clone().into()))
    }

    fn transports(&self) -> Vec<String> {
        self.endpoint.transports().iter().map(ToString::to_string).collect()
    }

    #[inline(always)]
    fn sleeps(&self) -> bool {
        self.sleeps
    }

    fn sleep(&self) -> Result<bool> {
        Ok(!self.worker.arm()? || self.seat.doze(Some(self.worker.event_fd()?)))
    }
}
