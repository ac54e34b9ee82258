//! Reading the library's log in a job's output.

use std::collections::BTreeMap;

use crate::{Output, Result, ensure};

/// Fails for a warning or an error that no `expect-log: TEXT` line of the output announces.
pub fn ensure_clean(output: &Output) -> Result {
    let expected: Vec<_> = output.after("expect-log:").filter(|text| !text.is_empty()).collect();
    let unexpected: Vec<_> = (output.text.lines())
        .filter(|line| is_complaint(line) && !expected.iter().any(|text| line.contains(text)))
        .collect();
    ensure!(unexpected.is_empty(), "unexpected log lines:\n{}\n\n{output}", unexpected.join("\n"));
    Ok(())
}

/// The payload bytes that rucx says it sent over each `TRANSPORT/DEVICE`, at the `info` level.
pub fn bytes_sent(text: &str) -> BTreeMap<&str, u64> {
    totals(text, ["endpoint", "sent"])
}

/// The bytes that rucx says a device got or put over each `TRANSPORT/DEVICE`, at the `info` level.
pub fn bytes_transferred(text: &str) -> BTreeMap<&str, u64> {
    totals(text, ["link", "transferred"])
}

fn totals<'a>(text: &'a str, subject_and_verb: [&str; 2]) -> BTreeMap<&'a str, u64> {
    let mut totals = BTreeMap::new();
    for line in text.lines() {
        if let [.., subject, "to", _, "over", lane, verb, bytes, "bytes"] =
            line.split_whitespace().collect::<Vec<_>>()[..]
            && [subject, verb] == subject_and_verb
        {
            *totals.entry(lane).or_default() += bytes.parse().unwrap_or(0);
        }
    }
    totals
}

fn is_complaint(line: &str) -> bool {
    let level = line.split_whitespace().skip_while(|&word| word != "UCX").nth(1);
    matches!(level, Some("WARN" | "ERROR" | "FATAL"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_warnings_and_worse_are_complaints() {
        assert!(is_complaint("[1.5] [vm:7 :0]  mpool.c:54  UCX  WARN  object was not returned"));
        assert!(is_complaint("[1.5] [vm:7 :0]  sock.c:9  UCX  ERROR connect failed"));
        assert!(!is_complaint("[1.5] [vm:7 :0]  parser.c:2  UCX  INFO  no ERROR here"));
    }

    #[test]
    fn traffic_adds_up_by_lane() {
        let text = "x UCX INFO endpoint to 1f over tcp/lo sent 5 bytes\n\
                    x UCX INFO endpoint to 2e over posix/memory sent 7 bytes\n\
                    x UCX INFO endpoint to 2e closed\n\
                    x UCX INFO endpoint to 3d over tcp/lo sent 6 bytes";
        assert_eq!(bytes_sent(text), [("posix/memory", 7), ("tcp/lo", 11)].into());
    }
}
