//! The tools, the example server and the registration cache, on the guest's Soft-RoCE devices.

use std::collections::BTreeSet;

use gtest::{CProgram, Job, Output, Result, Tree, Trial, ensure, guest_test, log, peers};

use crate::{MIB, program_path, shared_library};

/// `serve COMMAND...` starts a server, and goes on once it has printed a line. `$server` is its
/// process, and 3 the rest of its output. `limited COMMAND...` may lock only 64 KiB.
const FUNCTIONS: &str = r#"
serve() { exec 3< <(exec stdbuf -oL "$@" 2>&1); server=$!; read -r first <&3; echo "$first"; }
limited() { (ulimit -l 64; exec setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock "$@"); }
"#;

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        guest_test("ucx_info", true, devices_are_listed_as_ucx_does),
        guest_test("unmapping::new_data_arrives", true, || unmapping("hearing")),
        guest_test("unmapping::old_data_arrives_without_invalidation", true, || unmapping("deaf")),
        guest_test("settings", false, settings_reach_the_devices),
        guest_test("memlock::doctor", false, the_doctor_says_what_a_job_says),
    ];
    for scheme in ["get_zcopy", "put_zcopy"] {
        trials.push(guest_test(format!("striping::{scheme}"), false, move || striping(scheme)));
    }
    for transports in ["rc", "ud", "all"] {
        let name = format!("memlock::{transports}");
        trials.push(guest_test(name, transports == "rc", move || little_locked_memory(transports)));
    }
    for transport in ["rc", "ud"] {
        let name = format!("killed_peer::{transport}");
        trials.push(guest_test(name, false, move || a_killed_peer_is_reported(transport)));
    }
    // The server's managers and address, the client's managers and the address that it dials, and
    // the manager that must get through.
    for (name, server, client, through) in [
        ("by_default", ["rdmacm,tcp", "0.0.0.0"], ["rdmacm,tcp", "192.0.2.2"], "rdmacm"),
        ("client_without", ["rdmacm,tcp", "0.0.0.0"], ["tcp", "192.0.2.2"], "tcp"),
        ("server_without", ["tcp", "192.0.2.1"], ["rdmacm,tcp", "192.0.2.1"], "tcp"),
        ("tcp_first", ["rdmacm", "192.0.2.1"], ["tcp,rdmacm", "192.0.2.1"], "rdmacm"),
        ("loopback", ["*", "127.0.0.1"], ["*", "127.0.0.1"], ""),
    ] {
        let run = move || client_and_server(server, client, through);
        trials.push(guest_test(format!("rdmacm::{name}"), name == "by_default", run));
    }
    trials
}

fn script(tree: &Tree, commands: &str) -> Job {
    Job::script(tree.prefix(), &[FUNCTIONS, commands].concat()).in_guest()
}

/// The lines of `ucx_info -d` about RDMA: in full those that name something, and of the rest the label.
fn listing(tree: &Tree) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
    const NAMING: [&str; 6] =
        ["Memory domain", "Component", "Transport", "Device", "Type", "domain"];
    let output = script(tree, "ucx_info -d").run()?;
    let (mut names, mut labels) = (BTreeSet::new(), BTreeSet::new());
    names.extend(output.after("# Connection manager:").map(String::from));
    for domain in output.text.split("#\n# Memory domain: ").filter(|text| text.starts_with("rxe")) {
        let mut transport = "";
        for line in domain.lines().take_while(|line| !line.contains("Connection manager")) {
            let (label, value) = line.split_once(": ").unwrap_or((line, ""));
            let bare = label.trim_start_matches(['#', ' ']);
            transport = if bare == "Transport" { value } else { transport };
            if NAMING.contains(&bare) || bare.starts_with("atomic_") {
                names.insert(format!("{} {transport} {line}", &domain[..4]));
            }
            labels.insert(label.to_owned());
        }
    }
    Ok((names, labels))
}

fn devices_are_listed_as_ucx_does() -> Result {
    let (ours, theirs) = (listing(&Tree::under_test()?)?, listing(&peers::reference_ucx()?)?);
    ensure!(ours.0.iter().any(|line| line.starts_with("rxe1 ud_verbs")), "{:#?}", ours.0);
    ensure!(ours.0 == theirs.0, "rucx has {:#?}\nUCX has {:#?}", ours.0, theirs.0);
    ensure!(ours.1.is_subset(&theirs.1), "UCX has none of {:#?}", &ours.1 - &theirs.1);
    Ok(())
}

fn unmapping(mode: &str) -> Result {
    let tree = Tree::under_test()?;
    let program = CProgram::new(program_path("unmapping_rdma.c"));
    let program = program.sources([program_path("unmapping_ways.c")]).against(&tree)?.build()?;
    let output = Job::new(program)
        .args([shared_library("unmapping_data.c")?, mode.into()])
        .libraries(&tree)
        .in_guest()
        .env("UCX_TLS", "rc")
        .env("UCX_NET_DEVICES", "rxe0:1")
        .env("UCX_RNDV_THRESH", "1k")
        .env("UCX_RNDV_SCHEME", "get_zcopy")
        .run()?;
    ensure!(output.after("way:").any(|way| way == "dlclose"), "not all ways were tried\n{output}");
    log::ensure_clean(&output)
}

