//! `ucx_perftest`. No test judges a time.

mod cases;
mod files;
mod kinds;
mod launchers;
mod like_ucx;

use gtest::{Output, Result, Stop, Trial, ensure};
use serde_json::Value;

/// Runs a script that must succeed, in an empty folder that ends with it.
fn succeeding(commands: &str) -> Result<Output> {
    crate::ours(&format!("set -e; cd $TMPDIR\n{commands}"))?.success()
}

/// The results of the JSON document in the output.
fn results(output: &Output) -> Result<Vec<Value>> {
    let start = output.text.find("{\n").unwrap_or_default();
    let mut documents =
        serde_json::Deserializer::from_str(&output.text[start..]).into_iter::<Value>();
    let document = documents.next().and_then(|parsed| parsed.ok()).unwrap_or_default();
    ensure!(document["format_version"] == 1, "no document of format 1\n{output}");
    Ok(document["results"].as_array().cloned().unwrap_or_default())
}

/// Skips the test unless the script's output holds `sign`.
fn require(commands: &str, sign: &str, otherwise: &str) -> Result {
    let is_there = crate::ours(commands)?.text.contains(sign);
    is_there.then_some(()).ok_or_else(|| Stop::Skipped(otherwise.into()))
}

pub fn trials() -> Vec<Trial> {
    let cases = crate::cases("perftest", cases::SUCCESSES, cases::FAILURES);
    let suites = [cases, kinds::trials(), files::trials(), launchers::trials(), like_ucx::trials()];
    suites.into_iter().flatten().collect()
}
