use std::ffi::CStr;
use std::fmt;

/// The outcome of an operation, with the size and the values of C's `ucs_status_t`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Status(pub i8);

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $name: Self = Self($code);)*

            const fn name_and_text(self) -> Option<(&'static str, &'static CStr)> {
                match self {
                    $(Self::$name => Some((stringify!($name), $text)),)*
                    _ => None,
                }
            }
        }
    };
}

// Clients print these texts and their users search for them, so they are part of the ABI.
statuses! {
    OK = 0, c"Success";
    IN_PROGRESS = 1, c"Operation in progress";
    NO_MESSAGE = -1, c"No pending message";
    NO_RESOURCE = -2, c"No resources are available to initiate the operation";
    IO_ERROR = -3, c"Input/output error";
    NO_MEMORY = -4, c"Out of memory";
    INVALID_PARAM = -5, c"Invalid parameter";
    UNREACHABLE = -6, c"Destination is unreachable";
    INVALID_ADDR = -7, c"Address not valid";
    NOT_IMPLEMENTED = -8, c"Function not implemented";
    MESSAGE_TRUNCATED = -9, c"Message truncated";
    NO_PROGRESS = -10, c"No progress";
    BUFFER_TOO_SMALL = -11, c"Provided buffer is too small";
    NO_ELEM = -12, c"No such element";
    SOME_CONNECTS_FAILED = -13, c"Failed to connect some of the requested endpoints";
    NO_DEVICE = -14, c"No such device";
    BUSY = -15, c"Device is busy";
    CANCELED = -16, c"Request canceled";
    SHMEM_SEGMENT = -17, c"Shared memory error";
    ALREADY_EXISTS = -18, c"Element already exists";
    OUT_OF_RANGE = -19, c"Index out of range";
    TIMED_OUT = -20, c"Operation timed out";
    EXCEEDS_LIMIT = -21, c"User-defined limit was reached";
    UNSUPPORTED = -22, c"Unsupported operation";
    REJECTED = -23, c"Operation rejected by remote peer";
    NOT_CONNECTED = -24, c"Endpoint is not connected";
    CONNECTION_RESET = -25, c"Connection reset by remote peer";
    ENDPOINT_TIMEOUT = -80, c"Endpoint timeout";
}

impl Status {
    #[inline]
    pub const fn is_error(self) -> bool {
        self.0 < 0
    }

    /// What `ucs_status_string` returns.
    pub const fn as_c_str(self) -> &'static CStr {
        match self.name_and_text() {
            Some((_, text)) => text,
            None => c"Unknown error",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name_and_text() {
            Some((_, text)) => f.pad(&text.to_string_lossy()),
            None => write!(f, "Unknown error {}", self.0),
        }
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name_and_text() {
            Some((name, _)) => f.pad(name),
            None => write!(f, "Status({})", self.0),
        }
    }
}
