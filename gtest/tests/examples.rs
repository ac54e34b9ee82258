//! Builds each C program in `examples/`, runs it, and compares what it prints.

use std::path::Path;

use gtest::{CProgram, Job, Result, Stop, Tree, ensure, files_in, source_path, test};

/// An example's name, a shell command in which `$0` is the program, and its lines in any order.
type Example = (&'static str, &'static str, &'static [&'static str]);

const ALONE: &str = r#""$0""#;
const EXAMPLES: [Example; 4] = [
    ("tag", ALONE, &[r#"received 42, then "hello from another process""#]),
    (
        "active_message",
        ALONE,
        &["small: 100 bytes, ending in 's'", "large: 4194304 bytes, ending in 'l'"],
    ),
    (
        "rma",
        ALONE,
        &[
            r#"the visitor found 41 visits and "welcome""#,
            r#"the owner sees 42 visits and "thanks""#,
        ],
    ),
    (
        "client_server",
        r#""$0" listen 127.0.0.1 4000 | { read -r _ && "$0" connect 127.0.0.1 4000 && cat; }"#,
        &["the square of 12 is 144", "the client has left"],
    ),
];

fn run(source: &Path, transports: &str) -> Result {
    let example = EXAMPLES.iter().find(|(name, ..)| source.file_stem() == Some(name.as_ref()));
    let (_, command, expected) =
        example.ok_or_else(|| Stop::Failed("EXAMPLES does not list this program".into()))?;
    let tree = Tree::under_test()?;
    let program = CProgram::new(source).against(&tree)?.build()?;
    let job = Job::new("bash").args(["-o", "pipefail", "-c", command]).arg(program);
    let output = job.libraries(&tree).env("UCX_TLS", transports).run()?;

    let lines: Vec<_> = output.text.lines().collect();
    let is_exact =
        lines.len() == expected.len() && expected.iter().all(|line| lines.contains(line));
    ensure!(is_exact, "expected {expected:#?}\n{output}");
    Ok(())
}

fn main() {
    let sources = files_in(&source_path("../examples"), "c");
    let trials = sources.iter().flat_map(|source| {
        ["all", "tcp"].map(|transports| {
            let name = source.file_stem().unwrap_or_default().to_string_lossy();
            let source = source.clone();
            test(format!("examples::{name}::{transports}"), move || run(&source, transports))
        })
    });
    gtest::run(trials.collect())
}
