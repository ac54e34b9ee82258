//! The doctor on sound and damaged hosts, and the same reasons in the library's errors.

use std::fs;
use std::path::{Path, PathBuf};

use gtest::doubles::Double;
use gtest::{CProgram, Job, Output, Result, Stop, Tree, Trial};
use gtest::{ensure, fresh_dir, gpu, long_test, peers, source_path, test};
use serde_json::Value;

const DOCTOR: &str = "ucx_info --doctor --json 2>/dev/null";

pub fn trials() -> Vec<Trial> {
    vec![
        test("doctor::a_sound_host", a_sound_host),
        test("doctor::settings_that_choose_nothing", settings_that_choose_nothing),
        test("doctor::forbidden_copies", || forbidden_copies("refuse", "not permitted")),
        test("doctor::a_transport_that_crashes", || forbidden_copies("kill", "SIGSYS")),
        test("doctor::low_limits", low_limits),
        test("doctor::no_proc", no_proc),
        test("doctor::a_missing_plugin", a_missing_plugin),
        test("doctor::a_missing_library", a_missing_library),
        test("doctor::nothing_works", nothing_works),
        test("doctor::a_gpu_double", a_gpu_double),
        test("doctor::a_model_of_an_adapter", a_model_of_an_adapter),
        long_test("doctor::a_firewall_that_drops_everything", a_firewall_that_drops_everything),
    ]
}

fn script(prefix: &Path, commands: &str) -> Result<Output> {
    Job::script(prefix, commands).output()
}

struct Report {
    json: Value,
    output: Output,
}

impl Report {
    /// `before` ends where the tool's name is to follow.
    fn of(before: &str) -> Result<Self> {
        Self::in_tree(Tree::under_test()?.prefix(), before)
    }

    fn in_tree(prefix: &Path, before: &str) -> Result<Self> {
        Self::parse(script(prefix, &format!("{before} {DOCTOR}"))?)
    }

    fn parse(output: Output) -> Result<Self> {
        let json = serde_json::from_str::<Value>(&output.text);
        let json = json.map_err(|error| Stop::Failed(format!("{error}\n{output}")))?;
        let agrees = json["can_communicate"] == (output.code == Some(0));
        ensure!(agrees, "the exit status disagrees\n{output}");
        Ok(Self { json, output })
    }

    /// The entry of this name in a list must hold each text in the field that it comes with.
    fn expect(&self, list: &str, name: &str, fields: &[(&str, &str)]) -> Result {
        let entry =
            self.json[list].as_array().into_iter().flatten().find(|one| one["name"] == name);
        for (field, text) in fields {
            let found = entry.and_then(|entry| entry[field].as_str());
            let holds = found.is_some_and(|found| found.contains(text));
            ensure!(
                holds,
                "expected {text:?} in the {field} of {name}: {entry:?}\n{}",
                self.output
            );
        }
        Ok(())
    }

    fn works(&self, names: &[&str]) -> Result {
        names.iter().try_for_each(|name| self.expect("transports", name, &[("state", "works")]))
    }

    fn fails(&self, name: &str, cause: &str, remedy: &str) -> Result {
        self.expect("transports", name, &[("state", "fails"), ("cause", cause), ("remedy", remedy)])
    }
}

fn holds(output: &Output, parts: &[&str]) -> Result {
    for part in parts {
        ensure!(output.text.contains(part), "expected {part:?}\n{output}");
    }
    Ok(())
}

fn a_sound_host() -> Result {
    let report = Report::of(
        "ip link add far type veth; ip addr add 10.1.0.1/24 dev far; ip link set far up; ip link set veth0 up;",
    )?;
    report.works(&["self", "posix", "sysv", "cma", "tcp"])?;
    let all = || report.json["transports"].as_array().into_iter().flatten();
    let is_well = |one: &Value| one["state"] != "fails" && one["warnings"] == Value::Array(vec![]);
    ensure!(all().all(is_well), "{}", report.output);
    ensure!(all().any(|one| one["device"] == "far"), "a device is missing\n{}", report.output);

    let text = script(Tree::under_test()?.prefix(), "ucx_info --doctor")?.success()?;
    holds(&text, &["tcp/lo ", " works\n", "memlock", "use posix/memory, cma/memory."])
}

fn settings_that_choose_nothing() -> Result {
    let report = Report::of("UCX_TLS='a \"pigeon\"' UCX_NET_DEVICES=eth9")?;
    report.works(&["posix", "tcp"])?;
    let cause = report.json["chosen"]["cause"].as_str().unwrap_or_default();
    ensure!(cause.contains("UCX_TLS names 'a \"pigeon\"'"), "{}", report.output);
    Ok(())
}

fn forbidden_copies(how: &str, cause: &str) -> Result {
    let wrapper = CProgram::new(source_path("tests/health/forbid_copies.c")).build()?;
    let report = Report::of(&format!("ulimit -c 0; '{}' {how}", wrapper.display()))?;
    report.works(&["posix", "tcp"])?;
    report.fails("cma", cause, "seccomp")?;
    report.expect("limits", "seccomp", &[("value", "filter is"), ("remedy", "process_vm_readv")])
}

