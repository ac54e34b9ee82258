//! Runs each case of each program in `gtest/c`, as `PROGRAM::CASE[::TRANSPORT][::VARIANT]`.
//!
//! `PROGRAM --list` prints the names of its cases. `PROGRAM CASE` runs one, and exits with 0 if it
//! passed or with 77 if it cannot run here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gtest::{CProgram, Job, Result, Stop, Tree, Trial};
use gtest::{ensure, files_in, log, long_test, peers, source_path, test};

const SKIPPED: i32 = 77;
const VALGRIND_MARKER: &str = "valgrind-error";

/// A name for tests, and a value for `UCX_TLS`.
type Transport = (&'static str, &'static str);
const TRANSPORTS: [Transport; 3] =
    [("posix", "posix,cma,self"), ("sysv", "sysv,self"), ("tcp", "tcp")];

/// A built program, and the libraries that it runs on.
#[derive(Clone)]
struct Program {
    executable: PathBuf,
    tree: Tree,
}

impl Program {
    fn build(source: &Path, headers: Result<Tree>) -> Result<Self> {
        let support = source_path("c/support");
        let executable = CProgram::new(source)
            .sources(files_in(&support, "c"))
            .flags(["-I".into(), support])
            .against(&headers?)?
            .build()?;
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
        if let Some((_, setting)) = self.transport {
            job = job.env("UCX_TLS", setting);
        }
        let output = job.arg(&self.name).libraries(&self.program.tree).output()?;
        if output.code == Some(SKIPPED) {
            return Err(Stop::Skipped(output.text.lines().last().unwrap_or_default().into()));
        }
        // An error in a forked child does not always reach the exit status.
        ensure!(!output.text.contains(VALGRIND_MARKER), "{output}");
        log::ensure_clean(&output.success()?)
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
    let transports = if is_ucp { TRANSPORTS.map(Some).to_vec() } else { vec![None] };
    let title = |case: &Case, variant: &str| match case.transport {
        Some((transport, _)) => format!("{program}::{}::{transport}{variant}", case.name),
        None => format!("{program}::{}{variant}", case.name),
    };

    let current = match cases(source, Tree::under_test(), &transports) {
        Ok(cases) => cases,
        Err(stop) => return vec![test(format!("{program}::build"), || Err(stop))],
    };
    let plain = |case: Case, variant| test(title(&case, variant), move || case.run());
    let mut trials: Vec<_> = current.iter().map(|case| plain(case.clone(), "")).collect();
    if is_ucp {
        match cases(source, peers::system_ucx(), &transports[..1]) {
            Ok(old) => trials.extend(old.into_iter().map(|case| plain(case, "::old_abi"))),
            Err(stop) => trials.push(test(format!("{program}::build::old_abi"), || Err(stop))),
        }
    }
    // `make test` has time for valgrind on the first case of each program.
    for (index, case) in current.into_iter().enumerate() {
        let trial = if index < transports.len() { test } else { long_test };
        trials.push(trial(title(&case, "::valgrind"), move || case.run_under_valgrind()));
    }
    trials
}

fn main() {
    let mut sources = files_in(&source_path("c"), "c");
    // Listing a program's cases means building it, so a filter that names one spares the others.
    let filter = libtest_mimic::Arguments::from_args().filter.unwrap_or_default();
    let named = source_path("c").join(filter.split("::").next().unwrap_or_default());
    if sources.contains(&named.with_extension("c")) {
        sources = vec![named.with_extension("c")];
    }
    gtest::run(sources.iter().flat_map(|source| trials(source)).collect())
}
