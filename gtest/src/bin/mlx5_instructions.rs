//! Has callgrind count the instructions of `rc_mlx5` for 8-byte messages, on the model.
//!
//! A count is all that runs behind the plugin's table, with the protocol above the queues and its
//! occasional work for completions and credits. It leaves out the caller and its handler.

use std::process::ExitCode;

use gtest::conformance::node::Node;
use gtest::doubles::{Double, Model};
use gtest::{Job, Result, Stop, peers, work_dir};
use ucs::config::Config;
use uct::{Ep, IfaceParams, Registry, Sent};

const MESSAGES: u64 = 2112;
/// The sender asks for one completion in this many messages.
const RUN: u64 = 33;
/// The messages that surely ask for nothing.
const PLAIN: std::ops::Range<u64> = 2..22;

/// The function to count in, what it does, and how often.
const STEPS: [(&str, &str, u64); 5] = [
    ("send", "posting a send", PLAIN.end - PLAIN.start),
    ("post", "the same on average, with those that ask for completions and credits", MESSAGES),
    ("reap", "polling send completions, for each send", MESSAGES),
    ("reap", "the same, for each turn of progress that finds one", MESSAGES / RUN),
    ("receive", "a turn of progress that takes one message", MESSAGES),
];

#[inline(never)]
fn post(ep: &Ep, serial: u64) {
    match PLAIN.contains(&serial) {
        true => send(ep, serial),
        false => assert_eq!(ep.send_short(1, serial, &serial.to_ne_bytes()), Sent::Done),
    }
}

#[inline(never)]
fn send(ep: &Ep, serial: u64) {
    assert_eq!(ep.send_short(1, serial, &serial.to_ne_bytes()), Sent::Done);
}

#[inline(never)]
fn reap(node: &Node) {
    assert!(node.progress() > 0, "no completion");
}

#[inline(never)]
fn receive(node: &Node) {
    assert!(node.progress() > 0, "no message");
}

fn exchange(plugins: &str) -> Result {
    let (model, mut registry) = (Model::find().expect("the model is loaded"), Registry::default());
    registry.load_folder(plugins.as_ref());
    let ib = registry.components().iter().find(|one| one.name() == "ib").expect("the ib plugin");
    let domain = ib.open(&Config::default())?.remove(0);
    let resource = domain.resources().into_iter().find(|one| one.transport.as_str() == "rc_mlx5");
    let open = || domain.open_iface(&resource.expect("rc_mlx5"), &IfaceParams::default());
    let (from, to) = (Node::new(open()?), Node::new(open()?));
    let ep = from.connect(&to, 0);
    model.set_paused(true);
    for serial in 1..=MESSAGES {
        post(&ep, serial);
        model.catch_up();
        receive(&to);
        assert_eq!(to.inbox.take()[0].bytes, [serial.to_ne_bytes(); 2].concat());
        if serial % RUN == 0 {
            reap(&from);
        }
    }
    model.set_paused(false);
    Ok(())
}

/// The plugin's own instructions in a profile.
fn plugin_total(profile: &str) -> u64 {
    let (mut total, mut is_plugin, mut lines) = (0, false, profile.lines());
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            is_plugin = object.ends_with("libuct_ib.so");
        } else if line.starts_with("calls=") {
            // The cost of the callee, which is listed by itself too.
            lines.next();
        } else if is_plugin && line.starts_with(|first: char| first.is_ascii_digit()) {
            total += line.split(' ').nth(1).and_then(|count| count.parse().ok()).unwrap_or(0);
        }
    }
    total
}

fn count(function: &str) -> Result<u64> {
    let profile = work_dir("callgrind")?.join(function);
    let job = Job::new(peers::program("valgrind", "valgrind")?)
        .args([
            "--tool=callgrind",
            "--fair-sched=yes",
            "--compress-strings=no",
            "--compress-pos=no",
        ])
        .arg(format!("--toggle-collect=mlx5_instructions::{function}"))
        .arg(format!("--callgrind-out-file={}", profile.display()))
        .args([std::env::current_exe()?, gtest::Tree::rucx_under_test()?.plugin_dir()]);
    Double::under(&[Double::Mlx5], job)?.run()?;
    let total = plugin_total(&std::fs::read_to_string(profile)?);
    gtest::ensure!(total > 0, "callgrind saw nothing of the plugin in {function}");
    Ok(total)
}

fn report() -> Result {
    for (function, what, times) in STEPS {
        println!("{:6.1} instructions: {what}", count(function)? as f64 / times as f64);
    }
    Ok(())
}

fn main() -> ExitCode {
    match std::env::args().nth(1).map_or_else(report, |plugins| exchange(&plugins)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Stop::Failed(why) | Stop::NotInstalled(why) | Stop::Skipped(why)) => {
            eprintln!("{why}");
            ExitCode::FAILURE
        }
    }
}
