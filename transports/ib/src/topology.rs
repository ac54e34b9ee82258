//! Where an adapter sits in this machine.

use std::fs;
use std::path::Path;

use nix::sched::sched_getaffinity;
use nix::unistd::Pid;

/// What crossing to another socket adds to each message.
const FAR_LATENCY: f64 = 300e-9;
/// The share of a PCI link's bits that are payload.
const BUS_EFFICIENCY: f64 = 0.87;

/// What the way from this thread's CPUs to an adapter costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub latency: f64,
    /// Bytes a second.
    pub bandwidth: f64,
}

impl Position {
    /// `folder` is the PCI function's in sysfs. A software device has none, and costs nothing.
    pub fn of(folder: &Path, minds_distance: bool) -> Self {
        let cpus = sched_getaffinity(Pid::from_raw(0));
        Self::seen_from(folder, |cpu| {
            !minds_distance || cpus.is_ok_and(|cpus| cpus.is_set(cpu) == Ok(true))
        })
    }

    fn seen_from(folder: &Path, is_ours: impl Fn(usize) -> bool) -> Self {
        let local = fs::read_to_string(folder.join("local_cpulist")).unwrap_or_default();
        let mut local = cpu_list(&local).peekable();
        let is_far = local.peek().is_some() && !local.any(is_ours);
        // Each bridge on the way to the CPU may be the narrowest.
        let function = folder.canonicalize().unwrap_or_default();
        let bandwidth =
            function.ancestors().filter_map(bus_bandwidth).fold(f64::INFINITY, f64::min);
        Self { latency: if is_far { FAR_LATENCY } else { 0.0 }, bandwidth }
    }
}

/// Reads a list such as `0-3,8`.
fn cpu_list(text: &str) -> impl Iterator<Item = usize> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten()
}

fn bus_bandwidth(folder: &Path) -> Option<f64> {
    let number = |file| {
        let text = fs::read_to_string(folder.join(file)).ok()?;
        text.split_whitespace().next()?.parse::<f64>().ok().filter(|&number| number > 0.0)
    };
    let (gigatransfers, lanes) = (number("current_link_speed")?, number("current_link_width")?);
    let line_code = if gigatransfers < 8.0 { 0.8 } else { 128.0 / 130.0 };
    Some(gigatransfers * 1e9 / 8.0 * lanes * line_code * BUS_EFFICIENCY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_adapter_is_far_from_other_sockets_and_as_slow_as_its_narrowest_bridge() {
        let bridge = std::env::temp_dir().join(format!("rucx-pci-{}", ucs::random::u64()));
        let function = bridge.join("adapter");
        fs::create_dir_all(&function).unwrap();
        for (folder, width) in [(&bridge, "8\n"), (&function, "16\n")] {
            fs::write(folder.join("current_link_speed"), "16.0 GT/s PCIe\n").unwrap();
            fs::write(folder.join("current_link_width"), width).unwrap();
        }
        fs::write(function.join("local_cpulist"), "0-3,8\n").unwrap();
        let seen = [3, 8, 4].map(|ours| Position::seen_from(&function, |cpu| cpu == ours));
        let absent = Position::seen_from(&bridge.join("none"), |_| false);
        fs::remove_dir_all(&bridge).unwrap();
        assert_eq!(seen.map(|position| position.latency), [0.0, 0.0, FAR_LATENCY]);
        assert_eq!((seen[0].bandwidth / 1e8).round(), 137.0);
        assert_eq!(absent, Position { latency: 0.0, bandwidth: f64::INFINITY });
    }
}
