//! Which plugins `ucp_init` loads, on a host that has none of their drivers.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use gtest::doubles::Double;
use gtest::{
    CProgram, Job, Result, Stop, Tree, Trial, ensure, fresh_dir, gpu, source_path, test, work_dir,
};

const BASIC: [&str; 3] = ["cma", "shm", "tcp"];
const OPTIONAL: [&str; 6] = ["cuda", "gdr_copy", "ib", "knem", "rdmacm", "xpmem"];

pub fn trials() -> Vec<Trial> {
    vec![
        test("loader::no_plugin_is_loaded_without_its_driver", nothing_without_a_driver),
        test("loader::a_driver_brings_its_plugin_in", a_driver_brings_its_plugin_in),
        test("loader::settings_bring_plugins_in", settings_bring_plugins_in),
        test("loader::an_unreachable_peer_brings_its_plugin_in", an_unreachable_peer),
    ]
}

fn start_up() -> Result<Job> {
    let drivers = ["/sys/class/infiniband", "/dev/infiniband", "/dev/knem"];
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let cache = String::from_utf8_lossy(&cache);
    if drivers.iter().any(|path| Path::new(path).exists())
        || ["libcuda.so", "libgdrapi.so", "libxpmem.so"].iter().any(|name| cache.contains(name))
    {
        return Err(Stop::Skipped("this host has an optional plugin's driver".into()));
    }
    let tree = Tree::rucx_under_test()?;
    let program = CProgram::new(source_path("tests/conformance/postponing.c")).against(&tree)?;
    Ok(Job::new(program.build()?).libraries(&tree))
}

/// Checks that `job` loads just these beside the basic plugins, and says each of `phrases`.
fn expect(job: Job, optional: &[&str], phrases: &[&str]) -> Result {
    let output = job.run()?;
    let loaded = output.after("/ucx/libuct_").filter_map(|file| file.strip_suffix(".so"));
    let expected = BTreeSet::from_iter(BASIC.iter().chain(optional).copied());
    ensure!(BTreeSet::from_iter(loaded) == expected, "expected {expected:?}\n{output}");
    ensure!(phrases.iter().all(|one| output.text.contains(one)), "expected {phrases:?}\n{output}");
    ensure!(!phrases.is_empty() || !output.text.contains("UCX"), "expected silence\n{output}");
    Ok(())
}

fn nothing_without_a_driver() -> Result {
    expect(start_up()?, &[], &[])?;
    expect(start_up()?.env("UCX_TLS", "^ib").env("UCX_RNDV_THRESH", "8k"), &[], &[])
}

fn a_driver_brings_its_plugin_in() -> Result {
    let (job, lib) = (start_up()?, Tree::under_test()?.lib_dir().to_owned());
    let with_folder = |folder: Option<&Path>| -> Result<Job> {
        let folders = env::join_paths([&*lib].into_iter().chain(folder))?;
        // The doubles of the GPU are only to be found, not opened.
        Ok(job.clone().env("LD_LIBRARY_PATH", folders).env("UCX_TLS", "self"))
    };
    expect(with_folder(gpu::driver_double()?.parent())?, &["cuda"], &[])?;
    expect(with_folder(gpu::gdrcopy_double()?.parent())?, &["gdr_copy"], &[])?;
    let own_verbs = work_dir("loader/verbs")?;
    fs::write(own_verbs.join("libibverbs.so.1"), "")?;
    expect(with_folder(Some(&own_verbs))?, &["ib", "rdmacm"], &[])?;
    expect(job.clone().env("SYSFS_PATH", &own_verbs), &["ib", "rdmacm"], &[])?;
    expect(Double::under(&[Double::Knem], job.clone())?, &["knem"], &[])?;
    expect(Double::under(&[Double::Mlx5], job.clone())?, &["ib", "rdmacm"], &[])?;
    expect(Double::under(&[Double::Xpmem], job)?, &["xpmem"], &[])
}

fn settings_bring_plugins_in() -> Result {
    let job = start_up()?;
    let with = |name, value| job.clone().env(name, value);
    expect(with("UCX_TLS", "KNEM,tcp"), &["knem"], &["cannot open /dev/knem"])?;
    expect(with("UCX_TLS", "rc_vrbs"), &OPTIONAL, &["not a transport", "rc_verbs"])?;
    expect(with("UCX_IB_SELF_TEST", "n"), &OPTIONAL, &[])?;
    expect(with("UCX_XPMEM_MAX_ATTACHMENTS", "few"), &OPTIONAL, &["ERROR", "few"])?;
    expect(with("UCX_IB_SELF_TSET", "n"), &OPTIONAL, &["maybe: UCX_IB_SELF_TEST?"])?;
    expect(with("UCX_SOCKADDR_TLS_PRIORITY", "rdmacm"), &OPTIONAL, &[])?;
    expect(with("UCX_LOG_LEVEL", "debug"), &OPTIONAL, &["going on without knem"])
}

fn an_unreachable_peer() -> Result {
    let job = start_up()?.arg(fresh_dir("loader/peer")?.join("address"));
    Double::under(&[Double::Mlx5], job.clone().env("UCX_TLS", "dc"))?.run()?;
    expect(job, &["ib"], &["unreachable", " ib: "])
}
