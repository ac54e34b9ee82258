//! `-m`, `-p`, `-w` and `-e`: memory, a context, a worker and an endpoint, as a program would get them.

use std::fmt::{self, Display};
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use clap::{Args, ValueEnum};
use rucx::config::Config;
use rucx::info::EndpointInfo;
use rucx::transport::DeviceKind;
use rucx::{Context, Features, Worker};
use serde::Serialize;
use serde_json::{Value, json};

use crate::output::Output;
use crate::system::megabytes;

/// How long an endpoint may take to carry its first message.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "What a program would get")]
pub struct Options {
    /// A context, with the resources that the settings allow
    #[arg(short = 'p', group = "topic", requires = "features")]
    context: bool,
    /// A worker
    #[arg(short, group = "topic", requires = "features")]
    worker: bool,
    /// An endpoint, with its lanes and protocols
    #[arg(short, group = "topic", requires = "features")]
    endpoint: bool,
    /// Memory of this size, and of the type host, cuda or cuda-managed
    #[arg(short, group = "topic", requires = "features", value_name = "SIZE[,TYPE]")]
    memory: Option<String>,
    /// What the program uses, as letters: t tags, m active messages, s streams, r remote memory,
    /// a atomics, x exported memory, w wake-up, e error handling, d operations from GPU kernels
    #[arg(short = 'u', value_name = "LETTERS", value_parser = features)]
    features: Option<Features>,
    /// How many endpoints it expects to make
    #[arg(short = 'n', value_name = "COUNT")]
    endpoints: Option<usize>,
    /// How many of them on this host, which changes nothing in rucx
    #[arg(short = 'N', value_name = "COUNT")]
    local_endpoints: Option<usize>,
    /// The kind of devices that it may use
    #[arg(short = 'D', value_name = "KIND", default_value = "all", ignore_case = true)]
    kinds: Kinds,
    /// Where the endpoint's peer is
    #[arg(short = 'P', value_name = "PLACE", default_value = "self", ignore_case = true)]
    place: Place,
    /// Reach the peer as a client would, through a listener at this address of this host
    #[arg(short = 'A', value_name = "IP")]
    listener: Option<IpAddr>,
    /// That address is of IPv6
    #[arg(short = '6')]
    ipv6: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kinds {
    All,
    /// Shared memory
    Shm,
    /// Networks
    Net,
    /// From a worker to itself
    #[value(name = "self")]
    Loopback,
}

#[derive(Clone, Copy, ValueEnum)]
enum Place {
    /// The same worker
    #[value(name = "self")]
    Same,
    /// Another worker on this host
    Intra,
    /// A worker that only a network reaches
    Inter,
}

fn features(letters: &str) -> Result<Features, String> {
    let feature = |letter: char| match letter.to_ascii_lowercase() {
        't' => Ok(Features::TAG),
        'm' => Ok(Features::AM),
        's' => Ok(Features::STREAM),
        'r' => Ok(Features::RMA),
        'a' => Ok(Features::AMO32 | Features::AMO64),
        'x' => Ok(Features::EXPORTED_MEMH),
        'w' => Ok(Features::WAKEUP),
        // Every lane reports failures and none serves kernels, so asking changes nothing.
        'e' | 'd' => Ok(Features::empty()),
        _ => Err(format!("{letter:?} is none of t, m, s, r, a, x, w, e and d")),
    };
    letters.trim().chars().map(feature).collect()
}

impl Options {
    pub fn is_wanted(&self) -> bool {
        self.context || self.worker || self.endpoint || self.memory.is_some()
    }

