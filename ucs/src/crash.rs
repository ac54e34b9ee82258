//! What a process does before it dies of a fault, if `UCX_HANDLE_ERRORS` asks for anything.
//!
//! A fault may strike inside `malloc`, or under any lock. So all that a reaction needs is prepared
//! when the handlers are installed.
#![allow(unsafe_code)] // Signal handlers, and the calls that are safe in one.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, mem, process, ptr};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

use crate::config::{Declaration, Source, Value, clean, expected};
use crate::{Error, Result, error};

/// These come again by themselves when their handler returns, unless a process has sent them.
const FAULTS: [Signal; 4] = [Signal::SIGILL, Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGFPE];

crate::settings! {
    struct Settings {
        /// What to do before dying of a signal or of a bug in rucx. bt: print the stack. debug: run
        /// a debugger on the process. freeze: wait for one. With none, no handler is installed.
        reactions: Vec<Reaction> = ("HANDLE_ERRORS", "none"),
        /// The signals that UCX_HANDLE_ERRORS is for. Each then goes on to the handler that it had.
        signals: Vec<Signal> = ("ERROR_SIGNALS", "ILL,SEGV,BUS,FPE"),
        /// The shell command that starts a debugger, before its "-p PID".
        debugger: String = ("GDB_COMMAND", "gdb -quiet"),
    }
}

pub(crate) const DECLARED: &[Declaration] = Settings::DECLARED;

crate::choice! {
    enum Reaction {
        Backtrace = "bt",
        Debug = "debug",
        Freeze = "freeze",
        None = "none",
    }
}

fn list<T>(text: &str, item: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    clean(text).split(',').map(str::trim).filter(|text| !text.is_empty()).map(item).collect()
}

impl Value for Vec<Reaction> {
    const SYNTAX: &'static str = "comma-separated list of: [bt|freeze|debug|none]";

    fn parse(text: &str) -> Result<Self, String> {
        list(text, |text| Reaction::parse(text).ok()).ok_or_else(expected::<Self>)
    }
}

impl Value for Vec<Signal> {
    const SYNTAX: &'static str = "comma-separated signals that can be caught, by name or number";

    fn parse(text: &str) -> Result<Self, String> {
        let signal = |text: &str| {
            let name = || format!("SIG{}", text.to_ascii_uppercase().trim_start_matches("SIG"));
            let signal = text.parse::<c_int>().map_or_else(|_| name().parse(), Signal::try_from);
            signal.ok().filter(|signal| ![Signal::SIGKILL, Signal::SIGSTOP].contains(signal))
        };
        list(text, signal).ok_or_else(expected::<Self>)
    }
}

struct Plan {
    reactions: Vec<Reaction>,
    debugger: CString,
}

static PLAN: OnceLock<Plan> = OnceLock::new();
/// By signal number, what our handler has replaced.
static EARLIER: [OnceLock<SigAction>; 32] = [const { OnceLock::new() }; 32];

/// Installs what the settings ask for. It is for once in a process.
pub(crate) fn install(source: &dyn Source) -> Result<()> {
    let Settings { reactions, signals, debugger } = Settings::read(source)?;
    if reactions.is_empty() || reactions.contains(&Reaction::None) {
        return Ok(());
    }
    let debugger = CString::new(format!("exec {debugger} -p $PPID"))
        .map_err(|_| error!(INVALID_PARAM, "UCX_GDB_COMMAND holds a zero byte"))?;
    PLAN.get_or_init(|| Plan { reactions, debugger });
    // The first walk of a stack loads the unwinder.
    stack(&mut [ptr::null_mut()]);
    provide_signal_stack();
    let (signals, flags) = (SigSet::from_iter(signals), SaFlags::SA_ONSTACK | SaFlags::SA_SIGINFO);
    let action = SigAction::new(SigHandler::SigAction(on_signal), flags, signals);
    for signal in &signals {
        // SAFETY: the handler allocates nothing and takes no lock.
        let earlier = unsafe { sigaction(signal, &action) };
        let earlier =
            earlier.map_err(|errno| Error::os(format!("cannot handle {signal}"), errno))?;
        EARLIER[signal as usize].get_or_init(|| earlier);
    }
    Ok(())
}

