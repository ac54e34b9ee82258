//! The suite over doubles, and the cases that need the mlx5 model's help or are about DC.
#![allow(unsafe_code)] // Asks the allocator for its totals.

use gtest::Trial;
use gtest::conformance::node::{Letter, deliver, fill, until};
use gtest::conformance::rig::Rig;
use gtest::conformance::{Case, Suite, real_device, skip};
use gtest::doubles::{Double, Model};
use ucs::Status;
use uct::{Ep, Sent};

/// A resource, its double, a variable that changes either, and whether `make test` has time.
type Setup = (&'static str, Double, Option<(&'static str, &'static str)>, bool);

const SETUPS: &[Setup] = &[
    ("xpmem/memory", Double::Xpmem, None, true),
    ("knem/memory", Double::Knem, None, true),
    ("rc_mlx5/mlx5_0:1", Double::Mlx5, None, true),
    ("dc_mlx5/mlx5_0:1", Double::Mlx5, None, true),
    ("ud_mlx5/mlx5_0:1", Double::Mlx5, None, true),
    ("rc_mlx5/mlx5_0:1", Double::Mlx5, Some(("UCX_IB_MMIO_MODE", "db")), false),
    ("rc_mlx5/mlx5_0:1", Double::Mlx5, Some(("UCX_IB_TX_QUEUE_LEN", "8")), false),
    ("dc_mlx5/mlx5_0:1", Double::Mlx5, Some(("UCX_DC_QUOTA", "1")), false),
    ("dc_mlx5/mlx5_0:1", Double::Mlx5, Some(("MLX5_MODEL_ROCE", "y")), false),
    ("ud_mlx5/mlx5_0:1", Double::Mlx5, Some(("MLX5_MODEL_ROCE", "y")), false),
    ("ud_mlx5/mlx5_0:1", Double::Mlx5, Some(("DOUBLE_FAULT", "lossy")), false),
];

pub fn trials(suite: &Suite) -> Vec<Trial> {
    let on = |&(resource, double, variable, is_quick): &Setup| {
        let trials = suite.trials_on(resource, move |job| {
            let job = variable.into_iter().fold(job, |job, (name, value)| job.env(name, value));
            Double::under(&[double], job)
        });
        let kind =
            variable.map_or("double".into(), |(name, value)| format!("double, {name}={value}"));
        trials.into_iter().map(move |trial| trial.with_kind(&kind).with_ignored_flag(!is_quick))
    };
    SETUPS.iter().filter(|_| real_device().is_none()).flat_map(on).collect()
}

pub fn own_cases(resource: &str) -> &'static [Case] {
    match resource.split('/').next() {
        Some("ud_mlx5") => &CASES[..2],
        Some("rc_mlx5") => &CASES[..3],
        Some("dc_mlx5") => CASES,
        _ => &[],
    }
}

gtest::cases! {
    indices_wrap_at_16_bits: ;
    a_stalled_adapter_fills_the_queue_and_loses_nothing: ;
    each_failure_ends_one_endpoint_and_says_why: ;
    ten_thousand_endpoints_are_small_and_all_get_their_turn: ;
    a_dead_peer_holds_up_no_other: ;
}

fn model() -> Model {
    Model::find().unwrap_or_else(|| skip("needs the model"))
}

fn indices_wrap_at_16_bits(rig: &Rig) {
    let ((from, to), limit) = (rig.pair(), rig.attr().max_short);
    let ep = from.connect(&to, 0);
    // Entries of every length, so that each wraps around the ring at each of its blocks.
    let letter = |serial| Letter::short(serial, serial as usize * 7 % (limit + 1));
    for start in (0..67_000).step_by(1000) {
        deliver(&ep, &from, &to, &Vec::from_iter((start..start + 1000).map(letter)));
    }
}

fn a_stalled_adapter_fills_the_queue_and_loses_nothing(rig: &Rig) {
    let (model, (from, to), limit) = (model(), rig.pair(), rig.attr().max_short);
    let ep = from.establish(&to, 0);
    for _ in 0..3 {
        model.set_paused(true);
        let mut letters = Vec::new();
        until(&[&from, &to], || {
            model.catch_up();
            letters = fill(&ep, |serial| Letter::short(serial, limit)).0;
            !letters.is_empty()
        });
        model.set_paused(false);
        to.expect(&letters, &[&from, &to]);
    }
}

