use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use ucm::{Events, Settings, Subscription};
use ucs::Status;
use ucs::config::Config;

#[test]
fn without_hooks_only_external_events_can_be_relied_on() {
    let mut config = Config::default();
    config.set("MEM_CUDA_HOOK_MODE", " None\r");
    let settings = Settings::read(&config).unwrap();
    let subscribe = || Subscription::new(Events::MEM_TYPE_FREE, 0, &settings, |_, _| {}).map(drop);
    let refusal = subscribe().unwrap_err();
    assert_eq!(refusal.status(), Status::UNSUPPORTED);
    assert!(refusal.cause().contains("MEM_TYPE_FREE: UCX_MEM_CUDA_HOOK_MODE is none"), "{refusal}");
    ucm::set_external(Events::MEM_TYPE_FREE);
    assert_eq!(subscribe(), Ok(()));
}

#[test]
fn the_self_test_fails_without_hooks() {
    assert_eq!(ucm::self_test(Events::VM_UNMAPPED).unwrap_err().status(), Status::UNSUPPORTED);
    assert_eq!(ucm::self_test(Events::empty()), Ok(()));
}

#[test]
fn no_handler_runs_once_its_subscription_is_dropped() {
    let stop = AtomicBool::new(false);
    let late_calls = Arc::new(AtomicUsize::new(0));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(SeqCst) {
                ucm::report_mapped(0x1000, 0x1000);
                thread::yield_now();
            }
        });
        for _ in 0..50 {
            let [called, dropped] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
            let subscription = Subscription::passive(Events::VM_MAPPED, 0, {
                let (called, dropped, late) = (called.clone(), dropped.clone(), late_calls.clone());
                move |_, _| {
                    called.store(true, SeqCst);
                    thread::yield_now();
                    late.fetch_add(dropped.load(SeqCst).into(), SeqCst);
                }
            });
            while !called.load(SeqCst) {
                thread::yield_now();
            }
            drop(subscription);
            dropped.store(true, SeqCst);
        }
        stop.store(true, SeqCst);
    });
    assert_eq!(late_calls.load(SeqCst), 0);
}
