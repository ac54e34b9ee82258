//! The comparisons, and their targets.

use std::fmt;

use crate::probe::Route::{self, SharedMemory, Tcp};
use crate::probe::Workload::{self, C};
use crate::probe::{Library, Mpi, Probe, Series, Variant, bytes};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A bound on the subject's figure, as a multiple of the baseline's.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

use Target::{AtLeast, AtMost};

impl Target {
    pub fn is_met(self, ratio: f64) -> bool {
        match self {
            AtMost(bound) => ratio <= bound,
            AtLeast(bound) => ratio >= bound,
        }
    }

    /// No more than this share worse, whichever way that is.
    fn within(share: f64, series: Series) -> Self {
        if series.more_is_better() { AtLeast(1.0 - share) } else { AtMost(1.0 + share) }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AtMost(bound) => write!(f, "<= {bound:.2}"),
            AtLeast(bound) => write!(f, ">= {bound:.2}"),
        }
    }
}

/// Any two probes with the same unit: two libraries, or two programs on one library.
pub struct Row {
    pub name: String,
    /// The line of the table by size that it is a cell of, if it has no line to itself.
    pub sweep: Option<String>,
    pub subject: Probe,
    /// The best of these is the baseline.
    pub baselines: Vec<Probe>,
    pub target: Option<Target>,
    /// What the machine does without a library.
    pub limit: Option<Probe>,
}

impl Row {
    fn new(name: String, subject: Probe, baseline: Probe, target: Target) -> Self {
        let (baselines, target) = (vec![baseline], Some(target));
        Self { name, sweep: None, subject, baselines, target, limit: None }
    }

    fn against_ucx(series: Series, size: usize, target: Target) -> Self {
        Self::counting(series, size, &bytes(size), target)
    }

    /// For a test whose size is no number of bytes.
    fn counting(series: Series, size: usize, what: &str, target: Target) -> Self {
        let name = format!("{series} {what}").trim_end().to_owned();
        Self::new(name, series.at(size), series.on(Library::Ucx).at(size), target)
    }

    fn limit(self, test: &'static str) -> Self {
        let series = Series::new(self.subject.series.route, C(test));
        Self { limit: Some(series.at(self.subject.size)), ..self }
    }

    pub fn probes(&self) -> impl Iterator<Item = Probe> {
        [self.subject].into_iter().chain(self.baselines.iter().copied()).chain(self.limit)
    }

    pub fn matches(&self, words: &[String]) -> bool {
        let mut wanted = words.iter().flat_map(|words| words.split_whitespace());
        let asks_for_guest = wanted.clone().any(|word| word.eq_ignore_ascii_case("emulated"));
        (asks_for_guest || !self.subject.series.route.is_emulated())
            && wanted.all(|word| self.name.split(' ').any(|part| part.eq_ignore_ascii_case(word)))
    }
}

fn shm(test: &'static str) -> Series {
    Series::new(SharedMemory, C(test))
}

fn tcp(test: &'static str) -> Series {
    Series::new(Tcp, C(test))
}

fn both_ways(series: Series) -> [Series; 2] {
    [series, series.with(Variant::TOUCHED)]
}

fn shared_memory() -> Vec<Row> {
    let mut rows = Vec::new();
    let small = [both_ways(shm("tag_lat")), both_ways(shm("am_lat"))].concat();
    for series in small.into_iter().chain([shm("put_lat"), shm("put_alloc_lat")]) {
        rows.push(Row::against_ucx(series, 8, AtMost(0.9)).limit("line_lat"));
    }
    for series in both_ways(shm("tag_lat")) {
        rows.extend([256, KIB, 4 * KIB].map(|size| Row::against_ucx(series, size, AtMost(0.8))));
    }
    rows.extend(both_ways(shm("tag_rate")).map(|rate| Row::against_ucx(rate, 8, AtLeast(2.0))));
    for variant in [Variant::PLAIN, Variant::TOUCHED, Variant::NO_CMA, Variant::NO_CMA_TOUCHED] {
        let row = |size| Row::against_ucx(shm("tag_bw").with(variant), size, AtLeast(1.5));
        rows.extend([64 * KIB, MIB, 16 * MIB].map(|size| row(size).limit("memcpy_bw")));
    }
    rows
}

fn sockets() -> Vec<Row> {
    let mut rows = vec![
        Row::against_ucx(tcp("tag_lat"), 8, AtMost(0.85)).limit("socket_lat"),
        Row::against_ucx(tcp("tag_rate"), 8, AtLeast(5.0)),
    ];
    for series in both_ways(tcp("tag_bw")) {
        let row = |size| Row::against_ucx(series, size, AtLeast(1.5)).limit("socket_bw");
        rows.extend([64 * KIB, MIB, 16 * MIB].map(row));
    }
    rows
}

