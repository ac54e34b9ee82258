//! Cargo's ways to rucx by a git URL. They build unoptimised, in one folder that is kept.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use gtest::{Job, Result, Trial, ensure, fresh_dir, peers, test, work_dir};

use crate::profiles::calls_in;
use crate::{Outside, TRANSFER, TRANSFERRED, checkout, ensure_sent};

pub fn trials() -> Vec<Trial> {
    // With no network, Cargo installs only from a repository that a build has already fetched.
    let both = || url().and_then(|url| dependency(&url).and_then(|()| install(&url)));
    vec![test("git::dependency_and_cargo_install", both)]
}

/// The URL of a repository of the files as they are now, which need not be in git themselves.
fn url() -> Result<String> {
    // The same files give the same commit, and so need no new build.
    const COMMIT: &str = r#"
        unset "${!GIT_@}"
        export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null GIT_DIR=$0
        export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=,DATE='2000-01-01 00:00Z'}
        git init --quiet --bare
        git --work-tree=. add --all
        git --work-tree=. commit --quiet --message snapshot"#;
    peers::program("git", "git")?;
    let repository = fresh_dir("packages/rucx.git")?.canonicalize()?;
    Job::new("bash").args(["-ec", COMMIT]).arg(&repository).current_dir(checkout()).run()?;
    fresh_dir("packages/cargo/git")?;
    Ok(format!("file://{}", repository.display()))
}

/// Cargo with no network, and a home that has the user's crates but leaves no checkout there.
fn cargo(folder: &Path) -> Result<Job> {
    let users = env::var_os("CARGO_HOME").map(PathBuf::from);
    let users = users.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cargo"));
    let home = work_dir("packages/cargo")?;
    for name in ["registry", "config.toml"] {
        _ = fs::remove_file(home.join(name));
        if users.join(name).exists() {
            std::os::unix::fs::symlink(users.join(name), home.join(name))?;
        }
    }
    Ok(Job::new(env!("CARGO"))
        .env("CARGO_HOME", home)
        .env("CARGO_TARGET_DIR", work_dir("packages/target")?)
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_NET_RETRY", "0")
        .env("CARGO_PROFILE_DEV_DEBUG", "0")
        .env("TMPDIR", folder)
        .current_dir(folder)
        .time_limit(Duration::from_secs(1200)))
}

/// A debug build can time its calls, so this also covers what `prof` and `devel` add to Rust's API.
fn install(url: &str) -> Result {
    let root = Outside::new("install")?;
    let install = cargo(&root.0)?.args(["install", "--locked", "--debug", "--root", "."]);
    install.args(["--offline", "--git", url, "rucx-tools"]).run()?;
    let script = |commands| Job::script(&root.0, commands).current_dir(&root.0);

    let transfer = script(TRANSFER).env("UCX_PROFILE_MODE", "accum").run()?;
    ensure_sent(&transfer, "posix/memory", TRANSFERRED)?;
    let report = script("ucx_read_profile *.prof").run()?;
    let sends = calls_in(&report).filter(|(name, _)| name.ends_with("tag_send"));
    ensure!(sends.map(|(_, count)| count).sum::<u64>() >= 50, "too few sends\n{report}");

    let about = script("ucx_info -d; rucx-run true").output()?;
    let is_right =
        about.text.contains("Transport: tcp") && about.text.contains("no lib/librucx.so.0");
    ensure!(is_right && about.code == Some(125), "{about}");
    Ok(())
}

fn dependency(url: &str) -> Result {
    let folder = Outside::new("crate")?;
    let manifest = format!(
        "[package]\nname = \"outsider\"\nedition = \"2024\"\n\n[dependencies]\nrucx = {{ git = {url:?} }}\n"
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    // With the workspace's versions, Cargo has all that it needs from the registry.
    fs::copy(checkout().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    fs::create_dir(folder.join("src"))?;
    fs::copy(checkout().join("examples/client_server.rs"), folder.join("src/main.rs"))?;
    cargo(&folder.0)?.arg("build").run()?;

    let talk = r#""$0" listen 127.0.0.1:4000 | { read -r _; "$0" connect 127.0.0.1:4000 && cat; }"#;
    let program = work_dir("packages/target")?.join("debug/outsider");
    let output = Job::new("bash").args(["-o", "pipefail", "-c", talk]).arg(program).run()?;
    ensure!(output.text == "the square of 12 is 144\nthe client has left\n", "{output}");
    Ok(())
}
