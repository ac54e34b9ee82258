//! Two hosts that several networks join, and what goes wrong between them.
//!
//! Each case of each C program here is `connections::PROGRAM::CASE`, and a long test if its name
//! starts with `long_`. `hosts.h` says how to write one.

use std::path::PathBuf;
use std::time::Duration;

use gtest::{CProgram, Job, Result, Tree, Trial};
use gtest::{ensure, long_test, peers, source_path, test};

const PROGRAMS: [&str; 4] = ["paths", "stripes", "failover", "faults"];

/// Runs the server `$0` on another host, and a client that reaches it through network `$1`.
const TWO_NETWORKS: &str = r#"
exec 3< <(exec unshare --net sh -c 'echo; exec sleep 600')
far=$!
read -r _ <&3
there() { nsenter --target $far --net "$@"; }
for n in 1 2; do
    ip link add near$n type veth peer name far$n netns $far
    ip address add 10.0.$n.1/24 dev near$n
    there ip address add 10.0.$n.2/24 dev far$n
    ip link set near$n addrgenmode none
    there ip link set far$n addrgenmode none
    ip link set near$n up
    there ip link set far$n up
done
there "$0" listen 0.0.0.0 4000 | { read -r _ && "$0" connect "10.0.$1.2" 4000 && cat; }
cat /proc/net/dev
"#;

fn traffic_takes_the_network_of_the_connection(network: u8) -> Result {
    let tree = Tree::under_test()?;
    let example = CProgram::new(source_path("../examples/client_server.c"));
    let output = Job::new("bash")
        .args(["-e", "-o", "pipefail", "-c", TWO_NETWORKS])
        .arg(example.against(&tree)?.build()?)
        .arg(network.to_string())
        .libraries(&tree)
        .env("UCX_TLS", "tcp")
        .env("UCX_LOG_LEVEL", "info")
        .run()?;
    let devices = output.after(" over tcp/").filter_map(|rest| rest.split(' ').next());
    let expected = [format!("near{network}"), format!("far{network}")];
    ensure!(devices.eq(&expected), "expected {expected:?}\n{output}");
    let other = format!("near{}:", 3 - network);
    let is_unused = output.after(&other).any(|counters| counters.starts_with("0 "));
    ensure!(is_unused, "the other network carried something\n{output}");
    Ok(())
}

fn build(program: &str, tree: &Tree) -> Result<PathBuf> {
    let source = |name: &str| source_path(format!("tests/connections/{name}.c"));
    CProgram::new(source(program))
        .sources([source("hosts"), source("traffic")])
        .with_support()
        .against(tree)?
        .build()
}

fn run_case(job: &Job) -> Result {
    peers::program("nft", "nftables")?;
    job.output()?.verdict()
}

fn cases_of(program: &str) -> Result<Vec<Trial>> {
    let tree = Tree::under_test()?;
    let job =
        Job::new(build(program, &tree)?).libraries(&tree).time_limit(Duration::from_secs(300));
    let listed = job.clone().arg("--list").run()?;
    let trial = |case: &str| {
        let (job, kind) =
            (job.clone().arg(case), if case.starts_with("long_") { long_test } else { test });
        kind(format!("connections::{program}::{case}"), move || run_case(&job))
    };
    Ok(listed.text.split_whitespace().map(trial).collect())
}

fn main() {
    let mut trials = Vec::from([1, 2].map(|network| {
        let run = move || traffic_takes_the_network_of_the_connection(network);
        test(format!("connections::through_network_{network}"), run)
    }));
    for program in PROGRAMS {
        let unbuilt = |stop| vec![test(format!("connections::{program}::build"), || Err(stop))];
        trials.extend(cases_of(program).unwrap_or_else(unbuilt));
    }
    gtest::run(trials)
}
