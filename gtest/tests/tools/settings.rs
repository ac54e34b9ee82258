//! Settings as the installed tree finds and obeys them, seen through `ucx_info`.

use gtest::{Result, Stop, Tree, Trial, ensure, peers, test};
use serde_json::Value;

use crate::{Case, cases, holds, ours, reference, script};

/// Starts a script in an empty folder of its private host, which is also its home.
macro_rules! at_home {
    ($commands:literal) => {
        concat!("set -e; export HOME=/dev/shm/home; mkdir $HOME; cd $HOME\n", $commands)
    };
}

const SUCCESSES: &[Case] = &[
    (
        "origins",
        at_home!(
            r#"printf '\xef\xbb\xbf; site\r\nucx_tls = "self"  # why\r\nUCX_PROTO_ENABLE=n\r\n' >ucx.conf
            UCX_MAX_RNDV_LANES=3 ucx_info -c --explain"#
        ),
        &[
            "\n# found: /dev/shm/home/ucx.conf\n",
            "\nUCX_TLS=self  # from /dev/shm/home/ucx.conf:2\n",
            "\nUCX_MAX_RNDV_RAILS=3  # from the environment\n",
            "\nUCX_RNDV_THRESH=auto  # the default\n",
            "\nUCX_PROTO_ENABLE=n  # from /dev/shm/home/ucx.conf:3; no effect: Protocols are",
        ],
    ),
    (
        "system_wide_and_installed_files",
        at_home!(
            r#"mkdir -p etc/ucx tree/bin tree/etc/ucx; cp "$0/bin/ucx_info" tree/bin
            printf 'UCX_NUM_EPS=1\nUCX_MAX_RNDV_RAILS=1\nUCX_FAILOVER=y' >etc/ucx/ucx.conf
            printf 'UCX_NUM_EPS=2\nUCX_MAX_RNDV_RAILS=2' >tree/etc/ucx/ucx.conf
            echo UCX_NUM_EPS=3 >ucx.conf
            mount --bind etc /etc; cd /; tree=$HOME/tree; $tree/bin/ucx_info -c"#
        ),
        &["\nUCX_FAILOVER=y\n", "\nUCX_MAX_RNDV_RAILS=2\n", "\nUCX_NUM_EPS=3\n"],
    ),
    (
        "a_wrong_line_costs_only_itself",
        at_home!(r#"printf 'UCX_TLS tcp\nUCX_TLS=self\nUCX_TSL=1' >ucx.conf; ucx_info -p -u t"#),
        &[
            "WARN  /dev/shm/home/ucx.conf:1: expected NAME=value",
            "UCX_TSL (maybe: UCX_TLS?) in /dev/shm/home/ucx.conf:3",
            "flags -- self/memory\n#\n",
        ],
    ),
    (
        "a_pipe_or_a_huge_file_is_left_out",
        at_home!("mkfifo ucx.conf; mkdir job; cd job; truncate -s 100G ucx.conf; ucx_info -v"),
        &["home/ucx.conf is not a regular file", "job/ucx.conf is over the limit of 1M"],
    ),
    (
        "conditions_take_the_names_of_the_machine",
        at_home!(
            r#"{ echo '[here]'; ucx_info -s | sed -n 's/^# \(CPU [a-z]*\): /\1=/p'; echo UCX_NUM_EPS=7; } >new
            mv new ucx.conf; ucx_info -c"#
        ),
        &["\nUCX_NUM_EPS=7\n"],
    ),
    (
        "the_log_obeys_a_file",
        at_home!(
            r#"printf 'UCX_LOG_LEVEL=info\nUCX_LOG_FILE=log' >ucx.conf
            ucx_info -e -u t >/dev/null; cat log"#
        ),
        &["UCX  INFO "],
    ),
    (
        "a_plugin_obeys_a_file",
        at_home!(
            r#"echo UCX_TCP_PORT_RANGE=7001 >ucx.conf
            ucx_info -e -u t -D net -P intra 2>&1 || UCX_TCP_PORT_RANGE=7001-7002 ucx_info -e -u t -D net -P intra"#
        ),
        &["UCX_TCP_PORT_RANGE", ":tcp/lo"],
    ),
    (
        "thresholds",
        "UCX_ZCOPY_THRESH=1k UCX_RNDV_THRESH=intra:1,inter:1m ucx_info -e -u t -P inter | tr -s ' '",
        &["| 1024..1048575 | eager zero-copy |", "| 1048576..inf | rendezvous |"],
    ),
    (
        "rendezvous_scheme",
        r#"for scheme in am get_zcopy; do
            UCX_RNDV_SCHEME=$scheme UCX_PROTO_INFO=y ucx_info -e -u t -P intra
        done"#,
        &["a rendezvous is am where", "a rendezvous is get_zcopy where"],
    ),
    (
        "ranges_of_devices",
        "UCX_NET_DEVICES='lo,eth[8-9]' ucx_info -p -u t",
        &["names 'eth8', 'eth9', which no chosen transport finds here", "tcp/lo"],
    ),
    (
        "lists_may_name_what_is_lacking",
        r#"export UCX_WARN_INVALID_CONFIG=n UCX_NET_DEVICES=eth9 UCX_TLS=self,tcp,ugni
        echo "[$(ucx_info -p -u t | grep -oE 'WARN| -- .*')]""#,
        &["[ -- self/memory]"],
    ),
    (
        "a_listing_is_a_file",
        at_home!(
            r#"UCX_GDB_COMMAND='gdb #1' UCX_TSL=1 UCX_RC_SL=2 ucx_info -fa --explain >new 2>/dev/null
            mv new ucx.conf; ucx_info -c | sed 's/$/$/'"#
        ),
        &["\nUCX_GDB_COMMAND=\"gdb #1\"$", "\nUCX_RC_SL=2$"],
    ),
];

const FAILURES: &[Case] = &[
    (
        "a_wrong_value_with_its_line",
        at_home!(r#"printf '\nUCX_RNDV_SCHEME=pull' >ucx.conf; ucx_info -p -u t"#),
        &["/dev/shm/home/ucx.conf:2: invalid UCX_RNDV_SCHEME=\"pull\""],
    ),
    (
        "a_plugins_value_with_its_line",
        at_home!("echo UCX_POSIX_USE_PROC_LINK=perhaps >ucx.conf; ucx_info -p -u t"),
        &["/dev/shm/home/ucx.conf:1: invalid UCX_POSIX_USE_PROC_LINK=\"perhaps\""],
    ),
    (
        "a_warning_that_is_a_trigger",
        "ulimit -c 0; UCX_HANDLE_ERRORS=bt UCX_LOG_LEVEL_TRIGGER=warn UCX_TSL=1 ucx_info -pu t; [ $? != 134 ]",
        &["backtrace of thread"],
    ),
];

/// Each place in turn is taken away, and the next one's value shows.
fn places_rank_as_in_ucx() -> Result {
    let commands = at_home!(
        r#"mkdir named job; export UCX_CONFIG_DIR=$HOME/named; cd job
        echo UCX_NUM_EPS=2 >ucx.conf; echo UCX_NUM_EPS=3 >../named/ucx.conf
        printf '[a]\nUCX_NUM_EPS: 4\nCPU vendor=Abacus\nUCX_NUM_EPS=5\n' >../ucx.conf
        show() { ucx_info -c -F UCX_NUM_EPS; }
        UCX_NUM_EPS=1 show; show; rm ucx.conf; show; rm ../named/ucx.conf; show"#
    );
    for tree in [Tree::under_test()?, peers::reference_ucx()?] {
        let output = script(&tree, commands).run()?;
        ensure!(output.after("UCX_NUM_EPS=").eq(["1", "2", "3", "4"]), "{output}");
    }
    Ok(())
}

fn strangers_are_not_obeyed() -> Result {
    if ours("setpriv --ruid 65534 true")?.code != Some(0) {
        return Err(Stop::Skipped("needs a second user, and so root".into()));
    }
    let raised = at_home!(
        r#"echo UCX_NUM_EPS=1 >ucx.conf
        UCX_MAX_RNDV_RAILS=1 setpriv --ruid 65534 "$0/bin/ucx_info" -c"#
    );
    let parts = ["UCX_NUM_EPS=auto\n", "UCX_MAX_RNDV_RAILS=2\n", "cannot trust its environment"];
    holds(&ours(raised)?.success()?, &parts)?;
    let public = at_home!(
        r#"echo UCX_NUM_EPS=1 >ucx.conf; chown 65534 ucx.conf
        ucx_info -c -F UCX_NUM_EPS; chmod 1777 .; ucx_info -c -F UCX_NUM_EPS"#
    );
    holds(&ours(public)?.success()?, &["UCX_NUM_EPS=1\n", "another user's", "UCX_NUM_EPS=auto\n"])
}

/// UCX's own listing serves as the file, so its values must be accepted too.
fn each_setting_of_ucx_is_honoured_or_explained() -> Result {
    let theirs = script(&peers::reference_ucx()?, "ucx_info -c").run()?.text;
    let commands = at_home!(r#"echo "$LISTING" >ucx.conf; ucx_info -ca --json"#);
    let listing =
        reference::listing(script(&Tree::under_test()?, commands).env("LISTING", &theirs))?;
    let all = || reference::sections(&listing).flat_map(|(_, settings)| settings);
    let is_given =
        |setting: &&Value| setting["origin"].as_str().is_some_and(|at| at.starts_with("/dev/shm"));
    let (given, printed) = (all().filter(is_given).count(), theirs.lines().count());
    ensure!(printed >= 738 && given >= printed, "UCX prints {printed} settings, and we {given}");
    let is_settled =
        |setting: &&Value| setting["effect"] == "honoured" || setting["effect"] == "ignored";
    let open = Vec::from_iter(all().filter(|it| !is_settled(it)).map(|it| it["name"].to_string()));
    ensure!(open.is_empty(), "ucs/src/config/no_effect.txt has no reason for {}", open.join(" "));
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let mut trials = cases("settings", SUCCESSES, FAILURES);
    trials.extend([
        test("tools::settings::like_ucx::places", places_rank_as_in_ucx),
        test(
            "tools::settings::like_ucx::every_setting",
            each_setting_of_ucx_is_honoured_or_explained,
        ),
        test("tools::settings::strangers", strangers_are_not_obeyed),
        test("tools::settings::reference_page", reference::page_is_current),
    ]);
    trials
}