fn scale() -> Vec<Row> {
    let everything = |test| Series::new(Route::Any, C(test));
    let deep = |series: Series| {
        Row::new(format!("{series} 100000 vs 10"), series.at(100_000), series.at(10), AtMost(2.0))
    };
    let crowded = |alone: Series| {
        let series = alone.with(Variant::QUIET_PEERS);
        Row::new(format!("{series} vs 1"), series.at(8), alone.at(8), AtMost(1.2))
    };
    let (memory, pairs) = (shm("crowd_memory"), (64.0 * 63.0) / (16.0 * 15.0));
    let instructions = Series::new(SharedMemory, Workload::Instructions);
    vec![
        Row::counting(everything("init_time"), 0, "", AtMost(0.25)),
        Row::counting(everything("init_memory"), 0, "", AtMost(0.5)),
        deep(shm("match_posted")),
        deep(shm("match_unexpected")),
        crowded(shm("idle_progress")),
        crowded(shm("tag_lat")),
        Row::counting(shm("ep_memory"), 50, "", AtMost(1.0)),
        Row::counting(tcp("ep_memory"), 50, "", AtMost(1.0)),
        Row::counting(memory, 64, "64 ranks", AtMost(1.0)),
        Row::new(format!("{memory} 64 vs 16"), memory.at(64), memory.at(16), AtMost(pairs)),
        Row::counting(shm("crowd_time"), 4, "4 ranks", AtMost(1.0)),
        Row::counting(shm("crowd_time"), 16, "16 ranks", AtMost(1.0)),
        Row::counting(shm("thread_rate"), 2, "2 threads", AtLeast(1.0)),
        Row::against_ucx(instructions, 8, AtMost(1.0)),
    ]
}

/// The Rust API may cost 5% over the C API. Large messages are touched, so that both programs
/// give each its own buffer.
fn rust_api() -> Vec<Row> {
    let row = |route, test, variant, size| {
        let [c, rust] =
            [C(test), Workload::Rust(test)].map(|one| Series::new(route, one).with(variant));
        let name = format!("{rust} {} Rust vs C", bytes(size));
        Row::new(name, rust.at(size), c.at(size), Target::within(0.05, c))
    };
    vec![
        row(SharedMemory, "tag_lat", Variant::PLAIN, 8),
        row(SharedMemory, "tag_rate", Variant::PLAIN, 8),
        row(SharedMemory, "tag_bw", Variant::TOUCHED, MIB),
        row(Tcp, "tag_lat", Variant::PLAIN, 8),
    ]
}

/// A user namespace for each rank may cost 10% of a short message's latency.
fn user_namespaces() -> Vec<Row> {
    let row = |mpi| {
        let plain = Series::new(SharedMemory, Workload::NetPipe(mpi));
        let rootless = plain.with(Variant::ROOTLESS);
        Row::new(format!("{rootless} 8B vs plain"), rootless.at(8), plain.at(8), AtMost(1.1))
    };
    vec![row(Mpi::OpenMpi4), row(Mpi::Mpich4)]
}

/// The guest's CPU and devices are software, so these compare only the work that each library does.
fn emulated() -> Vec<Row> {
    let row = |route, test, size| {
        let series = Series::new(route, C(test));
        let target = if series.more_is_better() { AtLeast(1.0) } else { AtMost(1.0) };
        Row::against_ucx(series, size, target)
    };
    let tests = [("tag_lat", 8), ("tag_lat", 4 * KIB), ("tag_rate", 8), ("tag_bw", MIB)];
    let over = |route| tests.map(|(test, size)| row(route, test, size));
    [Route::Rc, Route::Ud].into_iter().flat_map(over).collect()
}

/// From 1 byte to `last`, in steps of four.
fn sizes(last: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), |size| Some(size * 4)).take_while(move |size| *size <= last)
}

fn sweep(
    title: String,
    (series, baselines): (Series, &[Series]),
    sizes: impl Iterator<Item = usize>,
    target: Option<Target>,
) -> Vec<Row> {
    let row = |size| Row {
        name: format!("sweep {title} {}", bytes(size)),
        sweep: Some(title.clone()),
        subject: series.at(size),
        baselines: baselines.iter().map(|baseline| baseline.at(size)).collect(),
        target,
        limit: None,
    };
    sizes.map(row).collect()
}

