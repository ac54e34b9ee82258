//! The safe API, over shared memory and over TCP on the loopback device.

/// Makes a test on each route of each function, which takes a `Route`.
macro_rules! on_each_route {
    ($($test:ident),* $(,)?) => {
        mod shm {
            $(#[test] fn $test() { super::$test($crate::pair::Route::SharedMemory) })*
        }
        mod tcp {
            $(#[test] fn $test() { super::$test($crate::pair::Route::Tcp) })*
        }
    };
}

mod allocation;
mod am;
mod client_server;
mod futures;
mod handlers;
mod lifetimes;
mod pair;
mod parts;
mod rma;
mod setup;
mod stream;
mod tag;