    pub fn report(&self, out: &mut impl Output) -> Result<()> {
        let Some(features) = self.features.filter(|_| self.is_wanted()) else { return Ok(()) };
        if let Some(wish) = &self.memory {
            let params = ucp::ContextParams { features, ..Default::default() };
            let context = ucp::Context::new(rucx::registry(), &self.config(self.kinds), params)?;
            out.show("memory", &context.try_allocation(wish)?)?;
        }
        let build = |kinds| Context::builder(features).config(self.config(kinds)).build();
        let (context, cost) = Cost::of(|| build(self.kinds))?;
        if self.context {
            let resources = Vec::from_iter(context.resources().map(ToString::to_string));
            let facts = json!({ "resources": resources });
            out.show("context", &Made { text: context.to_string(), facts, cost })?;
        }
        if !self.worker && !self.endpoint {
            return Ok(());
        }
        let (worker, cost) = Cost::of(|| context.worker())?;
        if self.worker {
            let facts = json!({ "address_bytes": worker.address().pack()?.len() });
            out.show("worker", &Made { text: worker.to_string(), facts, cost })?;
        }
        if self.endpoint {
            let peer = match self.place {
                Place::Same => None,
                Place::Intra => Some(context.worker()?),
                Place::Inter => Some(build(Kinds::Net)?.worker()?),
            };
            out.show("endpoint", &self.connect(&worker, peer.as_ref().unwrap_or(&worker))?)?;
        }
        Ok(())
    }

    fn config(&self, kinds: Kinds) -> Config {
        use DeviceKind::{Accelerator, IntraNode, Loopback, Network};
        let left_out = match kinds {
            Kinds::All => &[][..],
            Kinds::Shm => &[Network, Loopback],
            Kinds::Net => &[IntraNode, Loopback],
            Kinds::Loopback => &[Network, IntraNode, Accelerator],
        };
        let mut config = Config::from_env(None);
        left_out.iter().for_each(|&kind| config.set(ucp::device_setting(kind), ""));
        self.endpoints.inspect(|count| config.set("NUM_EPS", count.to_string()));
        config
    }

    /// An endpoint settles on its lanes only as it carries a message.
    fn connect(&self, worker: &Worker, peer: &Worker) -> Result<EndpointInfo> {
        let (post, requests) = mpsc::channel();
        let listener = self.listener.map(|ip| {
            ensure!(ip.is_ipv6() || !self.ipv6, "{ip} is no IPv6 address, as -6 says");
            Ok(peer.listen(SocketAddr::new(ip, 0), move |request| _ = post.send(request))?)
        });
        let (listener, builder) = (listener.transpose()?, worker.endpoint().on_failure(|_| ()));
        let endpoint = match &listener {
            Some(listener) => builder.dial(listener.address())?,
            None => builder.connect(&peer.address())?,
        };
        let (_send, receive) = (endpoint.tag_send(0, "?"), peer.tag_receive(0, vec![0]));
        let (start, mut accepted) = (Instant::now(), Vec::new());
        while !receive.is_done() {
            endpoint.error().cloned().map_or(Ok(()), Err).context("the endpoint has failed")?;
            ensure!(start.elapsed() < PATIENCE, "the peer has got no message in {PATIENCE:?}");
            if let Ok(request) = requests.try_recv() {
                accepted.push(peer.accept(request)?);
            }
            worker.progress();
            peer.progress();
        }
        Ok(endpoint.info())
    }
}

/// What making an object has taken.
#[derive(Serialize)]
struct Cost {
    resident_bytes: usize,
    descriptors: usize,
    create_seconds: f64,
}

impl Cost {
    fn of<T>(make: impl FnOnce() -> rucx::Result<T>) -> Result<(T, Self)> {
        let usage = || {
            let pages = fs::read_to_string("/proc/self/statm").unwrap_or_default();
            let pages = pages.split(' ').nth(1).and_then(|count| count.parse().ok()).unwrap_or(0);
            let descriptors = fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
            (pages * ucs::system::page_size(), descriptors)
        };
        let (before, start) = (usage(), Instant::now());
        let made = make()?;
        let (create_seconds, after) = (start.elapsed().as_secs_f64(), usage());
        let (resident_bytes, descriptors) =
            (after.0.saturating_sub(before.0), after.1.saturating_sub(before.1));
        Ok((made, Self { resident_bytes, descriptors, create_seconds }))
    }
}

#[derive(Serialize)]
struct Made {
    /// As the object prints itself for a program.
    #[serde(skip)]
    text: String,
    #[serde(flatten)]
    facts: Value,
    #[serde(flatten)]
    cost: Cost,
}

impl Display for Made {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Cost { resident_bytes, descriptors, create_seconds } = self.cost;
        let memory = megabytes(resident_bytes as f64);
        writeln!(f, "{}# memory: {memory:.2}MB, file descriptors: {descriptors}", self.text)?;
        writeln!(f, "# create time: {:.3} ms\n#", create_seconds * 1e3)
    }
}
