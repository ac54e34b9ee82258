//! The plugin in `examples/transport`, which is built outside the workspace and added to a tree.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use gtest::conformance::{Suite, real_device};
use gtest::{CProgram, Job, Result, Tree, Trial};
use gtest::{ensure, fresh_dir, log, source_path, target_dir, test, work_dir};

const RESOURCE: &str = "unix/memory";
const PLUGIN: &str = "libuct_unix.so";

/// A copy of the tree under test that has the plugin.
static TREE: LazyLock<Result<Tree>> = LazyLock::new(|| {
    let tree = Tree::rucx_under_test()?.copy_to(&fresh_dir("example/installed")?.join("tree"))?;
    let (source, built) = (source_path("../examples/transport"), work_dir("example/built")?);
    // With the workspace's versions and build folder, most dependencies are built already.
    fs::copy(source_path("../Cargo.lock"), source.join("Cargo.lock"))?;
    let cargo = Job::new(env!("CARGO")).env("CARGO_BUILD_BUILD_DIR", target_dir());
    let cargo = cargo.args(["build", "--offline", "--target-dir"]).arg(&built);
    cargo.current_dir(source).time_limit(Duration::from_secs(900)).run()?;
    fs::copy(built.join("debug").join(PLUGIN), tree.plugin_dir().join(PLUGIN))?;
    Ok(tree)
});

pub fn trials() -> Vec<Trial> {
    if real_device().is_some() {
        return Vec::new();
    }
    let suite = Suite { tree: Some(|| TREE.clone()), ..Suite::USUAL };
    let own = [
        test(format!("{RESOURCE}::carries_the_engines_traffic"), carries_the_engines_traffic),
        test(format!("{RESOURCE}::its_setting_is_listed_and_checked"), its_setting_is_checked),
    ];
    let trials = own.into_iter().chain(suite.trials_on(RESOURCE, Ok));
    trials.map(|trial| trial.with_kind("example")).collect()
}

fn carries_the_engines_traffic() -> Result {
    let tree = TREE.clone()?;
    for (example, least) in [("tag", 30), ("rma", 1), ("active_message", 4 << 20)] {
        let program = CProgram::new(source_path(format!("../examples/{example}.c")));
        let job = Job::new(program.against(&Tree::under_test()?)?.build()?).libraries(&tree);
        let output = job.env("UCX_TLS", "unix").env("UCX_LOG_LEVEL", "info").run()?;
        let sent = log::bytes_sent(&output.text).get(RESOURCE).copied();
        ensure!(sent >= Some(least), "expected {least} bytes or more over {RESOURCE}\n{output}");
        log::ensure_clean(&output)?;
    }
    Ok(())
}

fn its_setting_is_checked() -> Result {
    let tree = TREE.clone()?;
    let listed = Job::script(tree.prefix(), "ucx_info -c").run()?;
    ensure!(listed.after("UCX_UNIX_SNDBUF=").count() == 1, "{listed}");
    let refused = Job::script(tree.prefix(), "UCX_UNIX_SNDBUF=1k ucx_info -p -u t").output()?;
    ensure!(refused.code == Some(1) && refused.text.contains("between 32k and 1g"), "{refused}");
    Ok(())
}
