//! `-T`: where the adapters and GPUs are, as the kernel describes the PCI tree.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde::Serialize;

use crate::system::megabytes;

/// The firmware states distances with 10 for a node's own memory, which takes about 100 ns.
const NANOSECONDS_PER_DISTANCE: f64 = 10.0;
const LOCAL_DISTANCE: f64 = 10.0;

#[derive(Serialize)]
pub struct Topology(Vec<Device>);

#[derive(Serialize)]
struct Device {
    name: String,
    /// Its network interfaces, and the like.
    other_names: Vec<String>,
    /// Its folder in sysfs, below those of its bridges.
    #[serde(skip)]
    folder: PathBuf,
    bus_id: String,
    numa_node: Option<usize>,
    /// An estimate, for the memory of the CPUs that this process may run on.
    memory_latency_ns: f64,
    /// To each device in turn, over the narrowest link on the way.
    bytes_per_second: Vec<Option<f64>>,
}

fn text(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap_or_default().trim().to_owned()
}

/// The names and real paths of what is in a folder, sorted.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut entries =
        Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
            Some((entry.file_name().into_string().ok()?, entry.path().canonicalize().ok()?))
        }));
    entries.sort();
    entries
}

/// The data rate of the link above a device or a bridge.
fn link_rate(folder: &Path) -> Option<f64> {
    let transfers: f64 = text(folder, "current_link_speed").split(' ').next()?.parse().ok()?;
    let lanes: f64 = text(folder, "current_link_width").parse().ok()?;
    let payload = if transfers < 8.0 { 8.0 / 10.0 } else { 128.0 / 130.0 };
    Some(transfers * 1e9 * payload * lanes / 8.0).filter(|rate| *rate > 0.0)
}

fn narrowest_link(one: &Path, other: &Path) -> Option<f64> {
    let way_up = |from: &Path, to: &Path| {
        let own = from.ancestors().take_while(|folder| !to.starts_with(folder));
        own.filter_map(link_rate).reduce(f64::min)
    };
    way_up(one, other).into_iter().chain(way_up(other, one)).reduce(f64::min)
}

/// The mean, from a node to that of each of `cpus`.
fn distance(sysfs: &Path, node: usize, cpus: &[usize]) -> Option<f64> {
    let folder = |node| sysfs.join(format!("devices/system/node/node{node}"));
    let number = |(name, _): &(String, _)| name.strip_prefix("node")?.parse::<usize>().ok();
    let mut nodes =
        Vec::from_iter(entries(&sysfs.join("devices/system/node")).iter().filter_map(number));
    nodes.sort_unstable();
    let distances = text(&folder(node), "distance");
    let to_cpu = |cpu: &usize| {
        let place =
            nodes.iter().position(|&node| folder(node).join(format!("cpu{cpu}")).exists())?;
        distances.split(' ').nth(place)?.parse::<f64>().ok()
    };
    let found = Vec::from_iter(cpus.iter().filter_map(to_cpu));
    (!found.is_empty()).then(|| found.iter().sum::<f64>() / found.len() as f64)
}

impl Topology {
    pub fn find() -> Self {
        let allowed = sched_getaffinity(Pid::this()).unwrap_or_default();
        let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
        Self::of(Path::new("/sys"), &Vec::from_iter(cpus))
    }

    fn of(sysfs: &Path, cpus: &[usize]) -> Self {
        let on_bus = entries(&sysfs.join("bus/pci/devices"));
        let is_gpu = |folder: &&PathBuf| {
            text(folder, "vendor") == "0x10de" && text(folder, "class").starts_with("0x03")
        };
        let gpus = on_bus.iter().map(|(_, folder)| folder).filter(is_gpu).enumerate();
        let gpus = gpus.map(|(number, folder)| (format!("GPU{number}"), folder.clone()));
        let adapters = ["class/infiniband", "class/net"].map(|class| entries(&sysfs.join(class)));

        let mut devices: Vec<Device> = Vec::new();
        for (name, path) in gpus.chain(adapters.into_iter().flatten()) {
            let holders = on_bus.iter().filter(|(_, folder)| path.starts_with(folder));
            let Some((bus_id, folder)) = holders.max_by_key(|(_, folder)| folder) else { continue };
            if let Some(known) = devices.iter_mut().find(|known| known.folder == *folder) {
                known.other_names.push(name);
                continue;
            }
            let numa_node = text(folder, "numa_node").parse().ok();
            let distance = numa_node.and_then(|node| distance(sysfs, node, cpus));
            devices.push(Device {
                name,
                other_names: Vec::new(),
                folder: folder.clone(),
                bus_id: bus_id.clone(),
                numa_node,
                memory_latency_ns: distance.unwrap_or(LOCAL_DISTANCE) * NANOSECONDS_PER_DISTANCE,
                bytes_per_second: Vec::new(),
            });
        }
        let folders = Vec::from_iter(devices.iter().map(|device| device.folder.clone()));
        for Device { folder, bytes_per_second, .. } in &mut devices {
            bytes_per_second.extend(folders.iter().map(|other| narrowest_link(folder, other)));
        }
        Self(devices)
    }

