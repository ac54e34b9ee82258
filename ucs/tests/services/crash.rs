use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, raise};

const TEST: &str = "crash::a_dying_process_reacts_as_its_settings_say";

#[allow(unsafe_code)]
fn die(way: &str) {
    setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
    ucs::logging::keep_off_stdout();
    ucs::logging::abort_on_panic();
    ucs::logging::init().unwrap();
    match way {
        // SAFETY: nothing is mapped there, so the write ends the process.
        "fault" => unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(0) },
        "signal" => raise(Signal::SIGUSR1).unwrap(),
        "released" => {
            ucs::crash::release(libc::SIGUSR1);
            raise(Signal::SIGUSR1).unwrap();
        }
        "warning" => log::warn!("a warning"),
        _ => panic!("a panic"),
    }
}

fn victim(way: &str, reactions: &str, more: &[(&str, &str)]) -> Command {
    crate::rerun(TEST, &[&[("WAY", way), ("UCX_HANDLE_ERRORS", reactions)], more].concat())
}

/// Its last words, which it must follow by dying of `signal`.
#[track_caller]
fn death(mut victim: Command, signal: Signal) -> String {
    let output = victim.output().unwrap();
    assert_eq!(output.status.signal(), Some(signal as i32), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_dying_process_reacts_as_its_settings_say() {
    if crate::is_rerun() {
        return die(&std::env::var("WAY").unwrap());
    }
    let has_stack = |text: &str| text.contains("backtrace of thread") && text.contains(")[0x");
    assert_eq!(death(victim("fault", "none", &[]), Signal::SIGSEGV), "");
    let text = death(victim("fault", " BT\r", &[]), Signal::SIGSEGV);
    assert!(text.contains("caught SIGSEGV at address 0x8\n") && has_stack(&text), "{text}");

    let signals = [("UCX_ERROR_SIGNALS", "sigusr1, 6")];
    assert_eq!(death(victim("fault", "bt", &signals), Signal::SIGSEGV), "");
    assert!(has_stack(&death(victim("signal", "bt", &signals), Signal::SIGUSR1)));
    assert_eq!(death(victim("released", "bt", &signals), Signal::SIGUSR1), "");
    let text = death(victim("panic", "bt", &signals), Signal::SIGABRT);
    assert_eq!(text.matches("backtrace of thread").count(), 1, "{text}");
    let text = death(victim("panic", "wail", &[]), Signal::SIGABRT);
    assert!(text.contains("UCX_HANDLE_ERRORS=\"wail\": expected"), "{text}");

    let trigger = |level| victim("warning", "bt", &[("UCX_LOG_LEVEL_TRIGGER", level)]);
    assert!(has_stack(&death(trigger("warn"), Signal::SIGABRT)));
    assert!(trigger("error").output().unwrap().status.success());

    let debugged = victim("fault", "debug", &[("UCX_GDB_COMMAND", ">&2 /bin/echo 'a debugger'")]);
    let text = death(debugged, Signal::SIGSEGV);
    let pid = text.split(['[', ']', ' ']).find(|word| word.parse::<u32>().is_ok()).unwrap();
    assert!(text.ends_with(&format!("a debugger -p {pid}\n")), "{text}");
}

#[test]
fn a_frozen_process_waits_until_it_is_ended() {
    let mut frozen = victim("fault", "freeze", &[]);
    let mut frozen = frozen.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let last = BufReader::new(frozen.stderr.take().unwrap()).lines().nth(1);
    frozen.kill().unwrap();
    assert_eq!(frozen.wait().unwrap().signal(), Some(libc::SIGKILL));
    assert!(last.unwrap().unwrap().ends_with(&format!("gdb -p {}", frozen.id())));
}