fn each_failure_ends_one_endpoint_and_says_why(rig: &Rig) {
    let (model, (from, to)) = (model(), rig.pair());
    let bystander = from.establish(&to, 0);
    let failures = [
        (0x02, Status::IO_ERROR, "failed a request"),
        (0x04, Status::IO_ERROR, "not registered"),
        (0x12, Status::CONNECTION_RESET, "refused a request"),
        (0x13, Status::CONNECTION_RESET, "refused an access"),
        (0x15, Status::ENDPOINT_TIMEOUT, "the peer is gone"),
        (0x16, Status::ENDPOINT_TIMEOUT, "had no buffer"),
    ];
    // More than a pool has initiators.
    for (cookie, &(syndrome, status, cause)) in (1..20).zip(failures.iter().cycle()) {
        let ep = from.connect(&to, cookie);
        model.set_paused(true);
        model.catch_up();
        let _ = Letter::short(cookie, 0).send(&ep, &[&from]);
        (0..5).for_each(|serial| _ = Letter::packed(serial, 1000).try_send(&ep));
        model.fail_next(syndrome);
        model.set_paused(false);
        until(&[&from, &to], || !from.failed.borrow().is_empty());
        let [(failed, error)] = &from.failed.take()[..] else { panic!("more than one failure") };
        assert_eq!((*failed, error.status()), (cookie, status));
        assert!(error.cause().contains(cause) && error.cause().contains("0x5a"), "{error}");
        deliver(&bystander, &from, &to, &[Letter::short(cookie, 8)]);
    }
}

fn allocated_bytes() -> usize {
    // SAFETY: the call takes nothing.
    let totals = unsafe { nix::libc::mallinfo2() };
    totals.uordblks + totals.hblkhd
}

fn ten_thousand_endpoints_are_small_and_all_get_their_turn(rig: &Rig) {
    const COUNT: usize = 10_000;
    let ((from, to), mut eps) = (rig.pair(), Vec::<Ep>::with_capacity(COUNT));
    let (address, before) = (to.iface.address(), allocated_bytes());
    eps.extend((0..COUNT as u64).map(|cookie| from.iface.connect(&address, cookie).unwrap()));
    let each = (allocated_bytes() - before) / COUNT;
    println!("{each} bytes for each endpoint");
    assert!(each <= 256);

    // As many as there are initiators always have more to send. The others ask once, and then
    // only when those ahead of them in line have been served.
    let (greedy, modest) = eps.split_at(8);
    let try_send = |ep: &Ep, serial| ep.send_short(0, serial, &[]) != Sent::Full;
    let (mut waiting, mut greedy_sends) = (std::collections::VecDeque::new(), 0);
    for ep in greedy {
        greedy_sends += fill(ep, |_| Letter::short(u64::MAX, 0)).0.len();
    }
    waiting.extend((0..).zip(modest).filter(|&(serial, ep)| !try_send(ep, serial)));
    assert_eq!(waiting.len(), modest.len());
    let model = Model::find();
    until(&[&from, &to], || {
        for ep in greedy {
            greedy_sends += (0..).take_while(|_| try_send(ep, u64::MAX)).count();
        }
        while waiting.pop_front_if(|(serial, ep)| try_send(ep, *serial)).is_some() {}
        model.as_ref().map(Model::catch_up);
        waiting.is_empty()
    });
    until(&[&from, &to], || to.inbox.borrow().len() == modest.len() + greedy_sends);
    let serials = Vec::from_iter(to.inbox.take().iter().map(|one| one.serial().unwrap()));
    assert!(greedy_sends < COUNT / 4, "{greedy_sends} sends went ahead of those in line");
    let mut served = Vec::from_iter(serials.into_iter().filter(|&serial| serial != u64::MAX));
    served.sort_unstable();
    assert!(served.into_iter().eq(0..modest.len() as u64));
}

fn a_dead_peer_holds_up_no_other(rig: &Rig) {
    let (from, to) = rig.pair();

    let gone = rig.node();
    let doomed = Vec::from_iter((1..=20).map(|cookie| from.connect(&gone, cookie)));
    let alive = from.establish(&to, 0);
    drop(gone);
    for (serial, ep) in (0..).zip(&doomed) {
        let _ = Letter::short(serial, 0).send(ep, &[&from]);
        deliver(&alive, &from, &to, &[Letter::packed(serial, 1000)]);
    }
    until(&[&from], || from.failed.borrow().len() == doomed.len());
    assert!(from.failed.take().iter().all(|(cookie, _)| *cookie != 0));
}
