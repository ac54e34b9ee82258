//! How fast this machine moves bytes, for the choice of protocols.
//!
//! CPUs differ far less in the cycles that a copy or a system call takes than in the seconds. So
//! the estimates are cycle counts over this CPU's clock, with the size of its caches. Settings
//! replace them.

use std::sync::OnceLock;
use std::time::Duration;

use crate::Result;
use crate::config::{Auto, Bandwidth, Declaration, Size, Source};

const COPY_BYTES_PER_CYCLE: f64 = 8.0;
/// Each line is written by one core and read by another.
const SHARED_BYTES_PER_CYCLE: f64 = 4.8;
/// The kernel pins and copies one page at a time.
const KERNEL_BYTES_PER_CYCLE: f64 = 3.6;
const LINE_CYCLES: f64 = 200.0;
const KERNEL_CALL_CYCLES: f64 = 3750.0;
/// For a machine that does not say.
const USUAL: (f64, usize) = (2.5e9, 512 << 10);

crate::settings! {
    struct Settings {
        /// How fast one core copies within its cache. auto: by the CPU's clock, as for the next four.
        copy: Auto<Bandwidth> = ("BCOPY_BW", "auto"),
        /// How fast messages stream between two cores through shared memory.
        shared: Auto<Bandwidth> = ("MM_BW", "auto"),
        /// How long a short message takes between two cores.
        line: Auto<Duration> = ("MM_LATENCY", "auto"),
        /// How fast the kernel copies between two processes.
        kernel_copy: Auto<Bandwidth> = ("CMA_BW", "auto"),
        /// How long the shortest of those copies takes.
        kernel_call: Auto<Duration> = ("CMA_OVERHEAD", "auto"),
        /// The cache that a core has to itself, which is how much of a large message it copies at
        /// a time. auto: as the CPU says.
        own_cache: Auto<Size> = ("CORE_CACHE_SIZE", "auto"),
    }
}

/// Seconds, and bytes a second.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speeds {
    pub cycle: f64,
    pub copy: f64,
    pub shared: f64,
    pub line: f64,
    pub kernel_copy: f64,
    pub kernel_call: f64,
    pub own_cache: usize,
}

impl Speeds {
    pub const DECLARED: &[Declaration] = Settings::DECLARED;

    pub fn of_cpu(hertz: f64, own_cache: usize) -> Self {
        Self {
            cycle: 1.0 / hertz,
            copy: COPY_BYTES_PER_CYCLE * hertz,
            shared: SHARED_BYTES_PER_CYCLE * hertz,
            line: LINE_CYCLES / hertz,
            kernel_copy: KERNEL_BYTES_PER_CYCLE * hertz,
            kernel_call: KERNEL_CALL_CYCLES / hertz,
            own_cache,
        }
    }

    pub fn read(source: &dyn Source) -> Result<Self> {
        let (given, cpu) = (Settings::read(source)?, Self::default());
        let rate = |given: Auto<Bandwidth>, or| given.given().map_or(or, |rate| rate.0);
        let time = |given: Auto<Duration>, or| given.given().map_or(or, |time| time.as_secs_f64());
        Ok(Self {
            cycle: cpu.cycle,
            copy: rate(given.copy, cpu.copy),
            shared: rate(given.shared, cpu.shared),
            line: time(given.line, cpu.line),
            kernel_copy: rate(given.kernel_copy, cpu.kernel_copy),
            kernel_call: time(given.kernel_call, cpu.kernel_call),
            own_cache: given.own_cache.or(Size(cpu.own_cache)).0.clamp(64 << 10, 4 << 20),
        })
    }
}

/// This CPU's.
impl Default for Speeds {
    fn default() -> Self {
        static FOUND: OnceLock<Speeds> = OnceLock::new();
        *FOUND.get_or_init(|| {
            Self::of_cpu(hertz().unwrap_or(USUAL.0), own_cache().unwrap_or(USUAL.1))
        })
    }
}

fn of_first_cpu(file: &str) -> Option<String> {
    std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/{file}")).ok()
}

fn own_cache() -> Option<usize> {
    let size: Size = crate::config::Value::parse(&of_first_cpu("cache/index2/size")?).ok()?;
    Some(size.0)
}

/// To a tenth of a gigahertz, so that each run chooses as the last did.
fn hertz() -> Option<f64> {
    let stated =
        of_first_cpu("cpufreq/cpuinfo_max_freq").and_then(|text| text.trim().parse::<f64>().ok());
    let hertz = stated.map(|kilohertz| kilohertz * 1e3).or_else(timed_hertz)?;
    Some((hertz / 1e8).round() * 1e8).filter(|hertz| (5e8..1e10).contains(hertz))
}

/// A virtual machine does not state its clock, but its time-stamp counter runs at about that rate.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn timed_hertz() -> Option<f64> {
    use std::time::Instant;
    // SAFETY: every x86-64 CPU has the instruction, and the clock below already relies on it.
    let now = || (Instant::now(), unsafe { std::arch::x86_64::_rdtsc() });
    let rate = |()| {
        let start = now();
        while start.0.elapsed() < Duration::from_micros(10) {}
        let end = now();
        end.1.wrapping_sub(start.1) as f64 / (end.0 - start.0).as_secs_f64()
    };
    // An interruption spoils at most one.
    let mut rates = [(); 3].map(rate);
    rates.sort_by(f64::total_cmp);
    Some(rates[1])
}

#[cfg(not(target_arch = "x86_64"))]
fn timed_hertz() -> Option<f64> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn a_setting_replaces_only_its_own_estimate() {
        let mut config = Config::default();
        config.set("cma_bw", " 8 GBps\r");
        config.set("MM_LATENCY", "250ns");
        let expected =
            Speeds { kernel_copy: f64::from(1 << 30) * 8.0, line: 250e-9, ..Speeds::default() };
        assert_eq!(Speeds::read(&config).unwrap(), expected);
        config.set("BCOPY_BW", "0MBps");
        assert!(Speeds::read(&config).unwrap_err().cause().contains("UCX_BCOPY_BW"));
    }
}
