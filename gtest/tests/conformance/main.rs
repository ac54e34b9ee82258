//! One set of cases for every transport, named `TRANSPORT/DEVICE::CASE`.
//!
//! The transports are `self` and whatever the installed tree's plugin folder holds. Each case runs
//! in this same program, started again on a private host, and fails by panicking.

mod lifetime;
mod loader;
mod memory;
mod messages;
mod network;
mod node;
mod peer;
mod reentry;
mod rig;
mod tcp;
mod wakeup;

use std::env;
use std::path::PathBuf;

use gtest::{Job, Result, Stop, Tree, Trial, ensure, log, test};

use crate::rig::{Need, Rig};

const SKIPPED: i32 = 77;

/// A name, what the case needs of a transport, and its body.
type Case = (&'static str, &'static [Need], fn(&Rig));

/// Lists functions as cases, each with its needs.
#[macro_export]
macro_rules! cases {
    ($($body:ident: $($need:ident),*;)+) => {
        pub const CASES: &[$crate::Case] =
            &[$((stringify!($body), &[$($crate::rig::Need::$need),*], $body)),+];
    };
}

fn cases_for(resource: &str) -> impl Iterator<Item = &'static Case> + use<> {
    let own = if resource == "tcp/lo" { tcp::CASES } else { &[] };
    [messages::CASES, reentry::CASES, wakeup::CASES, memory::CASES, lifetime::CASES, own]
        .into_iter()
        .flatten()
}

fn plugin_folder() -> Result<PathBuf> {
    let tree = Tree::under_test()?;
    if !tree.is_rucx() {
        return Err(Stop::Skipped("only rucx has these plugins".into()));
    }
    Ok(tree.lib_dir().join("ucx"))
}

fn on_private_host(role: &str) -> Result<Job> {
    Ok(Job::new(env::current_exe()?).arg(role).arg(plugin_folder()?))
}

fn resources() -> Result<Vec<String>> {
    let listed = on_private_host("--resources")?.run()?;
    let resources: Vec<_> = listed.after("resource:").map(String::from).collect();
    ensure!(resources.len() > 1, "no plugin offers a resource\n{listed}");
    Ok(resources)
}

fn trial(resource: &str, case: &'static str) -> Trial {
    let job = on_private_host("--case").map(|job| job.args([resource, case]));
    test(format!("{resource}::{case}"), move || {
        let output = job?.output()?;
        if output.code == Some(SKIPPED) {
            return Err(Stop::Skipped(output.text.lines().last().unwrap_or_default().into()));
        }
        log::ensure_clean(&output.success()?)
    })
}

fn trials() -> Vec<Trial> {
    let mut trials = loader::trials();
    match resources() {
        Ok(resources) => trials.extend(
            resources.iter().flat_map(|one| cases_for(one).map(|(case, ..)| trial(one, case))),
        ),
        Err(stop) => trials.push(test("resources", || Err(stop))),
    }
    trials
}

fn skip(why: &str) -> ! {
    println!("{why}");
    std::process::exit(SKIPPED)
}

fn run_case(folder: &str, resource: &str, name: &str) {
    network::add_devices();
    let rig = Rig::new(folder, resource);
    let (_, needs, body) = cases_for(resource).find(|case| case.0 == name).expect("a known case");
    if let Some(need) = needs.iter().find(|&&need| !rig.offers(need)) {
        skip(&format!("needs {need:?}"));
    }
    body(&rig);
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--resources", folder] => {
            network::add_devices();
            rig::all_resources(folder).for_each(|(_, resource)| println!("resource: {resource}"));
        }
        ["--case", folder, resource, name] => run_case(folder, resource, name),
        ["--peer", folder, resource, role] => peer::play(&Rig::new(folder, resource), role),
        _ => gtest::run(trials()),
    }
}
