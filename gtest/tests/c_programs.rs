//! Runs each case of each program in `gtest/c`, as `PROGRAM::CASE[::TRANSPORT][::VARIANT]`.
//!
//! `PROGRAM --list` prints the names of its cases. `PROGRAM CASE` runs one, and exits with 0 if it
//! passed or with 77 if it cannot run here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gtest::doubles::Double;
use gtest::{CProgram, Job, Result, Stop, Tree, Trial};
use gtest::{ensure, files_in, guest_test, long_test, peers, source_path, test};

const VALGRIND_MARKER: &str = "valgrind-error";

/// A name for tests, a value for `UCX_TLS`, and the doubles that it needs.
type Transport = (&'static str, &'static str, &'static [Double]);
const TRANSPORTS: [Transport; 3] =
    [("posix", "posix,cma,self", &[]), ("sysv", "sysv,self", &[]), ("tcp", "tcp", &[])];
const ON_DOUBLES: [Transport; 5] = [
    ("xpmem", "posix,xpmem,self", &[Double::Xpmem]),
    ("knem", "posix,knem,self", &[Double::Knem]),
    ("rc_mlx5", "rc_mlx5,ud_mlx5", &[Double::Mlx5]),
    ("dc_mlx5", "dc_mlx5", &[Double::Mlx5]),
    ("ud_mlx5", "ud_mlx5", &[Double::Mlx5]),
];
const ON_ALL_DOUBLES: Transport = ("doubles", "all", &[Double::Xpmem, Double::Knem, Double::Mlx5]);
/// The programs that `make test` has time for on doubles.
const QUICK_ON_DOUBLES: [&str; 2] = ["ucp_tag", "ucp_rma"];
const RDMA: &[&str] = &["rc", "dc", "ud"];
/// Parts of the names of cases and of transports, and why those cases do not apply to them.
const INAPPLICABLE: &[(&str, &[&str], &str)] = &[
    ("although_the_sender_exits", &["mlx5"], "RDMA transports deliver at exit, but not at _exit"),
    ("every_outstanding_request_fails", RDMA, "an adapter needs no help for gets and puts"),
    ("every_outstanding_request_fails", &["xpmem"], "a mapping needs no help for gets and puts"),
    ("two_paths_share_words_on_heap", &["xpmem"], "the double's atomics race with the owner's"),
    ("hears_of_a_kill_within_a_second", &["ud_mlx5"], "UD waits for UCX_UD_TIMEOUT"),
    ("leaves_in_good_order", &["ud_mlx5"], "UD waits for UCX_UD_TIMEOUT after _exit"),
    ("a_setting_that_only_ucx_needs", RDMA, "it names a GID that the device lacks"),
];

const IN_GUEST: [Transport; 2] = [("rc", "rc_verbs,ud_verbs:aux", &[]), ("ud", "ud_verbs", &[])];
/// What `make test` has time for in the RDMA guest.
const SHORT_IN_GUEST: &[&str] = &[
    "uct_memory::each_advertised_put_and_get_moves_its_bytes",
    "ucp_client_server::a_connection_carries_every_kind_of_traffic",
    "ucp_client_server::a_rejected_client_is_told_so_and_may_try_again",
];

/// A built program, and the libraries that it runs on.
#[derive(Clone)]
struct Program {
    executable: PathBuf,
    tree: Tree,
}

impl Program {
    fn build(source: &Path, headers: Result<Tree>) -> Result<Self> {
        let executable = CProgram::new(source).with_support().against(&headers?)?.build()?;
        Ok(Self { executable, tree: Tree::under_test()? })
    }

    fn case_names(&self) -> Result<Vec<String>> {
        let listed = Job::new(&self.executable).arg("--list").libraries(&self.tree).run()?;
        let names: Vec<_> = listed.text.split_whitespace().map(String::from).collect();
        ensure!(!names.is_empty(), "no cases are listed\n{listed}");
        Ok(names)
    }
}

#[derive(Clone)]
struct Case {
    program: Program,
    name: String,
    transport: Option<Transport>,
}

impl Case {
    fn run(&self) -> Result {
        self.judge(Job::new(&self.program.executable))
    }

    /// Sockets go through `rdmacm`, and the `uct_` programs keep to the device's transports.
    fn run_in_guest(&self) -> Result {
        let job = Job::new(&self.program.executable)
            .in_guest()
            .env("RUCX_TEST_LIGHT", "1")
            .env("RUCX_TEST_DEVICE", "rxe0:1")
            .env("RUCX_TEST_ADDRESS", "192.0.2.1")
            .env("UCX_NET_DEVICES", "rxe0:1")
            .env("UCX_SOCKADDR_TLS_PRIORITY", "rdmacm");
        self.judge(job)
    }

    fn run_under_valgrind(&self) -> Result {
        let job = Job::new(peers::program("valgrind", "valgrind")?)
            .args(["--quiet", "--error-exitcode=99", "--fair-sched=yes", "--leak-check=full"])
            .args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"])
            .arg(format!("--error-markers={VALGRIND_MARKER}"))
            .arg(format!("--suppressions={}", source_path("valgrind.supp").display()))
            .arg(&self.program.executable)
            .env("RUCX_TEST_LIGHT", "1")
            .time_limit(Duration::from_secs(300));
        self.judge(job)
    }

    fn judge(&self, mut job: Job) -> Result {
        if let Some((transport, setting, doubles)) = self.transport {
            let rules_out = |(case, on, _): &&(&str, &[&str], &str)| {
                self.name.contains(case) && on.iter().any(|part| transport.contains(part))
            };
            if let Some((.., why)) = INAPPLICABLE.iter().find(rules_out) {
                return Err(Stop::Skipped(why.to_string()));
            }
            if !doubles.is_empty() && self.name.contains("a_million") {
                job = job.env("RUCX_TEST_LIGHT", "1");
            }
            job = Double::under(doubles, job.env("UCX_TLS", setting))?;
        }
        let output = job.arg(&self.name).libraries(&self.program.tree).output()?;
        // An error in a forked child does not always reach the exit status.
        ensure!(!output.text.contains(VALGRIND_MARKER), "{output}");
        output.verdict()
    }
}

/// Each case of the program, built with these headers, on each of the transports.
fn cases(
    source: &Path,
    headers: Result<Tree>,
    transports: &[Option<Transport>],
) -> Result<Vec<Case>> {
    let program = Program::build(source, headers)?;
    let names = program.case_names()?;
    let case =
        |name: &str, transport| Case { program: program.clone(), name: name.into(), transport };
    Ok(names.iter().flat_map(|name| transports.iter().map(|&on| case(name, on))).collect())
}

fn trials(source: &Path) -> Vec<Trial> {
    let program = source.file_stem().unwrap_or_default().to_string_lossy();
    let is_ucp = program.starts_with("ucp_");
    let needs_doubles = program.starts_with("doubles_");
    let alone = needs_doubles.then_some(ON_ALL_DOUBLES);
    let transports = if is_ucp { TRANSPORTS.map(Some).to_vec() } else { vec![alone] };
    let title = |case: &Case, variant: &str| match case.transport {
        Some((transport, ..)) => format!("{program}::{}::{transport}{variant}", case.name),
        None => format!("{program}::{}{variant}", case.name),
    };

    let current = match cases(source, Tree::under_test(), &transports) {
        Ok(cases) => cases,
        Err(stop) => return vec![test(format!("{program}::build"), || Err(stop))],
    };
    let plain = |case: Case, variant| test(title(&case, variant), move || case.run());
    let mut trials: Vec<_> = current.iter().map(|case| plain(case.clone(), "")).collect();
    if needs_doubles {
        return trials;
    }
    if is_ucp {
        let trial = if QUICK_ON_DOUBLES.contains(&&*program) { test } else { long_test };
        for (case, on) in current
            .iter()
            .step_by(transports.len())
            .flat_map(|case| ON_DOUBLES.map(|on| (case, on)))
        {
            let case = Case { transport: Some(on), ..case.clone() };
            trials.push(trial(title(&case, ""), move || case.run()));
        }
        match cases(source, peers::system_ucx(), &transports[..1]) {
            Ok(old) => trials.extend(old.into_iter().map(|case| plain(case, "::old_abi"))),
            Err(stop) => trials.push(test(format!("{program}::build::old_abi"), || Err(stop))),
        }
    }
    let rdma = if is_ucp { IN_GUEST.map(Some).to_vec() } else { vec![None] };
    let is_first = |case: &&Case| case.transport == transports[0];
    for case in current.iter().filter(is_first).filter(|_| is_ucp || program.starts_with("uct_")) {
        let short = SHORT_IN_GUEST.contains(&&*format!("{program}::{}", case.name));
        trials.extend(rdma.iter().map(|&transport| {
            let case = Case { transport, ..case.clone() };
            guest_test(title(&case, ""), short, move || case.run_in_guest())
        }));
    }
    // `make test` has time for valgrind on the first case of each program, and `sysv` adds little.
    for (index, case) in current.into_iter().enumerate() {
        let is_sysv = case.transport.is_some_and(|(name, ..)| name == "sysv");
        let trial = if index < transports.len() && !is_sysv { test } else { long_test };
        trials.push(trial(title(&case, "::valgrind"), move || case.run_under_valgrind()));
    }
    trials
}

fn main() {
    let mut sources = files_in(&source_path("c"), "c");
    // Listing a program's cases means building it, so a filter that names one spares the others.
    let filter = libtest_mimic::Arguments::from_args().filter.unwrap_or_default();
    let named = source_path("c")
        .join(filter.trim_start_matches("guest::").split("::").next().unwrap_or_default());
    if sources.contains(&named.with_extension("c")) {
        sources = vec![named.with_extension("c")];
    }
    gtest::run(sources.iter().flat_map(|source| trials(source)).collect())
}
