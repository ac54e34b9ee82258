//! `configure-profiles/`: what each choice builds.

use std::collections::BTreeMap;
use std::time::Duration;

use gtest::{CProgram, Job, Output, Result, Tree, Trial, ensure, files_in, fresh_dir};
use gtest::{long_test, peers, test, work_dir};

use crate::checkout;

/// Examples, and calls that each of them makes.
const EXAMPLES: [(&str, &[&str]); 3] = [
    ("tag.c", &["ucp_init_version", "ucp_tag_send_nbx", "ucp_tag_recv_nbx"]),
    ("active_message.c", &["ucp_am_send_nbx", "ucp_worker_progress"]),
    ("rma.c", &["ucp_put_nbx", "ucp_get_nbx", "ucp_atomic_op_nbx"]),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        test("profiles::tree_under_test", || has_what_its_profile_says(&Tree::rucx_under_test()?)),
        test("profiles::make_follows_its_variables", make_follows_its_variables),
    ];
    for profile in ["devel", "prof", "opt"] {
        trials.push(long_test(format!("profiles::{profile}"), move || builds(profile)));
    }
    trials
}

/// The names and counts in the output of `ucx_read_profile` for totals.
pub fn calls_in(report: &Output) -> impl Iterator<Item = (&str, u64)> {
    report.text.lines().filter_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        [name, _, _, count, _] => Some((name, count.parse().ok()?)),
        _ => None,
    })
}

/// `make`, deaf to the one that runs the tests.
fn make() -> Result<Job> {
    let unset = ["-u", "MAKEFLAGS", "-u", "CARGO_PROFILE", "-u", "RUSTFLAGS"];
    Ok(Job::new("env").args(unset).arg(peers::program("make", "make")?).current_dir(checkout()))
}

fn make_follows_its_variables() -> Result {
    for (variable, succeeds, expected) in [
        ("PROFILE=devel", true, "RUCX_BUILD_PROFILE=devel build --profile devel "),
        ("PROFILE=prof", true, " --features rucx-capi/prof"),
        ("PROFILE=opt", true, "RUSTFLAGS=-C target-cpu=native "),
        ("PROFILE=fast", false, "choose from: devel opt prof release"),
        ("WITHOUT=ib", true, "plugin ib is left out"),
        ("WITHOUT=tcp", false, "choose from: cuda "),
    ] {
        // In place of Cargo, this prints what Cargo would get.
        let cargo = r#"CARGO=sh -c 'echo RUSTFLAGS=$$RUSTFLAGS RUCX_BUILD_PROFILE=$$RUCX_BUILD_PROFILE "$$@"' -"#;
        let output = make()?.args(["--silent", "build", cargo, variable]).output()?;
        let builds_ib = output.text.contains("-p rucx-ib");
        ensure!(
            (output.code == Some(0)) == succeeds
                && output.text.contains(expected)
                && builds_ib == (succeeds && variable != "WITHOUT=ib"),
            "expected {expected:?}\n{output}"
        );
    }
    Ok(())
}

fn builds(profile: &str) -> Result {
    let prefix = fresh_dir(&format!("packages/{profile}"))?;
    let target = format!("CARGO_TARGET_DIR={}", work_dir("packages/profiles")?.display());
    let variables = [format!("PROFILE={profile}"), format!("PREFIX={}", prefix.display()), target];
    make()?.arg("install").args(variables).time_limit(Duration::from_secs(3600)).run()?;
    let tree = Tree::at(&prefix)?;
    ensure!(profile_of(&tree)? == profile, "the tree says that it is {}", profile_of(&tree)?);
    has_what_its_profile_says(&tree)
}

fn profile_of(tree: &Tree) -> Result<String> {
    let version = Job::new(tree.tool("ucx_info")).arg("-v").run()?;
    let named = version.after("# Build profile:").next();
    ensure!(named.is_some(), "no profile is named\n{version}");
    Ok(named.unwrap_or_default().into())
}

fn has_what_its_profile_says(tree: &Tree) -> Result {
    let profile = profile_of(tree)?;
    for (example, calls) in EXAMPLES {
        let folder = fresh_dir("packages/timings")?;
        let program = CProgram::new(checkout().join("examples").join(example));
        let job = Job::new(program.against(tree)?.build()?).libraries(tree).current_dir(&folder);
        let output = job.env("UCX_PROFILE_MODE", "accum").env("UCX_LOG_LEVEL", "trace").run()?;
        let logs_calls = output.text.contains(&format!("calling {}", calls[0]));
        ensure!(logs_calls == (profile == "devel"), "in a `{profile}` build\n{output}");

        let files = files_in(&folder, "prof");
        if ["release", "opt"].contains(&&*profile) {
            ensure!(
                files.is_empty() && output.text.contains("PROFILE=prof"),
                "{files:?}\n{output}"
            );
            continue;
        }
        let report = Job::new(tree.tool("ucx_read_profile")).args(files).run()?;
        let timed = BTreeMap::from_iter(calls_in(&report));
        ensure!(calls.iter().all(|call| timed.contains_key(call)), "expected {calls:?}\n{report}");
    }
    Ok(())
}
