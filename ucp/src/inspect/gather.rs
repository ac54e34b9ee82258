//! A worker's report. This runs on a visitor's thread, while the worker's own may clone and drop
//! its `Rc`s. So it only follows them, and runs no user code.

use std::collections::BTreeMap;

use super::Tallies;
use super::report::{EndpointReport, MAX_LISTED, Peer, Waiting, WorkerReport, hexadecimal};
use crate::{Endpoint, Worker};

fn named<T, const N: usize>(values: [(&str, T); N]) -> BTreeMap<String, T> {
    values.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

impl Worker {
    pub(super) fn report(&self) -> WorkerReport {
        let (counters, all_protocols) = (&self.counters, Tallies::default());
        all_protocols.add(&counters.retired);
        let (mut endpoints, mut queued) = (Vec::new(), Vec::new());
        self.by_peer_name.with(|known| {
            for endpoint in known.values() {
                all_protocols.add(&endpoint.tallies);
                endpoints.push(endpoint.report());
                endpoint.list_waiting(&mut |one| {
                    if queued.len() < MAX_LISTED {
                        queued.push(one.with_peer_of(endpoint));
                    }
                });
            }
        });
        endpoints.sort_by(|a, b| a.name.cmp(&b.name));
        let (posted, unexpected, mut waiting) = self.list_matching();
        waiting.extend(queued);
        self.offers.with(|offers| {
            let open = offers.iter().filter_map(|(_, offer)| offer.as_ref());
            waiting.extend(open.take(MAX_LISTED).map(|offer| offer.describe()));
        });
        waiting.extend(self.receipts.describe(MAX_LISTED));
        self.receives.with(|receives| {
            let open = receives.iter().filter_map(|(_, receive)| receive.as_ref());
            waiting.extend(open.take(MAX_LISTED).map(|receive| receive.describe()));
        });
        let ports = self.ports().iter();
        WorkerReport {
            seconds_since_progress: self.time_since_progress().map(|time| time.as_secs_f64()),
            transports: ports.map(|port| port.iface.resource().to_string()).collect(),
            received: named([
                ("tagged", counters.tagged.tally()),
                ("active", counters.active.tally()),
                ("stream", counters.streamed.tally()),
            ]),
            unexpected_messages: counters.unexpected.get(),
            protocols: all_protocols.by_name(),
            queues: named([
                ("posted receives", posted),
                ("unexpected messages", unexpected),
                ("offers", self.offer_count()),
                ("receives under way", self.receives.with(|receives| receives.len())),
                ("transfers", self.links.transfer_count()),
            ]),
            registration_cache_hits: counters.cache_hits.get(),
            registration_cache_misses: counters.cache_misses.get(),
            fallbacks: counters.fallbacks(),
            endpoints,
            waiting,
            ..WorkerReport::default()
        }
    }
}

impl Endpoint {
    pub(super) fn peer_report(&self) -> Option<Peer> {
        let peer = self.peer_address()?;
        Some(Peer { id: hexadecimal(peer.worker_id()), name: peer.name().into() })
    }

    fn report(&self) -> EndpointReport {
        let [answers, operations, replies, flushes] = self.queue_depths();
        EndpointReport {
            name: self.label(),
            peer: self.peer_report(),
            transport: self
                .port()
                .map(|port| self.worker().port(port).iface.resource().to_string()),
            passed_over: self.reasons(),
            error: self.error().map(ToString::to_string),
            protocols: self.tallies.by_name(),
            queues: named([
                ("answers", answers),
                ("operations", operations),
                ("data asked for", replies),
                ("leaving", flushes),
            ]),
        }
    }

    fn list_waiting(&self, list: &mut dyn FnMut(Waiting)) {
        self.list_queued(list);
        self.list_parked(list);
        self.list_stream_receives(list);
        self.list_assembly(list);
        if self.rma.is_flushing() {
            list(Waiting::new("flush", "the peer to call progress and confirm the writes"));
        }
    }
}
