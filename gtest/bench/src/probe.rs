//! What one measurement is.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Library {
    Rucx,
    Ucx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    SharedMemory,
    Tcp,
}

impl Route {
    /// The value of `UCX_TLS`.
    pub fn transports(self) -> &'static str {
        match self {
            Self::SharedMemory => "sm,self",
            Self::Tcp => "tcp,self",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mpi {
    OpenMpi,
    Mpich,
}

/// A program, and what it is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Workload {
    /// A test of the C benchmark. With `touch`, both sides write or read each message.
    C { test: &'static str, touch: bool },
    /// The same test of its twin, which has rucx linked in.
    Rust { test: &'static str, touch: bool },
    /// NetPIPE's ping-pong.
    NetPipe(Mpi),
}

/// One figure to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    pub workload: Workload,
    pub library: Library,
    pub route: Route,
    pub size: usize,
}

/// The outcome of one run of a probe.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub value: f64,
    pub unit: String,
    /// Empty if the program cannot tell.
    pub transport: String,
}

/// Names the probe, except for its library.
impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let route = if self.route == Route::Tcp { "tcp" } else { "shm" };
        let (name, note) = match self.workload {
            Workload::C { test, touch } | Workload::Rust { test, touch } => {
                (test, if touch { " touched" } else { "" })
            }
            Workload::NetPipe(Mpi::OpenMpi) => ("netpipe openmpi", ""),
            Workload::NetPipe(Mpi::Mpich) => ("netpipe mpich", ""),
        };
        let (count, unit) = match self.size {
            size @ 1_048_576.. => (size >> 20, "MiB"),
            size @ 1024.. => (size >> 10, "KiB"),
            size => (size, "B"),
        };
        let versus = if matches!(self.workload, Workload::Rust { .. }) { " Rust vs C" } else { "" };
        write!(f, "{route} {name} {count}{unit}{note}{versus}")
    }
}