    /// The name and number of the device behind a transport's, such as `mlx5_0:1` or `eth0`.
    pub fn system_device(&self, device: &str) -> Option<String> {
        let name = device.split(':').next()?;
        let has_name =
            |one: &Device| one.name == name || one.other_names.iter().any(|it| it == name);
        self.0.iter().position(has_name).map(|number| format!("{} ({number})", self.0[number].name))
    }
}

/// Each row is a label and its cells.
fn grid(f: &mut fmt::Formatter<'_>, rows: &[(&str, Vec<String>)]) -> fmt::Result {
    let left = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let width = rows.iter().flat_map(|(_, cells)| cells).map(String::len).fold(8, usize::max);
    let line = |fill: &str, joint: char| {
        let cell = |width: usize| format!("{}{joint}", fill.repeat(width + 2));
        format!("# {joint}{}{}", cell(left), cell(width).repeat(rows[0].1.len()))
    };
    let (rule, blank) = (line("-", '+'), line(" ", '|'));
    writeln!(f, "{rule}")?;
    rows.iter().try_for_each(|(label, cells)| {
        let cells = String::from_iter(cells.iter().map(|cell| format!(" {cell:>width$} |")));
        writeln!(f, "{blank}\n# | {label:>left$} |{cells}\n{blank}\n{rule}")
    })
}

impl Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.0.iter().map(|device| device.name.clone()));
        let rate =
            |rate: &Option<f64>| rate.map_or("-".into(), |rate| format!("{:.1}", megabytes(rate)));
        let rates =
            self.0.iter().map(|one| (&*one.name, one.bytes_per_second.iter().map(rate).collect()));
        writeln!(f, "#\n# System topology\n#")?;
        grid(f, &Vec::from_iter([("MB/s", names.clone())].into_iter().chain(rates)))?;
        let latencies = self.0.iter().map(|device| format!("{:.1}", device.memory_latency_ns));
        writeln!(f, "#\n# NUMA memory latency\n#")?;
        grid(f, &[("device", names), ("nsec", latencies.collect())])?;
        writeln!(f, "# Memory latency is an estimate, for the CPUs that this process may run on")
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn the_way_between_two_devices_ends_at_their_common_bridge() {
        let sysfs = std::env::temp_dir().join(format!("sysfs-{:x}", ucs::random::u64()));
        let make = |folder: &str, files: &[(&str, &str)], link: Option<&str>| {
            let folder = sysfs.join("devices").join(folder);
            fs::create_dir_all(&folder).unwrap();
            files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
            if let Some(list) = link.map(|list| sysfs.join(list)) {
                fs::create_dir_all(&list).unwrap();
                symlink(&folder, list.join(folder.file_name().unwrap())).unwrap();
            }
        };
        let pci = |folder, lanes, vendor, node| {
            let link = [("current_link_speed", "16.0 GT/s PCIe\n"), ("current_link_width", lanes)];
            let rest = [("vendor", vendor), ("class", "0x030200"), ("numa_node", node)];
            make(folder, &[&link[..], &rest].concat(), Some("bus/pci/devices"));
        };
        pci("root0/switch", "4", "", "0");
        pci("root0/switch/a", "16", "0x10de", "0");
        pci("root0/switch/b", "8", "", "0");
        pci("root1/c", "16", "", "1");
        make("root0/switch/b/infiniband/mlx5_0", &[], Some("class/infiniband"));
        make("root0/switch/b/net/ib0", &[], Some("class/net"));
        make("root1/c/virtio0/net/eth0", &[], Some("class/net"));
        make("virtual/net/lo", &[], Some("class/net"));
        make("system/node/node0", &[("distance", "10 32\n"), ("cpu0", "")], None);
        make("system/node/node1", &[("distance", "32 10\n"), ("cpu1", "")], None);

        let topology = Topology::of(&sysfs, &[0]);
        fs::remove_dir_all(&sysfs).unwrap();
        let text = topology.to_string();
        assert!(text.contains("# |   MB/s |     GPU0 |   mlx5_0 |     eth0 |\n"), "{text}");
        assert!(text.contains("# |   GPU0 |        - |  15024.0 |   7512.0 |\n"), "{text}");
        assert!(text.contains("# |   nsec |    100.0 |    100.0 |    320.0 |\n"), "{text}");
        let found = ["mlx5_0:1", "ib0", "lo"].map(|name| topology.system_device(name));
        assert_eq!(found, [Some("mlx5_0 (1)".into()), Some("mlx5_0 (1)".into()), None]);
    }
}