/// Lets the handler run when this thread has overflowed its stack.
fn provide_signal_stack() {
    const SIZE: usize = 128 << 10;
    // SAFETY: the new stack is never freed, and replaces none.
    unsafe {
        let mut current = mem::zeroed::<libc::stack_t>();
        if libc::sigaltstack(ptr::null(), &mut current) == 0 && current.ss_flags == libc::SS_DISABLE
        {
            let ss_sp = vec![0u8; SIZE].leak().as_mut_ptr().cast();
            libc::sigaltstack(
                &libc::stack_t { ss_sp, ss_flags: 0, ss_size: SIZE },
                ptr::null_mut(),
            );
        }
    }
}

/// Gives a signal back to the handler that it had, unless the program has taken it since.
pub fn release(signal: c_int) {
    let earlier = EARLIER.get(signal as usize).and_then(OnceLock::get);
    let (Ok(signal), Some(earlier)) = (Signal::try_from(signal), earlier) else { return };
    // SAFETY: both actions have been this signal's.
    unsafe {
        if let Ok(replaced) = sigaction(signal, earlier)
            && libc::sigaction::from(replaced).sa_sigaction != (on_signal as *const ()).addr()
        {
            _ = sigaction(signal, &replaced);
        }
    }
}

extern "C" fn on_signal(number: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let Ok(signal) = Signal::try_from(number) else { return };
    // SAFETY: the kernel gives a valid description.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr()) };
    let is_fault = code > 0 && FAULTS.contains(&signal);
    match is_fault {
        true => say(format_args!("caught {signal} at address {address:p}")),
        false => say(format_args!("caught {signal}")),
    }
    react();
    // The program may have put a handler over ours, and have passed the signal on to us.
    if let Some(earlier) = EARLIER[signal as usize].get() {
        // SAFETY: it has been this signal's.
        _ = unsafe { sigaction(signal, earlier) };
    }
    if !is_fault {
        _ = raise(signal);
    }
}

/// Reacts as to a fault, and then aborts.
pub fn abort() -> ! {
    release(libc::SIGABRT);
    react();
    process::abort()
}

fn react() {
    static IS_REACTING: AtomicBool = AtomicBool::new(false);
    let Some(Plan { reactions, debugger }) = PLAN.get() else { return };
    while IS_REACTING.swap(true, Ordering::Acquire) {
        nix::unistd::sleep(1);
    }
    if reactions.contains(&Reaction::Backtrace) {
        say(format_args!("backtrace of thread {}:", nix::unistd::gettid()));
        let mut frames = [ptr::null_mut(); 64];
        let count = stack(&mut frames);
        // SAFETY: that many are filled.
        unsafe { libc::backtrace_symbols_fd(frames.as_ptr(), count, libc::STDERR_FILENO) };
    }
    if reactions.contains(&Reaction::Debug) {
        admit_debuggers();
        run(debugger);
    }
    if reactions.contains(&Reaction::Freeze) {
        admit_debuggers();
        say(format_args!("frozen; attach with: gdb -p {}", process::id()));
        loop {
            nix::unistd::pause();
        }
    }
    IS_REACTING.store(false, Ordering::Release);
}

fn stack(frames: &mut [*mut c_void]) -> c_int {
    // SAFETY: it fills no more than that many.
    unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) }
}

/// Yama may let only a process's ancestors trace it. Without Yama this fails, and is not needed.
fn admit_debuggers() {
    // SAFETY: the call takes only numbers.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY, 0usize, 0usize, 0usize) };
}

/// Unlike a fork, `posix_spawn` runs no handlers that take locks.
fn run(command: &CStr) {
    unsafe extern "C" {
        static environ: *const *mut libc::c_char;
    }
    let words = [c"/bin/sh".as_ptr(), c"-c".as_ptr(), command.as_ptr(), ptr::null()];
    let mut child = 0;
    // SAFETY: both lists end with a null pointer, and are only read.
    let failure = unsafe {
        libc::posix_spawn(
            &mut child,
            words[0],
            ptr::null(),
            ptr::null(),
            words.as_ptr().cast(),
            environ,
        )
    };
    if failure != 0 {
        return say(format_args!("cannot start a debugger: error {failure}"));
    }
    let child = nix::unistd::Pid::from_raw(child);
    while nix::sys::wait::waitpid(child, None) == Err(nix::errno::Errno::EINTR) {}
}

/// One line on standard error, beside the stack and the debugger's output.
fn say(message: fmt::Arguments<'_>) {
    let mut line = io::Cursor::new([0; 256]);
    _ = writeln!(line, "[rucx, process {}] {message}", process::id());
    // SAFETY: that much of the buffer has been written.
    unsafe {
        libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize)
    };
}
