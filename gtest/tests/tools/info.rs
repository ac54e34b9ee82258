//! `ucx_info`.

use std::collections::BTreeSet;
use std::fs;

use gtest::{Job, Result, Tree, Trial, ensure, long_test, test, work_dir};
use serde_json::{Value, json};

use crate::{Case, cases, holds, ours, shapes};

const SUCCESSES: &[Case] = &[
    ("version", "ucx_info -v", &["# Implementation: rucx 0.", "/lib/libucs.so.0"]),
    ("profile", "ucx_info -v; ucx_info -v --json", &["# Build profile: ", "\"profile\": \""]),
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
        &["-- posix/memory", "UCP worker", "0:posix/memory.0 md[0] "],
    ),
    ("same_worker", "ucx_info -e -u t | grep -F lane[0]", &[":self/memory"]),
    ("peer_on_this_host", "ucx_info -e -u t -P intra | grep -F lane[0]", &[":posix/memory"]),
    ("peer_elsewhere", "ucx_info -e -u t -P Inter | grep -F lane[0]", &[":tcp/lo"]),
    ("client", "ucx_info -e -u t -P intra -A 127.0.0.1 | grep -F lane[0]", &[":posix/memory"]),
    (
        "kinds_of_devices",
        "for kind in net self; do echo \"[$(ucx_info -p -u t -D $kind | grep -o ' -- .*')]\"; done",
        &["[ -- tcp/lo]", "[ -- self/memory]"],
    ),
    (
        "memory",
        "ucx_info -m 1m,host -u r; UCX_TLS=tcp ucx_info -m 8k -u r",
        &["allocated 1M at", "with posix,", "allocated 8K at", "with mmap,"],
    ),
    ("copy_speeds", "ucx_info -M", &["\n#           4096 bytes: ", "\n#      268435456 bytes: "]),
    ("closed_pipe", "exec 4> >(:); wait $!; echo \"[$(ucx_info -df 2>&1 >&4)$?]\"", &["[0]"]),
];