fn low_limits() -> Result {
    let report = Report::of(
        "mount -t tmpfs -o size=1m shm /dev/shm; ulimit -l 64 -n 100; setpriv --bounding-set -ipc_lock",
    )?;
    report.works(&["posix", "tcp"])?;
    report.expect("limits", "memlock", &[("value", "64 KiB, without"), ("remedy", "IPC_LOCK")])?;
    report.expect("limits", "descriptors", &[("value", "100"), ("remedy", "ulimit -n")])?;
    report.expect("limits", "/dev/shm", &[("value", "of 1 MiB"), ("remedy", "--shm-size")])
}

fn no_proc() -> Result {
    let report = Report::of("mount -t tmpfs none /proc;")?;
    report.works(&["sysv", "tcp"])?;
    report.expect("limits", "seccomp", &[("value", "unknown")])
}

/// A copy of `ucx_info`, with only these plugins.
fn tree_with(name: &str, plugins: &[&str]) -> Result<PathBuf> {
    let (tree, copy) = (Tree::under_test()?, fresh_dir(&format!("doctor/{name}"))?);
    fs::create_dir_all(copy.join("bin"))?;
    fs::create_dir_all(copy.join("lib/ucx"))?;
    fs::write(copy.join("lib/librucx.so.0"), "")?;
    let plugins = plugins.iter().map(|plugin| format!("lib/ucx/libuct_{plugin}.so"));
    for file in plugins.chain(["bin/ucx_info".into()]) {
        let (from, to) = (tree.prefix().join(&file), copy.join(&file));
        fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
    }
    Ok(copy)
}

fn a_missing_plugin() -> Result {
    let tree = tree_with("no_tcp", &["shm", "cma"])?;
    let report = Report::in_tree(&tree, "")?;
    report.works(&["posix", "cma"])?;
    report.fails("tcp", "libuct_tcp.so is missing", "install")?;

    holds(&script(&tree, "ucx_info -p -u t")?.success()?, &["WARN", "libuct_tcp.so is missing"])?;
    holds(&script(&tree, "UCX_TLS=tcp ucx_info -p -u t")?, &["names 'tcp'", "so is missing"])?;
    let quiet = script(&tree, "UCX_TLS=sm ucx_info -p -u t")?.success()?;
    ensure!(!quiet.text.contains("WARN"), "{quiet}");
    Ok(())
}

/// The plugin is a stand-in that needs a version of libibverbs which no host has.
fn a_missing_library() -> Result {
    let tree = tree_with("no_verbs", &["shm", "cma", "tcp"])?;
    let build = "cd $0/lib && cc -shared -xc /dev/null -o verbs.so -Wl,-soname,libibverbs.so.99 &&
        cc -shared -Wl,--no-as-needed verbs.so -o ucx/libuct_ib.so";
    script(&tree, build)?.success()?;
    let fields = [("state", "absent"), ("cause", "libibverbs.so.99"), ("remedy", "libibverbs1")];
    Report::in_tree(&tree, "")?.expect("transports", "ib", &fields)?;

    let quiet = script(&tree, "ucx_info -p -u t")?.success()?;
    ensure!(!quiet.text.contains("WARN"), "{quiet}");
    let reasons = ["names 'rc'", "needs libibverbs.so.99", "package libibverbs1"];
    holds(&script(&tree, "UCX_TLS=rc,sm ucx_info -p -u t")?.success()?, &reasons)?;
    let refused = script(&tree, "UCX_TLS=rc ucx_info -p -u t")?;
    ensure!(refused.code == Some(1), "{refused}");
    holds(&refused, &reasons)
}

fn nothing_works() -> Result {
    let report = Report::in_tree(&tree_with("no_shm", &["cma", "tcp"])?, "ip link set lo down;")?;
    ensure!(report.output.code == Some(1), "{}", report.output);
    report.works(&["self"])?;
    report.expect("transports", "tcp", &[("state", "absent")])?;
    report.fails("cma", "needs another transport", "")
}

fn a_gpu_double() -> Result {
    let [driver, gdr] = [gpu::driver_double()?, gpu::gdrcopy_double()?];
    let [driver, gdr] = [&driver, &gdr].map(|file| file.with_file_name(""));
    let report = Report::of(&format!("LD_LIBRARY_PATH='{}:{}'", driver.display(), gdr.display()))?;
    report.works(&["cuda_copy", "cuda_ipc", "gdr_copy"])
}

fn a_model_of_an_adapter() -> Result {
    let job = Job::script(Tree::under_test()?.prefix(), DOCTOR);
    let report = Report::parse(Double::under(&[Double::Mlx5], job)?.output()?)?;
    report.works(&["rc_verbs", "ud_verbs", "rc_mlx5", "dc_mlx5", "ud_mlx5"])
}

fn a_firewall_that_drops_everything() -> Result {
    peers::program("nft", "nftables")?;
    let rules = "table inet wall { chain in { type filter hook input priority 0; policy drop; }; }";
    let report = Report::of(&format!("nft -f - <<< '{rules}';"))?;
    report.works(&["posix", "cma"])?;
    report.fails("tcp", "", "firewall")
}
