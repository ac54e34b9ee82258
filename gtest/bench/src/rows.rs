//! The comparisons, and their targets.

use std::fmt;

use crate::probe::Route::{SharedMemory, Tcp};
use crate::probe::{Library, Mpi, Probe, Route, Workload};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A bound on the subject's figure, as a multiple of the baseline's.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Target {
    pub fn is_met(self, ratio: f64) -> bool {
        match self {
            Self::AtMost(bound) => ratio <= bound,
            Self::AtLeast(bound) => ratio >= bound,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(bound) => write!(f, "<= {bound:.2}"),
            Self::AtLeast(bound) => write!(f, ">= {bound:.2}"),
        }
    }
}

/// Any two probes with the same unit: two libraries, or two programs on one library.
pub struct Row {
    pub name: String,
    pub subject: Probe,
    pub baseline: Probe,
    pub target: Option<Target>,
    /// What the machine does without a library.
    pub limit: Option<Probe>,
}

impl Row {
    fn new(name: String, subject: Probe, baseline: Probe) -> Self {
        Self { name, subject, baseline, target: None, limit: None }
    }

    fn against_ucx(workload: Workload, route: Route, size: usize) -> Self {
        let subject = Probe { workload, library: Library::Rucx, route, size };
        Self::new(subject.to_string(), subject, Probe { library: Library::Ucx, ..subject })
    }

    fn rust_against_c(test: &'static str, touch: bool, route: Route, size: usize) -> Self {
        let c =
            Probe { workload: Workload::C { test, touch }, library: Library::Rucx, route, size };
        let rust = Probe { workload: Workload::Rust { test, touch }, ..c };
        Self::new(rust.to_string(), rust, c)
    }

    fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    fn limit(self, test: &'static str) -> Self {
        Self { limit: Some(Probe { workload: untouched(test), ..self.subject }), ..self }
    }

    pub fn probes(&self) -> Vec<Probe> {
        [self.subject, self.baseline].into_iter().chain(self.limit).collect()
    }

    pub fn matches(&self, words: &[String]) -> bool {
        let mut wanted = words.iter().flat_map(|words| words.split_whitespace());
        wanted.all(|word| self.name.split(' ').any(|part| part.eq_ignore_ascii_case(word)))
    }
}

fn untouched(test: &'static str) -> Workload {
    Workload::C { test, touch: false }
}

fn touched(test: &'static str) -> Workload {
    Workload::C { test, touch: true }
}

fn shared_memory() -> Vec<Row> {
    let row = |workload, size| Row::against_ucx(workload, SharedMemory, size);
    vec![
        row(untouched("tag_lat"), 8).target(Target::AtMost(1.0)).limit("line_lat"),
        row(untouched("tag_lat"), 256),
        row(untouched("tag_lat"), 4 * KIB),
        row(untouched("tag_lat"), 64 * KIB),
        row(untouched("tag_lat"), MIB),
        row(untouched("tag_rate"), 8).target(Target::AtLeast(1.2)),
        row(untouched("tag_bw"), 4 * KIB),
        row(untouched("tag_bw"), 64 * KIB).limit("memcpy_bw"),
        row(untouched("tag_bw"), MIB).target(Target::AtLeast(1.3)).limit("memcpy_bw"),
        row(untouched("tag_bw"), 16 * MIB).limit("memcpy_bw"),
        row(touched("tag_lat"), 8).limit("line_lat"),
        row(touched("tag_lat"), 4 * KIB),
        row(touched("tag_rate"), 8),
        row(touched("tag_bw"), 64 * KIB),
        row(touched("tag_bw"), MIB),
        row(untouched("am_lat"), 8).limit("line_lat"),
        row(untouched("put_lat"), 8).limit("line_lat"),
        row(untouched("put_alloc_lat"), 8).limit("line_lat"),
    ]
}

fn tcp() -> Vec<Row> {
    let row = |workload, size| Row::against_ucx(workload, Tcp, size);
    vec![
        row(untouched("tag_lat"), 8).target(Target::AtMost(1.0)).limit("socket_lat"),
        row(untouched("tag_lat"), 64 * KIB).limit("socket_lat"),
        row(untouched("tag_rate"), 8),
        row(untouched("tag_bw"), 64 * KIB),
        row(untouched("tag_bw"), MIB).target(Target::AtLeast(1.0)).limit("socket_bw"),
        row(touched("tag_bw"), MIB),
        row(untouched("am_lat"), 8).limit("socket_lat"),
        row(untouched("put_lat"), 8).limit("socket_lat"),
    ]
}

/// The Rust API may cost 5% over the C API. Large messages are touched, so that both programs
/// give each its own buffer.
fn rust_api() -> Vec<Row> {
    let (latency, rate) = (Target::AtMost(1.05), Target::AtLeast(0.95));
    vec![
        Row::rust_against_c("tag_lat", false, SharedMemory, 8).target(latency),
        Row::rust_against_c("tag_rate", false, SharedMemory, 8).target(rate),
        Row::rust_against_c("tag_bw", true, SharedMemory, MIB).target(rate),
        Row::rust_against_c("tag_lat", false, Tcp, 8).target(latency),
    ]
}

fn netpipe() -> Vec<Row> {
    let points = [(SharedMemory, 8), (SharedMemory, MIB), (Tcp, 8), (Tcp, MIB)];
    let rows =
        |mpi| points.map(|(route, size)| Row::against_ucx(Workload::NetPipe(mpi), route, size));
    [Mpi::OpenMpi, Mpi::Mpich].into_iter().flat_map(rows).collect()
}

pub fn all() -> Vec<Row> {
    [shared_memory(), tcp(), rust_api(), netpipe()].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_matches_whole_words_in_any_case_and_order() {
        let words = ["1mib  TCP".into(), "tag_bw".into()];
        let names: Vec<_> =
            all().into_iter().filter(|r| r.matches(&words)).map(|r| r.name).collect();
        assert_eq!(names, ["tcp tag_bw 1MiB", "tcp tag_bw 1MiB touched"]);
    }

    #[test]
    fn a_target_includes_its_bound() {
        assert!(Target::AtMost(1.0).is_met(1.0) && !Target::AtMost(1.0).is_met(1.01));
        assert!(Target::AtLeast(1.3).is_met(1.3) && !Target::AtLeast(1.3).is_met(1.29));
    }
}
