//! What one measurement is.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Library {
    Rucx,
    Ucx,
    /// Open MPI's own shared memory.
    Btl,
    /// With its provider for the route.
    Libfabric,
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Rucx => "rucx",
            Self::Ucx => "UCX",
            Self::Btl => "BTL",
            Self::Libfabric => "libfabric",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    SharedMemory,
    Tcp,
    /// Whatever the library opens by itself.
    Any,
    /// These two are on Soft-RoCE, in the RDMA guest.
    Rc,
    Ud,
}

impl Route {
    pub fn is_emulated(self) -> bool {
        matches!(self, Self::Rc | Self::Ud)
    }

    /// The value of `UCX_TLS`.
    pub fn transports(self) -> &'static str {
        match self {
            Self::SharedMemory => "sm,self",
            Self::Tcp => "tcp,self",
            Self::Any => "all",
            Self::Rc => "rc",
            Self::Ud => "ud",
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::SharedMemory => "shm",
            Self::Tcp => "tcp",
            Self::Any => "all",
            Self::Rc => "emulated rc",
            Self::Ud => "emulated ud",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mpi {
    OpenMpi4,
    Mpich4,
    /// conda-forge's, which has libfabric's shared memory. Open MPI does not start on that.
    Mpich5,
}

/// What a program is given beside its test, and what rows call that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub label: &'static str,
    pub options: &'static [&'static str],
    pub settings: &'static [(&'static str, &'static str)],
}

impl Variant {
    pub const PLAIN: Self = Self::with("", &[]);
    /// Both sides write or read each message.
    pub const TOUCHED: Self = Self::with(" touched", &["--touch"]);
    pub const NO_CMA: Self = Self::with(" no-cma", &["--no-cma"]);
    pub const NO_CMA_TOUCHED: Self = Self::with(" no-cma touched", &["--no-cma", "--touch"]);
    pub const IOV: Self = Self::with(" iov", &["--datatype=iov"]);
    pub const GENERIC: Self = Self::with(" generic", &["--datatype=generic"]);
    pub const QUIET_PEERS: Self = Self::with(" 1000-peers", &["--peers=1000"]);
    /// Each rank of an MPI job has a user namespace of its own.
    pub const ROOTLESS: Self = Self::with(" userns", &[]);

    const fn with(label: &'static str, options: &'static [&'static str]) -> Self {
        Self { label, options, settings: &[] }
    }
}

/// A program, and what it is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Workload {
    /// A test of the C benchmark.
    C(&'static str),
    /// The same test of its twin, which has rucx linked in.
    Rust(&'static str),
    /// What callgrind counts for one 8-byte send and its receive.
    Instructions,
    /// NetPIPE's ping-pong.
    NetPipe(Mpi),
}

/// The figures that one run of a program can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    pub workload: Workload,
    pub variant: Variant,
    pub library: Library,
    pub route: Route,
}

/// Where the two cores were. A virtual machine's host moves them, and figures differ threefold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cores {
    /// As close as they came in the run.
    Near,
    /// On two chiplets or sockets.
    Far,
}

impl Cores {
    pub const BOTH: [Self; 2] = [Self::Near, Self::Far];

    /// By how long a cache line took between them, and how long it takes when they are near.
    pub fn of_line(time: f64, near: f64) -> Self {
        if time < 2.0 * near { Self::Near } else { Self::Far }
    }
}

impl fmt::Display for Cores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Near => "near",
            Self::Far => "far",
        })
    }
}

/// One figure to take. Its size is bytes, or for some tests a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    pub series: Series,
    pub size: usize,
}

/// The outcome of one run of a probe.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub value: f64,
    pub unit: String,
    /// Empty if the program cannot tell.
    pub transport: String,
    /// `None` if it cannot tell that.
    /// How long a cache line took between the two cores.
    pub line: Option<f64>,
}

impl Series {
    pub fn new(route: Route, workload: Workload) -> Self {
        Self { workload, variant: Variant::PLAIN, library: Library::Rucx, route }
    }

    pub fn with(self, variant: Variant) -> Self {
        Self { variant, ..self }
    }

    pub fn on(self, library: Library) -> Self {
        Self { library, ..self }
    }

    pub fn at(self, size: usize) -> Probe {
        Probe { series: self, size }
    }

    pub fn more_is_better(self) -> bool {
        matches!(self.workload, Workload::C(test) | Workload::Rust(test)
            if test.ends_with("_bw") || test.ends_with("_rate"))
    }
}

/// Names the series, except for its library.
impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.workload {
            Workload::C(test) | Workload::Rust(test) => test,
            Workload::Instructions => "instructions",
            Workload::NetPipe(Mpi::OpenMpi4) => "netpipe openmpi",
            Workload::NetPipe(Mpi::Mpich4) => "netpipe mpich",
            Workload::NetPipe(Mpi::Mpich5) => "netpipe mpich5",
        };
        write!(f, "{} {name}{}", self.route, self.variant.label)
    }
}

pub fn bytes(size: usize) -> String {
    match size {
        1_048_576.. => format!("{}MiB", size >> 20),
        1024.. => format!("{}KiB", size >> 10),
        _ => format!("{size}B"),
    }
}
