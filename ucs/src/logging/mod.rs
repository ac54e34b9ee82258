//! A backend for the `log` crate, in UCX's line format.

mod path;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;
use std::{fmt, panic, process};

use nix::errno::Errno;

pub use self::path::expand_path;
use self::path::short_host_name;
use crate::config::{Config, Declaration};
use crate::{Error, Result, crash};

crate::choice! {
    /// UCX's levels, with the values of `ucs_log_level_t`.
    #[derive(PartialOrd, Ord)]
    pub enum Level {
        Fatal = "fatal",
        Error = "error",
        Warn = "warn" | "warning",
        Diag = "diag",
        Info = "info",
        Debug = "debug",
        Trace = "trace",
        Req = "req",
        Data = "data",
        Async = "async",
        Func = "func",
        Poll = "poll",
    }
}

impl Level {
    /// The records of the `log` crate that this level lets through.
    pub fn filter(self) -> log::LevelFilter {
        let passing = log::Level::iter().take_while(|&level| Self::from(level) <= self);
        passing.last().map_or(log::LevelFilter::Off, |level| level.to_level_filter())
    }
}

impl From<log::Level> for Level {
    fn from(level: log::Level) -> Self {
        match level {
            log::Level::Error => Self::Error,
            log::Level::Warn => Self::Warn,
            log::Level::Info => Self::Info,
            log::Level::Debug => Self::Debug,
            log::Level::Trace => Self::Trace,
        }
    }
}

crate::settings! {
    struct Settings {
        /// The least severe messages to print. `info` says which transports were chosen, and
        /// `debug` why the others were not.
        level: Level = ("LOG_LEVEL", "warn"),
        /// Where messages go: stdout (also if empty), stderr, or a file to append to. In its path,
        /// %p is the process id, %h the host, %t the time in seconds, %u the user, %i the user id,
        /// %e the executable and %c the first CPU that the process may run on.
        file: String = ("LOG_FILE", ""),
        /// A message of this level or a more severe one, if it is printed, aborts the process. With
        /// UCX_HANDLE_ERRORS, that shows where the message comes from.
        trigger: Level = ("LOG_LEVEL_TRIGGER", "fatal"),
    }
}

pub(crate) const DECLARED: &[Declaration] = Settings::DECLARED;

struct Logger {
    /// An index into `Level::ALL`.
    level: AtomicUsize,
    trigger: Level,
    interceptor: OnceLock<Interceptor>,
    output: Output,
    host: String,
    /// Why the defaults stand in for the user's settings.
    refusal: Option<Error>,
}

static IS_STDOUT_TAKEN: AtomicBool = AtomicBool::new(false);

/// Sends to standard error what would go to standard output, for a program that prints data there.
pub fn keep_off_stdout() {
    IS_STDOUT_TAKEN.store(true, Relaxed);
}

enum Output {
    Stdout,
    Stderr,
    File(OwnedFd),
}

impl Output {
    fn open(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "" | "stdout" => Self::Stdout,
            "stderr" => Self::Stderr,
            _ => {
                let path = expand_path(name);
                let file = File::options().create(true).append(true).open(&path);
                let failed = |error| Error::os(format!("UCX_LOG_FILE: cannot open {path}"), error);
                Self::File(file.map_err(failed)?.into())
            }
        })
    }

    /// One unbuffered write keeps the lines of different processes apart, and takes no lock that a
    /// fork could leave held.
    fn write(&self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let written = match self {
                Self::Stdout if !IS_STDOUT_TAKEN.load(Relaxed) => {
                    nix::unistd::write(io::stdout(), bytes)
                }
                Self::Stdout | Self::Stderr => nix::unistd::write(io::stderr(), bytes),
                Self::File(file) => nix::unistd::write(file.as_fd(), bytes),
            };
            match written {
                Ok(count @ 1..) => bytes = &bytes[count..],
                Err(Errno::EINTR) => {}
                Ok(0) | Err(_) => return,
            }
        }
    }
}

