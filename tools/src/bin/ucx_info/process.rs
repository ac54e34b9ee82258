//! `--pid`: what the workers of a running process have done, and what they wait for.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rucx::inspect::report::{EndpointReport, Peer, Report, Tally, Waiting, WorkerReport};

/// Progress looks at the clock only now and then, so a shorter silence says nothing.
const NOTABLE_SILENCE: f64 = 2.0;

pub fn print(out: &mut dyn Write, pid: u32, as_json: bool) -> anyhow::Result<()> {
    let report: Report = rucx::inspect::inspect(pid)?;
    if as_json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?);
    }
    Ok(report.workers.iter().try_for_each(|worker| print_worker(out, worker))?)
}

fn print_worker(out: &mut dyn Write, worker: &WorkerReport) -> io::Result<()> {
    writeln!(out, "worker {} ({})", worker.name.escape_debug(), worker.id)?;
    if worker.is_stuck_in_call {
        return writeln!(
            out,
            "  is stuck inside one call: a callback of the program has not returned"
        );
    }
    match worker.seconds_since_progress {
        None => writeln!(out, "  has never called progress")?,
        Some(seconds @ NOTABLE_SILENCE..) => {
            writeln!(out, "  has not called progress for {seconds:.0} s")?
        }
        Some(_) => {}
    }
    writeln!(out, "  transports: {}", worker.transports.join(", "))?;
    print_tallies(out, "  received ", &worker.received)?;
    writeln!(
        out,
        "  tagged messages that came before their receives: {}",
        worker.unexpected_messages
    )?;
    print_tallies(out, "  ", &worker.protocols)?;
    writeln!(out, "  queues: {}", depths(&worker.queues))?;
    let (hits, misses) = (worker.registration_cache_hits, worker.registration_cache_misses);
    writeln!(out, "  registration cache: {hits} hits, {misses} misses")?;
    for fallback in &worker.fallbacks {
        writeln!(
            out,
            "  fallback, {} times: {}: {}",
            fallback.count, fallback.what, fallback.last_reason
        )?;
    }
    worker.endpoints.iter().try_for_each(|endpoint| print_endpoint(out, endpoint))?;
    worker.waiting.iter().try_for_each(|waiting| writeln!(out, "  waiting: {}", sentence(waiting)))
}

fn print_endpoint(out: &mut dyn Write, endpoint: &EndpointReport) -> io::Result<()> {
    let peer = endpoint.peer.as_ref().map_or("a server that has not answered".into(), name_of);
    let transport = endpoint.transport.as_deref().unwrap_or("no transport");
    writeln!(out, "  endpoint {} to {peer} over {transport}", endpoint.name.escape_debug())?;
    endpoint.error.iter().try_for_each(|error| writeln!(out, "    failed: {error}"))?;
    endpoint.passed_over.iter().try_for_each(|reason| writeln!(out, "    passed over {reason}"))?;
    print_tallies(out, "    ", &endpoint.protocols)?;
    writeln!(out, "    queues: {}", depths(&endpoint.queues))
}

fn print_tallies(out: &mut dyn Write, lead: &str, all: &BTreeMap<String, Tally>) -> io::Result<()> {
    let mut used = all.iter().filter(|(_, tally)| tally.messages > 0);
    used.try_for_each(|(name, Tally { messages, bytes })| {
        writeln!(out, "{lead}{name}: {messages} messages, {bytes} bytes")
    })
}

fn depths(queues: &BTreeMap<String, usize>) -> String {
    Vec::from_iter(queues.iter().map(|(name, depth)| format!("{depth} {name}"))).join(", ")
}

fn name_of(peer: &Peer) -> String {
    format!("{} ({})", peer.name.escape_debug(), peer.id)
}

fn sentence(waiting: &Waiting) -> String {
    let details = [
        waiting.bytes.map(|bytes| format!(", {bytes} bytes")),
        waiting.tag.as_ref().map(|tag| format!(", tag {tag}")),
        waiting.tag_mask.as_ref().map(|mask| format!(", mask {mask}")),
        waiting.peer.as_ref().map(|peer| format!(", peer {}", name_of(peer))),
    ];
    let details = String::from_iter(details.into_iter().flatten());
    format!("{}{details}: for {}", waiting.operation, waiting.waits_for)
}