/// No size, operation or datatype may be more than 5% behind.
fn operations(route: Route) -> Vec<Row> {
    let test = |name| Series::new(route, C(name));
    let against_ucx = |series: Series, sizes: Vec<usize>| {
        let (ucx, target) = ([series.on(Library::Ucx)], Some(Target::within(0.05, series)));
        sweep(series.to_string(), (series, &ucx), sizes.into_iter(), target)
    };
    let tagged = [test("tag_lat"), test("tag_bw")];
    let typed = tagged.map(|one| [Variant::IOV, Variant::GENERIC].map(|shape| one.with(shape)));
    let others = ["tag_sync_lat", "am_lat", "am_bw", "stream_lat", "put_bw", "get_lat"].map(test);
    let every_size = tagged.into_iter().flat_map(both_ways);
    let some_sizes = typed.into_iter().flatten().chain(others);
    (every_size.flat_map(|series| against_ucx(series, sizes(64 * MIB).collect())))
        .chain(some_sizes.flat_map(|one| against_ucx(one, sizes(MIB).step_by(2).collect())))
        .chain(against_ucx(test("fadd_lat"), vec![8]))
        .collect()
}

/// The protocol that rucx chooses, against the best of those that a setting can force.
fn protocols(route: Route) -> Vec<Row> {
    const fn forced(label: &'static str, settings: &'static [(&str, &str)]) -> Variant {
        Variant { label, options: &[], settings }
    }
    const FORCED: [Variant; 5] = [
        forced(" buffered", &[("UCX_RNDV_THRESH", "inf"), ("UCX_ZCOPY_THRESH", "inf")]),
        forced(" pushed", &[("UCX_RNDV_THRESH", "0"), ("UCX_RNDV_SCHEME", "am")]),
        forced(" zero-copy", &[("UCX_RNDV_THRESH", "inf"), ("UCX_ZCOPY_THRESH", "0")]),
        forced(" read", &[("UCX_RNDV_THRESH", "0"), ("UCX_RNDV_SCHEME", "get_zcopy")]),
        forced(" split", &[("UCX_RNDV_THRESH", "0"), ("UCX_RNDV_SCHEME", "split")]),
    ];
    let series = Series::new(route, C("tag_lat"));
    let unfit = if route == Tcp { &[" read", " split"][..] } else { &[" zero-copy"] };
    let fit = FORCED.into_iter().filter(|variant| !unfit.contains(&variant.label));
    let baselines = Vec::from_iter(fit.map(|variant| series.with(variant)));
    let sizes = sizes(4 * MIB).filter(|size| *size >= KIB);
    sweep(format!("{series} auto vs forced"), (series, &baselines), sizes, Some(AtMost(1.1)))
}

fn netpipe(route: Route) -> Vec<Row> {
    let mut rivals = vec![(Mpi::OpenMpi4, Library::Ucx), (Mpi::Mpich4, Library::Ucx)];
    rivals.extend(match route {
        Tcp => &[(Mpi::OpenMpi4, Library::Libfabric)][..],
        _ => &[(Mpi::OpenMpi4, Library::Btl), (Mpi::Mpich5, Library::Libfabric)],
    });
    let against = |(mpi, rival)| {
        let series = Series::new(route, Workload::NetPipe(mpi));
        let target = (rival == Library::Ucx).then_some(AtMost(1.0));
        sweep(format!("{series} vs {rival}"), (series, &[series.on(rival)]), sizes(4 * MIB), target)
    };
    rivals.into_iter().flat_map(against).collect()
}

pub fn all() -> Vec<Row> {
    let by_route = [operations, protocols, netpipe].map(|rows| [SharedMemory, Tcp].map(rows));
    let lines = [shared_memory(), sockets(), scale(), rust_api(), user_namespaces(), emulated()];
    lines.into_iter().chain(by_route.into_iter().flatten()).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_matches_whole_words_in_any_case_and_order() {
        let words = ["1mib  TCP".into(), "am_bw".into()];
        let names: Vec<_> =
            all().into_iter().filter(|r| r.matches(&words)).map(|r| r.name).collect();
        assert_eq!(names, ["sweep tcp am_bw 1MiB"]);
    }

    #[test]
    fn the_guest_starts_only_for_those_who_ask() {
        let has_emulated = |words: &[String]| {
            all().iter().any(|row| row.matches(words) && row.name.starts_with("emulated"))
        };
        assert!(has_emulated(&["Emulated".into()]) && !has_emulated(&["tag_lat".into()]));
    }

    #[test]
    fn a_target_includes_its_bound() {
        assert!(AtMost(1.0).is_met(1.0) && !AtMost(1.0).is_met(1.01));
        assert!(AtLeast(1.3).is_met(1.3) && !AtLeast(1.3).is_met(1.29));
    }

    #[test]
    fn being_behind_is_less_bandwidth_or_more_time() {
        assert!(!Target::within(0.05, shm("tag_bw")).is_met(0.9));
        assert!(!Target::within(0.05, shm("tag_lat")).is_met(1.1));
    }
}
