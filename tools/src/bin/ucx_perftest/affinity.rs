//! Which CPUs a thread runs on.

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// For this thread and those that it starts. An empty list changes nothing.
pub fn confine(cpus: &[usize]) -> Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    let confine = || {
        let mut set = CpuSet::new();
        cpus.iter().try_for_each(|cpu| set.set(*cpu))?;
        sched_setaffinity(THIS_THREAD, &set)?;
        // The kernel drops those that it cannot give, as long as one is left.
        ensure!(sched_getaffinity(THIS_THREAD)? == set, "some are absent or forbidden");
        Ok(())
    };
    confine().with_context(|| format!("cannot run on the CPUs {cpus:?} (-c)"))
}

/// Two of the CPUs that this thread may use, which share no core if that can be had.
pub fn two_cores() -> Result<Option<[usize; 2]>> {
    let allowed = sched_getaffinity(THIS_THREAD).context("cannot list the CPUs")?;
    let mut cpus = (0..CpuSet::count()).filter(|cpu| allowed.is_set(*cpu) == Ok(true));
    let core = |cpu| {
        let siblings = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        std::fs::read(siblings).ok()
    };
    let Some(first) = cpus.next() else { return Ok(None) };
    let second = cpus.clone().find(|&cpu| core(cpu) != core(first)).or(cpus.next());
    Ok(second.map(|second| [first, second]))
}
