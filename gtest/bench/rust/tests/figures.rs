//! Runs each test for a moment. The program verifies its payloads; no figure is judged.

use std::process::Command;

#[test]
fn each_test_gives_a_figure_for_each_size() {
    let cases = [("tag_lat", "sm", "posix"), ("tag_rate", "tcp", "tcp"), ("tag_bw", "sm", "posix")];
    for (test, transports, carrier) in cases {
        for touch in [None, Some("--touch")] {
            let mut job = Command::new("timeout");
            job.args(["60", env!("CARGO_BIN_EXE_bench-rust"), "--seconds", "0.001"]).args(touch);
            job.args([test, "0", "8", "70001"]);
            let output =
                job.env("UCX_TLS", transports).env("UCX_NET_DEVICES", "lo").output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            let figures = text.matches(&format!("\ttransport={carrier}/")).count();
            assert!(output.status.success() && figures == 3, "{test}: {output:?}");
        }
    }
}
