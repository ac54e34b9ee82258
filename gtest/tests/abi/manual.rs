//! What the manual says of the API, against what the library does.

use std::collections::BTreeSet;
use std::fs;

use gtest::{Job, Result, Tree, ensure, source_path, work_dir};

use crate::compare::files_below;
use crate::{headers, tools};

/// A function that works refuses null as a bad parameter. Only one that does not is unsupported.
pub fn lists_the_unsupported_functions() -> Result {
    let tree = Tree::rucx_under_test()?;
    let mut functions = functions_with_a_status(&tree)?;
    // Zero is an API level, and not one that is supported.
    functions.remove("ucp_init_version");

    let caller = work_dir("abi")?.join("refusals");
    let compiler = tools::cc()?.args(tools::STRICT).arg("-I").arg(tree.include_dir());
    compiler.arg(tools::program("refusals.c")).args(["-ldl", "-o"]).arg(&caller).run()?;
    let output = Job::new(caller).args(functions).env("LD_PRELOAD", tree.preload()).run()?;
    let refused: BTreeSet<_> = output.after("unsupported:").collect();

    let manual = fs::read_to_string(source_path("../docs/compatibility.md"))?;
    let section = manual.split("\n## ").find(|text| text.starts_with("Unsupported functions"));
    let listed: BTreeSet<_> = headers::words(section.unwrap_or_default()).filter(is_api).collect();
    ensure!(!listed.is_empty(), "the manual lists no function");
    ensure!(refused == listed, "listed or refused, not both: {:?}", &refused ^ &listed);
    Ok(())
}

fn functions_with_a_status(tree: &Tree) -> Result<BTreeSet<String>> {
    let mut functions = BTreeSet::new();
    for header in files_below(&tree.include_dir())? {
        let text = fs::read_to_string(header)?;
        let names =
            text.lines().filter_map(|line| line.strip_prefix("ucs_status_t ")?.split('(').next());
        functions.extend(names.filter(is_api).map(String::from));
    }
    Ok(functions)
}

fn is_api(name: &&str) -> bool {
    name.starts_with("ucp_") || name.starts_with("uct_")
}