fn striping(scheme: &str) -> Result {
    const TOTAL: u64 = 12 * 2 * MIB;
    // One at a time, since the first large message is what has the second device connected.
    let commands = "serve ucx_perftest; ucx_perftest 127.0.0.1 -t tag_bw -s 2097152 -n 11 -w 1 -O 1 && cat <&3";
    let output = script(&Tree::under_test()?, commands)
        .env("UCX_TLS", "rc")
        .env("UCX_RNDV_SCHEME", scheme)
        .env("UCX_LOG_LEVEL", "info")
        .run()?;
    let rails = log::bytes_transferred(&output.text);
    let has_its_share = |lane| rails.get(lane).is_some_and(|&bytes| bytes >= TOTAL / 4);
    ensure!(
        ["rc_verbs/rxe0:1", "rc_verbs/rxe1:1"].map(has_its_share) == [true; 2],
        "{rails:?}\n{output}"
    );
    log::ensure_clean(&output)
}

fn warnings(output: &Output) -> Vec<&str> {
    output.after("UCX  WARN").chain(output.after("UCX  ERROR")).collect()
}

/// The limit is the user's, so the ranks of a host share it.
fn little_locked_memory(transports: &str) -> Result {
    let commands = "limited ucx_perftest -l -t tag_bw -s 1000000 -n 3 -w 1";
    let transports =
        if transports == "all" { "ib,tcp".into() } else { format!("{transports},tcp") };
    let job = script(&Tree::under_test()?, commands).env("UCX_TLS", transports);
    let output = job.env("UCX_LOG_LEVEL", "info").run()?;
    let says_all = |text: &str| {
        ["is 64 KiB", "needs ", "ulimit -l unlimited"].iter().all(|part| text.contains(part))
    };
    ensure!(
        matches!(warnings(&output)[..], [one] if says_all(one)),
        "expected one warning\n{output}"
    );
    let sent: u64 = log::bytes_sent(&output.text).values().sum();
    ensure!(sent >= 4_000_000, "the messages were not sent\n{output}");
    Ok(())
}

fn the_doctor_says_what_a_job_says() -> Result {
    let tree = Tree::under_test()?;
    let job = script(&tree, "limited ucx_perftest -l -t tag_lat -n 3 -w 1").run()?;
    let doctor = script(&tree, "limited ucx_info --doctor").output()?;
    // The need before these words is that of whichever transport is opened first.
    let warning = job.after("of locked memory").next();
    let is_repeated = warning.is_some_and(|text| doctor.text.contains(text));
    ensure!(is_repeated && doctor.text.contains("without CAP_IPC_LOCK"), "{job}\n{doctor}");
    Ok(())
}

/// The survivor has no other connection to the peer, so only the transport can tell it.
fn a_killed_peer_is_reported(transport: &str) -> Result {
    let tree = Tree::under_test()?;
    let program = CProgram::new(program_path("bereaved.c")).against(&tree)?.build()?;
    let output = Job::new(program).libraries(&tree).in_guest().env("UCX_TLS", transport).run()?;
    ensure!(output.after("reported:").count() == 1, "{output}");
    Ok(())
}

fn client_and_server(server: [&str; 2], client: [&str; 2], through: &str) -> Result {
    let tree = Tree::under_test()?;
    let example = CProgram::new(gtest::source_path("../examples/client_server.c"));
    let commands = r#"UCX_SOCKADDR_TLS_PRIORITY=$2 UCX_LOG_LEVEL=warn serve "$1" listen "$3" 4000
        UCX_SOCKADDR_TLS_PRIORITY=$4 "$1" connect "$5" 4000 && cat <&3 && wait $server"#;
    let output = script(&tree, commands)
        .arg(example.against(&tree)?.build()?)
        .args(server.iter().chain(&client))
        .libraries(&tree)
        .env("UCX_TLS", "rc")
        .env("UCX_LOG_LEVEL", "info")
        .run()?;
    let managers = Vec::from_iter(output.after(":4000 through"));
    ensure!(matches!(managers[..], [one] if one.contains(through)), "expected {through}\n{output}");
    let lanes = log::bytes_sent(&output.text);
    ensure!(lanes.keys().any(|lane| lane.starts_with("rc_verbs/")), "{output}");
    log::ensure_clean(&output)
}

/// With all of UCX's own values in a file, and each scope of them, the device must still work.
fn settings_reach_the_devices() -> Result {
    let commands = r#"cd /dev/shm; "$1" -c >all; mv all ucx.conf
        export UCX_TLS=rc UCX_NET_DEVICES=rxe0:1
        for index in 1 200; do UCX_IB_GID_INDEX=$index ucx_info -e -u t -P intra; done
        UCX_RC_VERBS_SEG_SIZE=16k ucx_info -d -t rc_verbs"#;
    let ucx_info = peers::reference_ucx()?.tool("ucx_info");
    let output = script(&Tree::under_test()?, commands).arg(ucx_info).output()?;
    let lanes = Vec::from_iter(output.after("lane[0]:"));
    ensure!(matches!(lanes[..], [only] if only.contains("rc_verbs/rxe0:1")), "{output}");
    ensure!(output.text.contains("no GID at UCX_IB_GID_INDEX=200"), "{output}");
    ensure!(output.after("am_bcopy: <=").next() == Some("16K"), "{output}");
    Ok(())
}
