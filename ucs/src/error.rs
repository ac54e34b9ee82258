use std::{fmt, io};

use crate::Status;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: its status code, its cause, and the remedy if there is one.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    status: Status,
    cause: String,
    remedy: Option<String>,
}

// Hot paths return `Result<()>` in a register.
const _: () = assert!(size_of::<Result<()>>() == size_of::<usize>());

impl Error {
    #[cold]
    pub fn new(status: Status, cause: impl Into<String>) -> Self {
        Self(Box::new(Details { status, cause: cause.into(), remedy: None }))
    }

    /// The failure of `what`, a request to the operating system.
    #[cold]
    pub fn os(what: impl fmt::Display, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        let mut this = Self::new(status_of(&error), format!("{what}: {error}"));
        this.0.remedy = error.raw_os_error().and_then(remedy_for).map(String::from);
        this
    }

    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = Some(remedy.into());
        self
    }

    /// Puts what was being done in front of the cause.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.cause = format!("{context}: {}", self.0.cause);
        self
    }

    #[inline]
    pub fn status(&self) -> Status {
        self.0.status
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }
}

fn status_of(error: &io::Error) -> Status {
    use io::ErrorKind::*;
    // Never NO_RESOURCE: it tells callers to retry, and they would do so for ever.
    match (error.raw_os_error(), error.kind()) {
        (Some(libc::EMFILE | libc::ENFILE), _) => Status::EXCEEDS_LIMIT,
        (Some(libc::ENODEV | libc::ENXIO), _) => Status::NO_DEVICE,
        (Some(libc::EAFNOSUPPORT | libc::EPROTONOSUPPORT), _) | (_, Unsupported) => {
            Status::UNSUPPORTED
        }
        (Some(libc::EFAULT), _) | (_, AddrNotAvailable) => Status::INVALID_ADDR,
        (Some(libc::ENOBUFS), _) | (_, OutOfMemory | StorageFull) => Status::NO_MEMORY,
        (_, InvalidInput) => Status::INVALID_PARAM,
        (_, NotFound) => Status::NO_ELEM,
        (_, AlreadyExists) => Status::ALREADY_EXISTS,
        (_, AddrInUse | ResourceBusy) => Status::BUSY,
        (_, TimedOut) => Status::TIMED_OUT,
        (_, NotConnected) => Status::NOT_CONNECTED,
        (_, ConnectionRefused | HostUnreachable | NetworkUnreachable | NetworkDown) => {
            Status::UNREACHABLE
        }
        (_, ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof) => {
            Status::CONNECTION_RESET
        }
        _ => Status::IO_ERROR,
    }
}

fn remedy_for(errno: i32) -> Option<&'static str> {
    match errno {
        libc::EMFILE => Some("raise the limit on open files (ulimit -n)"),
        libc::ENFILE => Some("raise the system's limit on open files (sysctl fs.file-max)"),
        libc::ENOMEM => Some("check the limits on memory (ulimit -v -l, sysctl vm.max_map_count)"),
        _ => None,
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause())?;
        self.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.status())
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] from the name of a [`Status`] and a format string.
#[macro_export]
macro_rules! error {
    ($status:ident, $($cause:tt)+) => {
        $crate::Error::new($crate::Status::$status, ::std::format!($($cause)+))
    };
}

/// Returns early with an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return ::std::result::Result::Err($crate::error!($($error)+))
    };
}
