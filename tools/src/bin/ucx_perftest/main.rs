//! `ucx_perftest`: latency and bandwidth between two processes, with UCX's flags and output.

mod catalog;
mod control;
mod memory;
mod meter;
mod options;
mod report;
mod rig;
mod tag;

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::Parser;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use rucx::{Context, Features};

use crate::catalog::{Pattern, Test};
use crate::control::{Control, Door};
use crate::meter::Meter;
use crate::options::{Options, Plan};
use crate::report::Report;
use crate::rig::{Rig, Role};

fn main() -> ExitCode {
    tools::run(|options: Options, out| {
        pin(&options.cpus)?;
        match &options.server {
            Some(server) => call(server, &options, out),
            None if options.loopback => play_both(&options, out),
            None => serve(&options, out),
        }
    })
}

fn pin(cpus: &[usize]) -> Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    let mut set = CpuSet::new();
    let listed = cpus.iter().try_for_each(|cpu| set.set(*cpu));
    let pinned = listed.and_then(|()| sched_setaffinity(Pid::from_raw(0), &set));
    pinned.with_context(|| format!("cannot run on the CPUs {cpus:?} (-c)"))
}

fn open(plan: &Plan) -> Result<(&'static Test, Context)> {
    let test = plan.test.with_context(|| format!("choose a test with -t: {}", catalog::names()))?;
    let wakeup = if plan.wakeup { Features::WAKEUP } else { Features::empty() };
    Ok((test, Context::new(test.features | wakeup)?))
}

fn play_both(Options { plan, style, .. }: &Options, out: &mut dyn Write) -> Result<()> {
    let (test, context) = open(plan)?;
    let mut report = Report { out, style: *style, test, plan };
    report.describe()?;
    measure(&context, Role::Both, report)
}

fn call(server: &str, options: &Options, out: &mut dyn Write) -> Result<()> {
    let (test, context) = open(&options.plan)?;
    let control = Control::connect(server, options.port, options.ipv6)?;
    control.converse(|| {
        let words = Vec::from_iter(std::env::args_os()).join(OsStr::new("\0"));
        control.send(words.as_bytes())?;
        let report = Report { out, style: options.style, test, plan: &options.plan };
        measure(&context, Role::Client(&control), report)
    })
}

fn serve(options: &Options, out: &mut dyn Write) -> Result<()> {
    // A wrong setting is better found now than when the client comes.
    Context::new(Features::TAG)?;
    let door = Door::open(options.port, options.ipv6)?;
    writeln!(out, "Waiting for connection...")?;
    let control = door.admit()?;
    control.converse(|| {
        writeln!(out, "Accepted connection from {}", control.peer)?;
        let words = control.receive()?;
        let words = words.split(|byte| *byte == 0).map(OsStr::from_bytes);
        let Options { plan, .. } =
            Options::try_parse_from(words).context("the client's command line is wrong")?;
        let (test, context) = open(&plan)?;
        let mut report = Report { out, style: options.style, test, plan: &plan };
        report.describe()?;
        report.rule()?;
        measure(&context, Role::Server(&control), report)
    })
}

/// Runs the test that `report` is about. Only the client prints figures.
fn measure(context: &Context, role: Role<'_>, mut report: Report<'_>) -> Result<()> {
    let Report { test, plan, style, .. } = report;
    let is_round_trip = test.pattern == Pattern::PingPong && role.control().is_some();
    let mut meter = Meter::new(if is_round_trip { 2 } else { 1 }, style.rank);
    let rig = Rig::connect(context, role)?;
    let mut workload = (test.prepare)(&rig, plan, plan.window(test))?;
    let mut run = |iterations| {
        (0..iterations).try_for_each(|_| workload.step()).and_then(|()| workload.drain())
    };

    run(plan.warm_up())?;
    if role.is_client() {
        report.heading()?;
        meter.restart();
        for _ in 0..plan.iterations.get() {
            workload.step()?;
            meter.lap().map_or(Ok(()), |figures| report.interim(figures))?;
        }
        workload.drain()?;
        report.last(meter.finish())?;
    } else {
        run(plan.iterations.get())?;
    }
    rig.barrier()
}
