//! One set of cases for every transport, named `TRANSPORT/DEVICE::CASE`.
//!
//! Each case runs in the test program itself, started again on a private host, and fails by
//! panicking. A program with `harness = false` that links a plugin in needs only this:
//!
//! ```no_run
//! # use gtest::conformance::Suite;
//! static SUITE: Suite = Suite { linked: &[&uct_self::PLUGIN], installed: false, ..Suite::USUAL };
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
use std::path::PathBuf;
use std::sync::OnceLock;

use uct::abi::Plugin;

use self::rig::{Need, Rig};
use crate::{Job, Result, Stop, Tree, Trial, ensure, guest_test, log, test};

const SKIPPED: i32 = 77;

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
pub struct Suite {
    /// Plugins that are linked into the program.
    pub linked: &'static [&'static Plugin],
    /// Whether to load the plugins of the tree under test too.
    pub installed: bool,
    /// False for a model whose devices exist only inside one process.
    pub reaches_other_processes: bool,
    /// Runs first on each private host.
    pub prepare_host: fn(),
    /// Further cases for one `TRANSPORT/DEVICE`.
    pub own_cases: fn(&str) -> &'static [Case],
}

impl Suite {
    /// `self`, and the installed plugins.
    pub const USUAL: Self = Self {
        linked: &[&uct_self::PLUGIN],
        installed: true,
        reaches_other_processes: true,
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
            Ok(all) => all.iter().flat_map(|one| self.trials_on(one, |job| job)).collect(),
            Err(stop) => vec![test("resources", || Err(stop))],
        }
    }

    /// Every case on one `TRANSPORT/DEVICE`. `adapt` may change where and how each runs.
    pub fn trials_on(&self, resource: &str, adapt: impl Fn(Job) -> Job) -> Vec<Trial> {
        let trial = |&(case, ..): &Case| {
            let job = self.case_job(resource, case).map(&adapt);
            test(format!("{resource}::{case}"), move || judge(&job?))
        };
        self.cases_for(resource).map(trial).collect()
    }

    /// Every case on a resource of the RDMA guest. `make test` runs the `short` ones.
    pub fn trials_in_guest(&self, resource: &str, short: &[&str]) -> Vec<Trial> {
        let trial = |&(case, ..): &Case| {
            let job = self.case_job(resource, case).map(Job::in_guest);
            guest_test(format!("{resource}::{case}"), short.contains(&case), move || judge(&job?))
        };
        self.cases_for(resource).map(trial).collect()
    }

    fn case_job(&self, resource: &str, case: &str) -> Result<Job> {
        Ok(self.job("--case")?.args([resource, case]))
    }

    fn cases_for(&self, resource: &str) -> impl Iterator<Item = &'static Case> + use<> {
        let traffic = [messages::CASES, reentry::CASES, wakeup::CASES];
        let access = [memory::CASES, transfers::CASES, device::CASES];
        let rest = [lifetime::CASES, (self.own_cases)(resource)];
        traffic.into_iter().chain(access).chain(rest).flatten()
    }

    fn job(&self, role: &str) -> Result<Job> {
        let folder = if self.installed { plugin_folder()? } else { PathBuf::new() };
        let job = Job::new(env::current_exe()?).arg(role).arg(folder);
        Ok(if real_device().is_some() { job.on_real_network() } else { job })
    }

    fn resources(&self) -> Result<Vec<String>> {
        let listed = self.job("--resources")?.run()?;
        let mut resources: Vec<_> = listed.after("resource:").map(String::from).collect();
        let least = 1 + usize::from(self.installed);
        ensure!(resources.len() >= least, "no plugin offers a resource\n{listed}");
        if let Some(device) = real_device() {
            resources.retain(|one| one.split_once('/').is_some_and(|(_, own)| own == device));
            ensure!(!resources.is_empty(), "no transport has the device {device:?}\n{listed}");
        }
        Ok(resources)
    }

    fn prepare(&self) {
        // A network that the suite did not make is not the suite's to change.
        if env::var_os(crate::job::KEEP_NETWORK).is_none() {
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

fn judge(job: &Job) -> Result {
    let output = job.output()?;
    if output.code == Some(SKIPPED) {
        return Err(Stop::Skipped(output.text.lines().last().unwrap_or_default().into()));
    }
    log::ensure_clean(&output.success()?)
}

fn playing() -> &'static Suite {
    PLAYING.get().expect("only a role has a rig")
}

/// The device that `RUCX_TEST_DEVICE` names.
pub fn real_device() -> Option<String> {
    let named = env::var("RUCX_TEST_DEVICE").ok()?;
    Some(named.trim().to_owned()).filter(|device| !device.is_empty())
}

/// Where the tree under test has its plugins.
pub fn plugin_folder() -> Result<PathBuf> {
    let tree = Tree::under_test()?;
    if !tree.is_rucx() {
        return Err(Stop::Skipped("only rucx has these plugins".into()));
    }
    Ok(tree.lib_dir().join("ucx"))
}

/// Ends a case, which is reported as skipped.
pub fn skip(why: &str) -> ! {
    println!("{why}");
    std::process::exit(SKIPPED)
}
