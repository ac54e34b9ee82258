//! `-s` and `-M`: what this machine is, and how fast it copies.

use std::fmt::{self, Display};
use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{iter, thread};

use serde::Serialize;

/// How long each figure is measured for.
const TRIAL: Duration = Duration::from_millis(25);

#[derive(Serialize)]
pub struct System {
    timer_hertz: f64,
    /// How nearly two measurements of that agree, as a fraction.
    timer_accuracy: f64,
    cpu_vendor: &'static str,
    cpu_model: &'static str,
    product_name: String,
}

impl System {
    pub fn find() -> Self {
        let counter = quanta::Clock::new();
        let [first, second] = [(); 2].map(|()| {
            let (start, ticks) = (Instant::now(), counter.raw());
            thread::sleep(TRIAL);
            counter.raw().wrapping_sub(ticks) as f64 / start.elapsed().as_secs_f64()
        });
        let cpu = ucs::machine::cpu();
        Self {
            timer_hertz: first.midpoint(second),
            timer_accuracy: first.min(second) / first.max(second),
            cpu_vendor: cpu.vendor,
            cpu_model: cpu.model,
            product_name: ucs::machine::product_name(),
        }
    }
}

impl Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Timer frequency: {:.3} MHz", self.timer_hertz / 1e6)?;
        writeln!(f, "# Timer accuracy: {:.3} %", self.timer_accuracy * 100.0)?;
        writeln!(f, "# CPU vendor: {}\n# CPU model: {}", self.cpu_vendor, self.cpu_model)?;
        writeln!(f, "# Product name: {}", self.product_name)
    }
}

#[derive(Serialize)]
pub struct CopySpeeds(Vec<CopySpeed>);

#[derive(Serialize)]
struct CopySpeed {
    bytes: usize,
    bytes_per_second: f64,
}

impl CopySpeeds {
    pub fn measure() -> Self {
        const LARGEST: usize = 256 << 20;
        // Not zeros, whose pages the kernel would make only in the first copy.
        let (from, mut into) = (vec![1u8; LARGEST], vec![2u8; LARGEST]);
        let sizes =
            iter::successors(Some(4096), |size| Some(size * 2).filter(|&next| next <= LARGEST));
        Self(Vec::from_iter(sizes.map(|bytes: usize| {
            // A reading of the clock takes as long as a small copy.
            let batch = (1usize << 20).div_ceil(bytes);
            let (start, mut copied) = (Instant::now(), 0);
            while copied == 0 || start.elapsed() < TRIAL {
                (0..batch)
                    .for_each(|_| black_box(&mut into[..bytes]).copy_from_slice(&from[..bytes]));
                copied += batch * bytes;
            }
            CopySpeed { bytes, bytes_per_second: copied as f64 / start.elapsed().as_secs_f64() }
        })))
    }
}

impl Display for CopySpeeds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Memcpy bandwidth:")?;
        self.0.iter().try_for_each(|CopySpeed { bytes, bytes_per_second }| {
            writeln!(f, "# {bytes:>14} bytes: {:.3} MB/s", megabytes(*bytes_per_second))
        })
    }
}

/// UCX's "MB" is 2^20 bytes.
pub fn megabytes(bytes: f64) -> f64 {
    bytes / f64::from(1 << 20)
}
