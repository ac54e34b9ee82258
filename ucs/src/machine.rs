//! What this machine is called, in the words that UCX's settings files use in their conditions.

use std::fs;
use std::sync::OnceLock;

const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    pub vendor: &'static str,
    pub model: &'static str,
}

pub fn cpu() -> Cpu {
    static FOUND: OnceLock<Cpu> = OnceLock::new();
    *FOUND.get_or_init(identify)
}

/// As the firmware states it.
pub fn product_name() -> String {
    let name = fs::read_to_string("/sys/devices/virtual/dmi/id/product_name");
    name.as_deref().map_or(UNKNOWN, str::trim).to_owned()
}

/// `/proc/cpuinfo` says the same, but some kernels first interrupt every CPU for it.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, unused_unsafe)] // The intrinsic is safe only in newer compilers.
fn identify() -> Cpu {
    // SAFETY: every x86-64 CPU has these two leaves.
    let [maker, version] = [0, 1].map(|leaf| unsafe { std::arch::x86_64::__cpuid(leaf) });
    let vendor = match [maker.ebx, maker.edx, maker.ecx].map(u32::to_le_bytes).as_flattened() {
        b"GenuineIntel" => "Intel",
        b"AuthenticAMD" => "AMD",
        b"CentaurHauls" | b"  Shanghai  " => "Zhaoxin",
        _ => UNKNOWN,
    };
    let family = (version.eax >> 8 & 0xf) + (version.eax >> 20 & 0xff);
    let model = match (vendor, family, version.eax >> 4 & 0xf | version.eax >> 12 & 0xf0) {
        ("Intel", 6, 0x1a | 0x1e | 0x1f | 0x2e) => "Nehalem",
        ("Intel", 6, 0x25 | 0x2c | 0x2f) => "Westmere",
        ("Intel", 6, 0x2a | 0x2d) => "SandyBridge",
        ("Intel", 6, 0x3a | 0x3e) => "IvyBridge",
        ("Intel", 6, 0x3c | 0x3f | 0x45 | 0x46) => "Haswell",
        ("Intel", 6, 0x3d | 0x47 | 0x4f | 0x56) => "Broadwell",
        ("Intel", 6, 0x4e | 0x55 | 0x5e) => "Skylake",
        ("Intel", 6, 0x6a | 0x6c | 0x7d | 0x7e) => "Icelake",
        ("Intel", 6, 0xcf) => "Emerald Rapids",
        ("AMD", 0x17, ..0x30) => "Naples",
        ("AMD", 0x17, _) => "Rome",
        ("AMD", 0x19, ..0x10) => "Milan",
        ("AMD", 0x19, 0x10..0x20 | 0xa0..0xb0) => "Genoa",
        ("AMD", 0x1a, ..0x20) => "Turin",
        _ => UNKNOWN,
    };
    Cpu { vendor, model }
}

#[cfg(target_arch = "aarch64")]
fn identify() -> Cpu {
    let read = |file| fs::read_to_string(format!("/sys/devices/{file}")).unwrap_or_default();
    let id = read("system/cpu/cpu0/regs/identification/midr_el1");
    let id = u64::from_str_radix(id.trim().trim_start_matches("0x"), 16).unwrap_or(0);
    let (vendor, model) = match (id >> 24 & 0xff, id >> 4 & 0xfff) {
        (0x46, 0x001) => ("Fujitsu ARM", "FUJITSU-A64FX"),
        (0x46, 0x003) => ("Fujitsu ARM", "FUJITSU-MONAKA"),
        (0x4e, 0x010) => ("Nvidia", "Vera"),
        // Its cores are Arm's own, so only the chip tells.
        _ if read("soc0/soc_id").trim() == "jep106:036b:0241" => ("Nvidia", "Grace"),
        _ => ("Generic ARM", "ARM 64-bit"),
    };
    Cpu { vendor, model }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn identify() -> Cpu {
    Cpu { vendor: UNKNOWN, model: UNKNOWN }
}
