//! The GPU tests on the doubles of the driver and of GDRCopy, as `gpu::CASE::ROUTE`, and the
//! conformance suite on the three GPU transports. `make test-gpu` runs the former on a real GPU.

use std::env;
use std::ffi::OsString;

use gtest::conformance::Suite;
use gtest::{CProgram, Job, Result, Tree, Trial};
use gtest::{ensure, gpu, log, long_test, test};

const RESOURCES: [&str; 3] = ["cuda_copy/cuda", "cuda_ipc/cuda", "gdr_copy/cuda"];
/// A name for tests, and a value for `UCX_TLS`.
const ROUTES: [(&str, &str); 4] = [
    ("ipc", "sm,self,cuda_copy,cuda_ipc"),
    ("staged", "sm,self,cuda_copy"),
    ("tcp", "tcp,cuda_copy"),
    ("gdr", "sm,self,cuda_copy,gdr_copy"),
];
/// The cases that `make test` has time for on the last route.
const WITH_GDR: [&str; 5] = ["tags", "atomics", "freed_and_allocated_at", "device_resets", "gdr_"];

/// A test of a tool, which takes the value for `LD_LIBRARY_PATH`.
type ToolTest = fn(&OsString) -> Result;
const TOOLS: [(&str, ToolTest); 6] = [
    ("perftest::tag_lat", |libraries| perftest(libraries, "tag_lat")),
    ("perftest::tag_bw", |libraries| perftest(libraries, "tag_bw")),
    ("perftest::verified", perftest_verifies),
    ("perftest::without_a_gpu", perftest_without_a_gpu),
    ("benchmark", benchmark),
    ("doctor", the_doctor_names_the_cause),
];

static SUITE: Suite = Suite::USUAL;

/// A value for `LD_LIBRARY_PATH`: the tree under test, and the doubles.
fn libraries() -> Result<OsString> {
    let tree = Tree::rucx_under_test()?;
    let doubles = [gpu::driver_double()?, gpu::gdrcopy_double()?];
    let folders = doubles.iter().filter_map(|double| double.parent());
    Ok(env::join_paths(folders.chain([tree.lib_dir()]))?)
}

/// Both sides of `ucx_perftest`, with each pair of memory types that `-m` can name.
fn perftest(libraries: &OsString, test: &str) -> Result {
    const SCRIPT: &str = r#"
        exec 3< <(exec stdbuf -oL "$0" 2>&1); server=$!; read -r <&3
        "$0" 127.0.0.1 -n 5 -w 1 -f "$@" && cat <&3 && wait $server"#;
    let cases = [
        ("cuda", "8", ["cuda", "cuda"]),
        (" CUDA-managed", "70000", ["cuda-managed", "cuda-managed"]),
        ("host,cuda", "3000000", ["host", "cuda"]),
        ("cuda, host", "3000000", ["cuda", "host"]),
        ("cuda,cuda-managed", "0", ["cuda", "cuda-managed"]),
    ];
    let tool = Tree::under_test()?.tool("ucx_perftest");
    for (memories, size, expected) in cases {
        let job =
            Job::new("bash").args(["-c", SCRIPT]).arg(&tool).env("LD_LIBRARY_PATH", libraries);
        let output = job.args(["-t", test, "-m", memories, "-s", size]).run()?;
        log::ensure_clean(&output)?;
        let shown =
            Vec::from_iter(output.after("memory:").map(|it| it.trim_end_matches(['|', ' '])));
        ensure!(shown == expected, "the server has other memory types\n{output}");
    }
    Ok(())
}

/// Each kind of test that fills or reads a GPU's memory in a way of its own.
fn perftest_verifies(libraries: &OsString) -> Result {
    const SCRIPT: &str = r#"run() { "$0" "$1" -n 2 -w 1 -s 5000 -f --verify -b <(tr ';' '\n' <<<"$2"); }
        run --local "a -t tag_bw -m cuda -D iov,iov -s 9,3000; b -t ucp_am_lat -m cuda -y
            c -t ucp_put_lat -m cuda; d -t ucp_get -m host,cuda-managed; e -t ucp_fadd -s 8 -m host,cuda
            f -t put_lat -x cuda_ipc -D zcopy -m cuda" &&
        run -l "g -t put_bw -x cuda_copy -m host,cuda; h -t get_bw -x cuda_copy -m cuda -D zcopy""#;
    let tool = Tree::under_test()?.tool("ucx_perftest");
    let job = Job::new("bash").args(["-c", SCRIPT]).arg(tool).env("LD_LIBRARY_PATH", libraries);
    log::ensure_clean(&job.run()?)
}

