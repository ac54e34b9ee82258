//! One set of cases for every transport, named `TRANSPORT/DEVICE::CASE`.
//!
//! Each case runs in the test program itself, started again on a private host, and fails by
//! panicking. A program with `harness = false` that links a plugin in needs only this:
//!
//! ```no_run
//! # use gtest::conformance::Suite;
//! static SUITE: Suite = Suite { linked: &[&uct_self::PLUGIN], tree: None, ..Suite::USUAL };
//!
//! SUITE.play_any_role();
//! gtest::run(SUITE.trials());
//! ```

mod device;
mod letter;
mod lifetime;
mod memory;
pub mod messages;
pub mod node;
pub mod peer;
mod reentry;
pub mod rig;
mod transfers;
mod wakeup;

use std::env;
use std::sync::OnceLock;

use uct::abi::Plugin;

use self::rig::{Need, Rig};
use crate::job::{KEEP_NETWORK, SKIPPED};
use crate::{Job, Result, Tree, Trial, ensure, guest_test, test};

/// The suite whose role this process plays.
static PLAYING: OnceLock<&Suite> = OnceLock::new();

/// A name, what the case needs of a transport, and its body.
pub type Case = (&'static str, &'static [Need], fn(&Rig));

/// Lists functions as `CASES`, each with its needs.
#[macro_export]
macro_rules! cases {
    ($($body:ident: $($need:ident),*;)+) => {
        pub const CASES: &[$crate::conformance::Case] =
            &[$((stringify!($body), &[$($crate::conformance::rig::Need::$need),*], $body)),+];
    };
}

/// Which transports a test program checks, and how.
#[derive(Clone, Copy)]
pub struct Suite {
    /// Plugins that are linked into the program.
    pub linked: &'static [&'static Plugin],
    /// The tree whose plugins are loaded too.
    pub tree: Option<fn() -> Result<Tree>>,
    /// Runs first on each private host.
    pub prepare_host: fn(),
    /// Further cases for one `TRANSPORT/DEVICE`.
    pub own_cases: fn(&str) -> &'static [Case],
}

impl Suite {
    /// `self`, and the installed plugins.
    pub const USUAL: Self = Self {
        linked: &[&uct_self::PLUGIN],
        tree: Some(Tree::rucx_under_test),
        prepare_host: || {},
        own_cases: |_| &[],
    };

    /// If the suite started this process, does its work and exits. `main` calls this first.
    pub fn play_any_role(&'static self) {
        PLAYING.get_or_init(|| self);
        let arguments: Vec<_> = env::args().skip(1).collect();
        match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["--resources", folder] => {
                self.prepare();
                rig::all_resources(folder).for_each(|(_, one)| println!("resource: {one}"));
            }
            ["--case", folder, resource, name] => self.run_case(folder, resource, name),
            ["--peer", folder, resource, role] => peer::play(&Rig::new(folder, resource), role),
            _ => return,
        }
        std::process::exit(0)
    }

    /// Every case on every resource, or on those of the device that `RUCX_TEST_DEVICE` names.
    pub fn trials(&self) -> Vec<Trial> {
        match self.resources() {
            Ok(all) => all.iter().flat_map(|one| self.trials_on(one, Ok)).collect(),
            Err(stop) => vec![test("resources", || Err(stop))],
        }
    }

    /// Every case on one `TRANSPORT/DEVICE`. `adapt` may change where and how each runs.
    pub fn trials_on<A>(self, resource: &str, adapt: A) -> Vec<Trial>
    where
        A: Fn(Job) -> Result<Job> + Clone + Send + 'static,
    {
        let trial = |&(case, ..): &Case| {
            test(format!("{resource}::{case}"), self.case(resource, case, adapt.clone()))
        };
        self.cases_for(resource).map(trial).collect()
    }

    /// Every case on a resource of the RDMA guest. `make test` runs the `short` ones.
    pub fn trials_in_guest(self, resource: &str, short: &[&str]) -> Vec<Trial> {
        let trial = |&(case, ..): &Case| {
            let body = self.case(resource, case, |job| Ok(job.in_guest()));
            guest_test(format!("{resource}::{case}"), short.contains(&case), body)
        };
        self.cases_for(resource).map(trial).collect()
    }

    /// Nothing is built for a case until it runs.
    fn case<A>(self, resource: &str, case: &str, adapt: A) -> impl FnOnce() -> Result + use<A>
    where
        A: Fn(Job) -> Result<Job>,
    {
        let arguments = [resource, case].map(String::from);
        move || adapt(self.job("--case")?.args(arguments))?.output()?.verdict()
    }

    fn cases_for(&self, resource: &str) -> impl Iterator<Item = &'static Case> + use<> {
        let traffic = [messages::CASES, reentry::CASES, wakeup::CASES];
        let access = [memory::CASES, transfers::CASES, device::CASES];
        let rest = [lifetime::CASES, (self.own_cases)(resource)];
        traffic.into_iter().chain(access).chain(rest).flatten()
    }

    fn job(&self, role: &str) -> Result<Job> {
        let folder = self.tree.map(|tree| tree()).transpose()?.map(|tree| tree.plugin_dir());
        let job = Job::new(env::current_exe()?).arg(role).arg(folder.unwrap_or_default());
        Ok(if real_device().is_some() { job.on_real_network() } else { job })
    }

    fn resources(&self) -> Result<Vec<String>> {
        let listed = self.job("--resources")?.run()?;
        let mut resources: Vec<_> = listed.after("resource:").map(String::from).collect();
        let least = 1 + usize::from(self.tree.is_some());
        ensure!(resources.len() >= least, "no plugin offers a resource\n{listed}");
        if let Some(device) = real_device() {
            resources.retain(|one| one.split_once('/').is_some_and(|(_, own)| own == device));
            ensure!(!resources.is_empty(), "no transport has the device {device:?}\n{listed}");
        }
        Ok(resources)
    }

    fn prepare(&self) {
        // A network that the suite did not make is not the suite's to change.
        if env::var_os(KEEP_NETWORK).is_none() {
            (self.prepare_host)();
        }
    }

    fn run_case(&self, folder: &str, resource: &str, name: &str) {
        self.prepare();
        let rig = Rig::new(folder, resource);
        let (_, needs, body) = self.cases_for(resource).find(|case| case.0 == name).expect(name);
        if let Some(need) = needs.iter().find(|&&need| !rig.offers(need)) {
            skip(&format!("needs {need:?}"));
        }
        body(&rig);
    }
}

fn playing() -> &'static Suite {
    PLAYING.get().expect("only a role has a rig")
}

/// The device that `RUCX_TEST_DEVICE` names.
pub fn real_device() -> Option<String> {
    let named = env::var("RUCX_TEST_DEVICE").ok()?;
    Some(named.trim().to_owned()).filter(|device| !device.is_empty())
}

/// Ends a case, which is reported as skipped.
pub fn skip(why: &str) -> ! {
    println!("{why}");
    std::process::exit(SKIPPED)
}
