//! `ucx_info`.

use std::collections::BTreeSet;
use std::fs;

use gtest::{Job, Result, Tree, Trial, ensure, test, work_dir};

use crate::{Case, cases, holds, ours, shapes};

const SUCCESSES: &[Case] = &[
    ("version", "ucx_info -v", &["# Implementation: rucx 0.", "/lib/libucs.so.0"]),
    ("build", "ucx_info -b", &["#define PACKAGE_NAME              \"rucx\"", ":posix:"]),
    ("help", "ucx_info -h", &["Usage: ucx_info"]),
    ("devices", "ucx_info -d", &["Transport: posix", "Transport: tcp\n#         Device: lo"]),
    (
        "one_transport",
        "echo \"[$(ucx_info -d -t SYSV | grep Transport)]\"",
        &["[#      Transport: sysv]"],
    ),
    ("settings", "UCX_TLS=tcp ucx_info -c -C", &["\nUCX_TLS=tcp\n", "\n# UCX_RNDV_THRESH=auto\n"]),
    ("filter", "echo \"[$(ucx_info -c -F rndv_t)]\"", &["[UCX_RNDV_THRESH=auto]"]),
    (
        "objects",
        "UCX_TLS=posix ucx_info -pwe -u te",
        &["-- posix/memory", "UCP worker", "lane[0]: posix"],
    ),
    ("closed_pipe", "exec 4> >(:); wait $!; echo \"[$(ucx_info -df 2>&1 >&4)$?]\"", &["[0]"]),
];

const FAILURES: &[Case] = &[
    ("no_topic", "ucx_info", &["Usage: ucx_info"]),
    ("wrong_flag", "ucx_info -Z", &["argument '-Z'"]),
    ("no_features", "ucx_info -p || ucx_info -p -u tq", &["-u <LETTERS>", "'q' is none of"]),
    ("listed_transport", "ucx_info -d -t pigeon", &["no transport \"pigeon\"", "posix"]),
    (
        "unknown_transport",
        "UCX_TLS=pigeon ucx_info -p -u t",
        &["'pigeon'", "choose from cma, ", "posix, "],
    ),
    (
        "malformed_setting",
        "UCX_RNDV_THRESH=lots ucx_info -c",
        &["invalid UCX_RNDV_THRESH=\"lots\""],
    ),
];

fn version_is_that_of_the_headers() -> Result {
    let header = Tree::under_test()?.include_dir().join("ucp/api/ucp_version.h");
    let output = ours(&format!("ucx_info -v; cpp -dM '{}'", header.display()))?.success()?;
    let [major, minor] = ["#define UCP_API_MAJOR ", "#define UCP_API_MINOR "]
        .map(|name| output.after(name).next().unwrap_or_default());
    holds(&output, &[&format!("# Library version: {major}.{minor}.")])
}

fn a_broken_plugin_is_named() -> Result {
    let (tree, copy) = (Tree::under_test()?, work_dir("tools")?);
    fs::create_dir_all(copy.join("bin"))?;
    fs::create_dir_all(copy.join("lib/ucx"))?;
    fs::copy(tree.tool("ucx_info"), copy.join("bin/ucx_info"))?;
    fs::write(copy.join("lib/librucx.so.0"), "")?;
    fs::write(copy.join("lib/ucx/libuct_broken.so"), "no library")?;
    let output = Job::new(copy.join("bin/ucx_info")).arg("-d").run()?;
    holds(&output, &["# < failed to load plugin broken: ", "too short", "Transport: self"])
}

/// Each label, with its indent, is one that UCX prints too.
fn labels_are_those_of_ucx() -> Result {
    let label = |line: &str| Some(line.split([':', '=']).next()?.to_owned());
    let commands = "ucx_info -v; ucx_info -d; ucx_info -c -F _TLS; ucx_info -f | grep '^# syntax'";
    let [ours, theirs] = shapes(commands, label)?.map(BTreeSet::from_iter);
    let own = Vec::from_iter(ours.difference(&theirs));
    ensure!(ours.len() > 20 && own == ["# Implementation"], "UCX has none of {own:#?}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let mut trials = cases("info", SUCCESSES, FAILURES);
    trials.extend([
        test("tools::info::api_level", version_is_that_of_the_headers),
        test("tools::info::broken_plugin", a_broken_plugin_is_named),
        test("tools::info::like_ucx::labels", labels_are_those_of_ucx),
    ]);
    trials
}
