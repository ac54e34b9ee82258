//! A client and a server on two hosts that two networks join.

use gtest::{CProgram, Job, Result, Tree, ensure, source_path, test};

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
    ip link set near$n up
    there ip link set far$n up
done
there "$0" listen 0.0.0.0 4000 | { read -r _ && "$0" connect "10.0.$1.2" 4000 && cat; }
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
    Ok(())
}

fn main() {
    let trials = [1, 2].map(|network| {
        let run = move || traffic_takes_the_network_of_the_connection(network);
        test(format!("connections::through_network_{network}"), run)
    });
    gtest::run(trials.into())
}
