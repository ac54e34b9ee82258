//! Runs each Rust example on shared memory and on loopback TCP, and compares what it prints.

use std::process::Command;

fn on_each_route(script: &str, program: &str, expected: &str) {
    for transports in ["sm,tcp", "tcp"] {
        let mut job = Command::new("timeout");
        job.args(["30", "bash", "-o", "pipefail", "-c", script, program]);
        job.envs([("UCX_TLS", transports), ("UCX_NET_DEVICES", "lo"), ("UCX_LOG_LEVEL", "warn")]);
        let output = job.output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{transports}: {output:?}");
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "over {transports}");
    }
}

fn prints(program: &str, expected: &str) {
    on_each_route(r#""$0""#, program, expected);
}

#[test]
fn tag() {
    prints(env!("CARGO_BIN_EXE_tag"), "received 42, then \"hello from another worker\"\n");
}

#[test]
fn active_message() {
    let expected = "small: 100 bytes, ending in 's'\nlarge: 4194304 bytes, ending in 'l'\n";
    prints(env!("CARGO_BIN_EXE_active_message"), expected);
}

#[test]
fn rma() {
    let expected = "the visitor found 41 visits and \"welcome\"\n\
                    the owner sees 42 visits and \"goodbye\"\n";
    prints(env!("CARGO_BIN_EXE_rma"), expected);
}

#[test]
fn with_tokio() {
    prints(env!("CARGO_BIN_EXE_with_tokio"), "news: one\nnews: two\nnews: three\nno more news\n");
}

#[test]
fn client_server() {
    let script = r#""$0" listen 127.0.0.1:0 | { read -r _ _ at && "$0" connect "$at" && cat; }"#;
    let expected = "the square of 12 is 144\nthe client has left\n";
    on_each_route(script, env!("CARGO_BIN_EXE_client_server"), expected);
}
