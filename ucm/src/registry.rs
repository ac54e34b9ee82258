//! Who wants which events, and who supplies them.
#![allow(unsafe_code)] // Reads the span out of an event.

use std::ops::{Range, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use ucs::Result;

use crate::event::{DeviceSpan, Span};
use crate::published::Published;
use crate::{Event, Events, Settings, hooks};

type Handler = dyn Fn(Events, &mut Event) + Send + Sync;

#[derive(Clone)]
struct Subscriber {
    events: Events,
    priority: i32,
    is_passive: bool,
    handler: Arc<Handler>,
}

/// By priority, and then by age.
static SUBSCRIBERS: Published<Vec<Subscriber>> = Published::new();
/// The events of all subscribers, so that a hook passes over the others with one load.
static WANTED: AtomicU32 = AtomicU32::new(0);
static EXTERNAL: AtomicU32 = AtomicU32::new(0);

/// Records the application's promise to report these events itself.
pub fn set_external(events: Events) {
    EXTERNAL.fetch_or(events.bits(), SeqCst);
}

pub fn unset_external(events: Events) {
    EXTERNAL.fetch_and(!events.bits(), SeqCst);
}

pub fn external() -> Events {
    Events::from_bits_truncate(EXTERNAL.load(SeqCst))
}

/// The events that some subscriber counts on seeing.
pub fn relied_on() -> Events {
    let mut events = Events::empty();
    SUBSCRIBERS.read(|all| events.extend(all.iter().filter(|s| !s.is_passive).map(|s| s.events)));
    events
}

#[inline]
pub(crate) fn is_wanted(kind: Events) -> bool {
    WANTED.load(SeqCst) & kind.bits() != 0
}

/// Tells subscribers that memory was just mapped.
#[inline]
pub fn report_mapped(address: usize, size: usize) {
    report(Events::VM_MAPPED, Event { span: Span { address, size } });
}

/// Tells subscribers that memory is about to be unmapped.
#[inline]
pub fn report_unmapped(address: usize, size: usize) {
    report(Events::VM_UNMAPPED, Event { span: Span { address, size } });
}

pub(crate) fn report_device(kind: Events, device: DeviceSpan) {
    report(kind, Event { device });
}

#[inline]
fn report(kind: Events, mut event: Event) {
    if is_wanted(kind) {
        dispatch(kind, .., &mut event);
    }
}

pub(crate) fn dispatch(kind: Events, priorities: impl RangeBounds<i32>, event: &mut Event) {
    SUBSCRIBERS.read(|subscribers| {
        for subscriber in subscribers {
            if subscriber.events.contains(kind) && priorities.contains(&subscriber.priority) {
                (subscriber.handler)(kind, event);
            }
        }
    });
}

/// A handler of events, which is not running and is not called again once this is dropped.
///
/// Handlers run from low priority to high; a negative one runs before the call that it is told of.
/// They run on any thread, perhaps inside `free`, so they must not allocate, lock, or change a
/// subscription.
pub struct Subscription(Arc<Handler>);

impl Subscription {
    /// Installs hooks for the events that are not [`external`]. Fails unless all will be seen.
    pub fn new(
        events: Events,
        priority: i32,
        settings: &Settings,
        handler: impl Fn(Events, &mut Event) + Send + Sync + 'static,
    ) -> Result<Self> {
        hooks::require(events, settings)?;
        Ok(Self::add(Subscriber {
            events,
            priority,
            is_passive: false,
            handler: Arc::new(handler),
        }))
    }

    /// Sees only the events that someone happens to report.
    pub fn passive(
        events: Events,
        priority: i32,
        handler: impl Fn(Events, &mut Event) + Send + Sync + 'static,
    ) -> Self {
        Self::add(Subscriber { events, priority, is_passive: true, handler: Arc::new(handler) })
    }

    fn add(new: Subscriber) -> Self {
        let handler = new.handler.clone();
        edit(|all| all.insert(all.partition_point(|other| other.priority <= new.priority), new));
        Self(handler)
    }

    /// For the events among `events` that are about a range. The caller sees to the hooks.
    pub(crate) fn to_ranges(
        events: Events,
        priority: i32,
        handler: impl Fn(Range<usize>) + Send + Sync + 'static,
    ) -> Self {
        let handler = Arc::new(move |_, event: &mut Event| {
            // SAFETY: these kinds of event start with a span.
            let Span { address, size } = unsafe { event.span };
            handler(address..address.saturating_add(size));
        });
        let events = events & Events::RANGES;
        Self::add(Subscriber { events, priority, is_passive: false, handler })
    }

    /// Gives up some events, and returns those that are left.
    pub fn remove(&self, events: Events) -> Events {
        let mut left = Events::empty();
        edit(|subscribers| {
            subscribers.retain_mut(|subscriber| {
                if !Arc::ptr_eq(&subscriber.handler, &self.0) {
                    return true;
                }
                subscriber.events -= events;
                left = subscriber.events;
                !left.is_empty()
            });
        });
        left
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.remove(Events::all());
    }
}

fn edit(change: impl FnOnce(&mut Vec<Subscriber>)) {
    SUBSCRIBERS.update(|subscribers| {
        let mut subscribers = subscribers.cloned().unwrap_or_default();
        change(&mut subscribers);
        WANTED.store(subscribers.iter().map(|it| it.events).collect::<Events>().bits(), SeqCst);
        subscribers
    });
}
