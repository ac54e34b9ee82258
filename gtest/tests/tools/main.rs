//! Runs the installed tools, and compares their layouts with UCX's.

mod info;
mod perftest;
mod read_profile;
mod reference;
mod run;
mod settings;

use gtest::{Job, Output, Result, Tree, Trial, ensure, peers, test};

/// Starts a server, and goes on once it listens. `$server` is its process, and 3 its output.
const SERVE: &str = r#"serve() {
    exec 3< <(exec stdbuf -oL ucx_perftest "$@" 2>&1)
    server=$!
    read -r _ <&3
}"#;

/// A shell script that finds the tools of `tree` by name.
fn script(tree: &Tree, commands: &str) -> Job {
    Job::script(tree.prefix(), &format!("{SERVE}\n{commands}"))
}

fn ours(commands: &str) -> Result<Output> {
    script(&Tree::under_test()?, commands).output()
}

fn holds(output: &Output, parts: &[&str]) -> Result {
    for part in parts {
        ensure!(output.text.contains(part), "expected {part:?}\n{output}");
    }
    Ok(())
}

/// A name, a script, and what its output holds.
type Case = (&'static str, &'static str, &'static [&'static str]);

fn refusal(commands: &str, parts: &[&str]) -> Result {
    let output = ours(commands)?;
    ensure!(matches!(output.code, Some(1 | 2)), "expected a failure\n{output}");
    holds(&output, parts)
}

fn cases(tool: &str, successes: &'static [Case], failures: &'static [Case]) -> Vec<Trial> {
    let successes = successes.iter().map(|(name, commands, parts)| {
        test(format!("tools::{tool}::{name}"), || holds(&ours(commands)?.success()?, parts))
    });
    let failures = failures.iter().map(|(name, commands, parts)| {
        test(format!("tools::{tool}::refuses::{name}"), || refusal(commands, parts))
    });
    successes.chain(failures).collect()
}

/// Runs a script on rucx and on UCX, and gives `shape` of each line of both outputs.
fn shapes(commands: &str, shape: fn(&str) -> Option<String>) -> Result<[Vec<String>; 2]> {
    let of = |tree| -> Result<_> {
        Ok(script(&tree, commands).run()?.text.lines().filter_map(shape).collect())
    };
    Ok([of(Tree::under_test()?)?, of(peers::reference_ucx()?)?])
}

fn main() {
    let suites = [
        info::trials(),
        settings::trials(),
        perftest::trials(),
        read_profile::trials(),
        run::trials(),
    ];
    gtest::run(suites.into_iter().flatten().collect())
}