impl Logger {
    fn get() -> &'static Self {
        static LOGGER: OnceLock<Logger> = OnceLock::new();
        LOGGER.get_or_init(|| {
            let mut logger = Self {
                level: AtomicUsize::new(Level::Warn as usize),
                trigger: Level::Fatal,
                interceptor: OnceLock::new(),
                output: Output::Stdout,
                host: short_host_name(),
                refusal: None,
            };
            logger.refusal = logger.configure().err();
            logger
        })
    }

    fn configure(&mut self) -> Result<()> {
        let config = Config::from_env(None);
        let settings = Settings::read(&config)?;
        self.level.store(settings.level as usize, Relaxed);
        self.output = Output::open(&settings.file)?;
        crash::install(&config)?;
        self.trigger = settings.trigger;
        Ok(())
    }
}

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            let file = record.file().unwrap_or(record.target());
            deliver(record.level().into(), file, record.line().unwrap_or(0), record.args());
        }
    }

    fn flush(&self) {}
}

/// Installs the backend, unless the application has a logger of its own, and any [`crash`] handlers.
/// Calling it again is harmless. After an error the backend works all the same, with defaults.
pub fn init() -> Result<()> {
    let logger = Logger::get();
    if log::set_logger(logger).is_ok() {
        log::set_max_level(level().filter());
    }
    logger.refusal.clone().map_or(Ok(()), Err)
}

/// The level in force, which starts as `UCX_LOG_LEVEL` says.
pub fn level() -> Level {
    Level::ALL[Logger::get().level.load(Relaxed)]
}

/// Changes the level, also of an application's own logger.
pub fn set_level(level: Level) {
    Logger::get().level.store(level as usize, Relaxed);
    log::set_max_level(level.filter());
}

/// Gets the level, the file, the line and the text of a record.
pub type Interceptor = fn(Level, &str, u32, &dyn fmt::Display);

/// From now on the backend hands its records to `interceptor`, which may [`write()`] them. Only the
/// first call has an effect.
pub fn intercept(interceptor: Interceptor) {
    Logger::get().interceptor.get_or_init(|| interceptor);
}

/// Hands a message to the interceptor, or else writes it, whatever the level in force.
pub fn deliver(level: Level, file: &str, line: u32, message: &dyn fmt::Display) {
    match Logger::get().interceptor.get() {
        Some(interceptor) => interceptor(level, file, line, message),
        None => write(level, "UCX", file, line, message),
    }
}

/// Writes a message whatever the level in force, with a prefix on each of its lines.
pub fn write(level: Level, component: &str, file: &str, line: u32, message: &dyn fmt::Display) {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));

    let Logger { host, output, trigger, .. } = Logger::get();
    // Whoever logs a fatal message ends the process itself.
    let is_last = level != Level::Fatal && level <= *trigger;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let (seconds, micros) = (now.as_secs(), now.subsec_micros());
    let (pid, thread) = (process::id(), THREAD.with(|&number| number));
    let file = file.rsplit('/').next().unwrap_or(file);
    let level = level.name().to_ascii_uppercase();
    let mut text = Vec::new();
    for part in message.to_string().lines() {
        let _ = writeln!(
            text,
            "[{seconds}.{micros:06}] [{host}:{pid:<5}:{thread}] {file:>17}:{line:<4} \
             {component:<4} {level:<5} {part}"
        );
    }
    output.write(&text);
    if is_last {
        crash::abort();
    }
}

/// Writes a fatal message, reacts as `UCX_HANDLE_ERRORS` says, and aborts.
pub fn abort(file: &str, line: u32, message: &dyn fmt::Display) -> ! {
    write(Level::Fatal, "UCX", file, line, message);
    crash::abort()
}

/// Makes a panic log its cause and abort, so that it never unwinds into C.
pub fn abort_on_panic() {
    panic::set_hook(Box::new(|panic| {
        let payload = panic.payload();
        let cause = payload.downcast_ref::<&str>().copied();
        let cause = cause.or(payload.downcast_ref::<String>().map(String::as_str));
        let (file, line) = panic.location().map_or(("", 0), |at| (at.file(), at.line()));
        let backtrace = std::backtrace::Backtrace::capture();
        let mut message = format!("a bug in rucx: {}", cause.unwrap_or("panic"));
        if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
            message = format!("{message}\n{backtrace}");
        }
        abort(file, line, &message);
    }));
}
