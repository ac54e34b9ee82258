//! The services that the host gives its plugins.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::os::fd::BorrowedFd;

use ucs::{Interest, background};

use crate::abi::{Bytes, Callback, OnFault, Services};

pub(crate) static SERVICES: Services =
    Services { size: size_of::<Services>(), log_level, log, watch, unwatch, call_in_background };

extern "C" fn log_level() -> usize {
    log::max_level() as usize
}

unsafe extern "C" fn log(level: usize, file: Bytes, line: u32, text: Bytes) {
    let level = log::Level::iter().find(|known| *known as usize == level);
    // SAFETY: the terms of the table.
    let (file, text) = unsafe { (file.get_text(), text.get_text()) };
    let mut record = log::Record::builder();
    record.level(level.unwrap_or(log::Level::Trace)).target("uct").file(Some(file));
    log::logger().log(&record.line(Some(line)).args(format_args!("{text}")).build());
}

/// A callback that its maker meant for the background thread.
struct Work(Callback<()>);

// SAFETY: both services take only closures that are `Send`.
unsafe impl Send for Work {}

impl Work {
    fn run(&mut self) {
        // SAFETY: the closure lives until `unwatch`, or until `call_in_background` returns.
        unsafe { self.0.call(()) }
    }
}

unsafe extern "C" fn watch(
    fd: c_int,
    interest: u32,
    handler: Callback<()>,
    on_fault: OnFault,
) -> *mut c_void {
    let mut work = Work(handler);
    let interest = Interest::from_bits_truncate(interest);
    // SAFETY: the terms of the table.
    let watch = unsafe {
        on_fault.report(background::Watch::new(BorrowedFd::borrow_raw(fd), interest, move || {
            work.run();
        }))
    };
    watch.map_or(std::ptr::null_mut(), |watch| Box::into_raw(Box::new(watch)).cast())
}

unsafe extern "C" fn unwatch(registration: *mut c_void) {
    // SAFETY: `watch` boxed it.
    drop(unsafe { Box::from_raw(registration.cast::<background::Watch>()) });
}

unsafe extern "C" fn call_in_background(work: Callback<()>, on_fault: OnFault) {
    let mut work = Work(work);
    // SAFETY: the terms of the table.
    unsafe { on_fault.report(background::call(&mut || work.run())) };
}