const FAILURES: &[Case] = &[
    ("no_topic", "ucx_info", &["Usage: ucx_info"]),
    ("wrong_flag", "ucx_info -Z", &["argument '-Z'"]),
    ("no_features", "ucx_info -p || ucx_info -p -u tq", &["-u <LETTERS>", "'q' is none of"]),
    ("memory", "ucx_info -m lots -u r || ucx_info -m 1,tape -u r", &["'lots'", "'tape'"]),
    ("choices", "ucx_info -pu t -D fast || ucx_info -eu t -P far", &["shm, net", "intra, inter"]),
    (
        "address",
        "ucx_info -eu t -6 -A 127.0.0.1 || ucx_info -eu t -A x",
        &["no IPv6", "invalid IP"],
    ),
    ("unreachable", "ucx_info -e -u t -D shm -P inter", &["no transport reaches"]),
    ("two_objects", "ucx_info -v --doctor --json", &["ask for them alone"]),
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

/// One object holds every report, and what a user has typed stays a string in it.
fn every_report_is_in_json() -> Result {
    let commands = r#"UCX_GDB_COMMAND='a "b\ c' UCX_TLS=posix,pigeon:aux UCX_LOG_LEVEL=debug \
        ucx_info -vbydsTc --json 2>/dev/null; echo ---
        UCX_TLS=posix UCX_LOG_LEVEL=debug ucx_info -pweM -m 4k -u t --json 2>/dev/null"#;
    let output = ours(commands)?;
    let (first, second) = output.text.split_once("\n---\n").unwrap_or_default();
    let all = Value::Array(vec![serde_json::from_str(first)?, serde_json::from_str(second)?]);
    for (place, value) in [
        ("/0/format", json!(1)),
        ("/0/version/api_level", json!("1.22.0")),
        ("/0/build/PACKAGE_NAME", json!("rucx")),
        ("/0/devices/domains/0/transports/0/kind", json!("loopback")),
        ("/0/settings/sections/0/settings/0/origin", json!("the environment")),
        ("/1/memcpy/0/bytes", json!(4096)),
        ("/1/memory/allocator", json!("posix")),
        ("/1/context/resources", json!(["posix/memory"])),
        ("/1/endpoint/lanes/0/transport", json!("posix")),
    ] {
        ensure!(all.pointer(place) == Some(&value), "{place} is not {value}\n{output}");
    }
    for place in ["/0/types/UCP/ucp_ep_t", "/0/system/timer_hertz", "/1/worker/address_bytes"] {
        ensure!(all.pointer(place).and_then(Value::as_f64) > Some(0.0), "no {place}\n{output}");
    }
    ensure!(all[0]["topology"].is_array(), "no topology\n{output}");
    holds(&output, &[r#""value": "a \"b\\ c""#])
}

/// Command lines that between them have each flag in the help of UCX's tool, but for `-M`. A filter
/// leaves out prose, and what depends on the machine's devices.
const LIKE_UCX: &[(&str, &str)] = &[
    ("version", "-v"),
    ("build", "-b"),
    ("types", "-y"),
    ("system", "-s"),
    ("topology", "-T | grep -v 'Memory latency is'"),
    ("shared_memory", "-d -t posix | grep -v '< failed'"),
    ("network", "-d -t tcp | grep -v '< failed'"),
    ("settings", "-c"),
    ("defaults", "-c -C -a -F _TLS_PRIORITY"),
    ("decorated", "-f -F TLS | grep -E '^(#$|# syntax|# UC. |UCX_|$)'"),
    ("context", "-p -u artsmxdw -n 100 -N 4 -D shm"),
    ("worker", "-w -u t -D self"),
    ("memory", "-m 1m,host -u r"),
    ("endpoint", "-e -u t -P intra"),
    ("client", "-e -u te -A 127.0.0.1"),
    ("ipv6", "-e -u t -P inter -6"),
    ("help", "-h | grep ^Usage"),
];

/// The labels that only rucx prints.
const OWN: &[&str] = &["Implementation", "Build profile", "transports", "passed over"];
/// Those of UCX that rucx has nothing to say under, on the transports above.
const LACKING: &[&str] =
    &["_align", "am header", "ep address", "put_", "get_", "atomic_", "domain", "Using"];

/// What a script finds a line by: all before its first colon, `=` or number, with the spacing.
fn label(line: &str) -> Option<String> {
    let families = [
        "# +-",
        "# |",
        "#define ",
        "    sizeof(",
        "UCX_",
        "# UCX_",
        "# Git branch '', revision ",
        "# UCP worker",
        "# UCP endpoint",
    ];
    let family = families.into_iter().find(|start| line.starts_with(start));
    let start = line.split(|char: char| ":=".contains(char) || char.is_ascii_digit()).next();
    match line.find(" bytes: ") {
        Some(column) => Some(format!("bytes at column {column}")),
        None if line.ends_with(':') && !line.starts_with('#') => Some("a heading".into()),
        None => family.or(start).map(String::from),
    }
}

fn is_laid_out_as_ucx_does(flags: &str) -> Result {
    let [ours, theirs] = shapes(&format!("ucx_info {flags}"), label)?.map(BTreeSet::from_iter);
    let unexcused = |these: &BTreeSet<String>, those, excuses: &[&str]| {
        let is_excused = |label: &&String| excuses.iter().any(|part| label.contains(part));
        Vec::from_iter(these.difference(those).filter(|label| !is_excused(label)).cloned())
    };
    let (own, lacking) = (unexcused(&ours, &theirs, OWN), unexcused(&theirs, &ours, LACKING));
    ensure!(!ours.is_empty(), "ucx_info {flags} prints nothing");
    ensure!(
        own.is_empty() && lacking.is_empty(),
        "only rucx has {own:#?}\nonly UCX has {lacking:#?}"
    );
    Ok(())
}

fn every_flag_of_ucx_is_compared() -> Result {
    let flag = |line: &str| Some(format!("-{}", line.strip_prefix("  -")?.get(..1)?));
    let [ours, theirs] = shapes("ucx_info -h", flag)?;
    let compared =
        LIKE_UCX.iter().flat_map(|(_, line)| line.split(' ').take_while(|word| *word != "|"));
    let compared = BTreeSet::from_iter(compared.chain(["-M"]));
    let left =
        theirs.iter().filter(|flag| !ours.contains(flag) || !compared.contains(flag.as_str()));
    let left = Vec::from_iter(left);
    ensure!(theirs.len() > 20 && left.is_empty(), "of {theirs:?}, these are left out: {left:?}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let mut trials = cases("info", SUCCESSES, FAILURES);
    trials.extend([
        test("tools::info::api_level", version_is_that_of_the_headers),
        test("tools::info::broken_plugin", a_broken_plugin_is_named),
        test("tools::info::json", every_report_is_in_json),
        test("tools::info::like_ucx::every_flag", every_flag_of_ucx_is_compared),
        // UCX's takes ten seconds.
        long_test("tools::info::like_ucx::copy_speeds", || is_laid_out_as_ucx_does("-M")),
    ]);
    trials.extend(LIKE_UCX.iter().map(|(name, flags)| {
        test(format!("tools::info::like_ucx::{name}"), || is_laid_out_as_ucx_does(flags))
    }));
    trials
}