fn perftest_without_a_gpu(libraries: &OsString) -> Result {
    let job = Job::new(Tree::under_test()?.tool("ucx_perftest")).env("LD_LIBRARY_PATH", libraries);
    let job = job.env("CUDA_VISIBLE_DEVICES", "").args(["-l", "-t", "tag_lat", "-m"]);
    for (memories, complaint) in
        [("cuda", "cannot use cuda memory"), ("rocm", "one or two of host")]
    {
        let output = job.clone().arg(memories).output()?;
        ensure!(output.code != Some(0) && output.text.contains(complaint), "{output}");
    }
    Ok(())
}

/// The benchmark checks its payloads. No figure is judged.
fn benchmark(libraries: &OsString) -> Result {
    let program = CProgram::of_folder("bench/c").against(&Tree::under_test()?)?.build()?;
    for (memories, name) in [("cuda", "tag_bw"), ("host,cuda-managed", "tag_lat")] {
        let job = Job::new(&program).args(["--seconds", "0.001", "--memory", memories, name]);
        let output = job.args(["8", "300000"]).env("LD_LIBRARY_PATH", libraries).run()?;
        log::ensure_clean(&output)?;
        ensure!(output.after("value=").count() == 2, "figures are missing\n{output}");
    }
    Ok(())
}

fn the_doctor_names_the_cause(libraries: &OsString) -> Result {
    let doctor = Job::new(Tree::under_test()?.tool("ucx_info")).arg("--doctor");
    for (name, value, cause) in [
        ("CUDA_DOUBLE_FAULT", "stub", "the CUDA toolkit's stub"),
        ("CUDA_DOUBLE_FAULT", "mismatch", "a mismatch between"),
        ("CUDA_VISIBLE_DEVICES", "", "CUDA_VISIBLE_DEVICES"),
        ("GDR_DOUBLE_PINS", "-1", "/dev/gdrdrv"),
    ] {
        let output = doctor.clone().env("LD_LIBRARY_PATH", libraries).env(name, value).output()?;
        let words = Vec::from_iter(output.text.split_whitespace()).join(" ");
        ensure!(words.contains(cause), "nothing is said of {cause}\n{output}");
    }
    Ok(())
}

fn trials() -> Result<Vec<Trial>> {
    let libraries = libraries()?;
    let program = CProgram::of_folder("gpu/tests").with_support().against(&Tree::under_test()?)?;
    let program = Job::new(program.build()?).env("LD_LIBRARY_PATH", &libraries);
    let listed = program.clone().arg("--list").run()?;
    ensure!(!listed.text.is_empty(), "no cases are listed\n{listed}");

    let with_doubles = |job: Job| Ok(job.env("LD_LIBRARY_PATH", self::libraries()?));
    let mut trials =
        Vec::from_iter(RESOURCES.iter().flat_map(|it| SUITE.trials_on(it, with_doubles)));
    for case in listed.text.split_whitespace() {
        for (route, transports) in ROUTES {
            let is_quick = route != "gdr" || WITH_GDR.iter().any(|start| case.starts_with(start));
            let trial = if is_quick { test } else { long_test };
            let job = program.clone().env("UCX_TLS", transports).arg(case);
            trials.push(trial(format!("gpu::{case}::{route}"), move || job.output()?.verdict()));
        }
    }
    for (name, body) in TOOLS {
        let libraries = libraries.clone();
        trials.push(test(format!("gpu::{name}"), move || body(&libraries)));
    }
    Ok(trials)
}

fn main() {
    SUITE.play_any_role();
    gtest::run(trials().unwrap_or_else(|stop| vec![test("gpu::build", || Err(stop))]))
}
