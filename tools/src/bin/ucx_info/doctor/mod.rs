//! `--doctor`: tries every transport on every device, and says what to do about those that fail.
//!
//! All that touches a device runs in child processes, so that a driver which hangs or crashes
//! costs one line of the report.

mod channel;
mod device;
mod limits;
mod messages;
mod process;
mod report;
mod survey;
mod task;

use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;

use self::process::Runner;
use self::report::{Finding, Problem, Report, State};
use self::survey::{Method, Subject};
use self::task::Task;

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Diagnosis")]
pub struct Options {
    /// Try every transport between two processes, and give the cause and remedy of each failure
    #[arg(long, group = "topic")]
    doctor: bool,
    /// What the doctor has started this process for
    #[arg(long, hide = true, group = "topic")]
    doctor_task: Option<String>,
}

impl Options {
    pub fn is_wanted(&self) -> bool {
        self.doctor
    }

    pub fn run(&self, out: &mut dyn Write, as_json: bool) -> Result<()> {
        if let Some(task) = &self.doctor_task {
            return task::carry_out(task, out);
        }
        if !self.doctor {
            return Ok(());
        }
        let report = examine(&Runner::new());
        match as_json {
            true => writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?,
            false => write!(out, "{report}")?,
        }
        ensure!(report.can_communicate, "no transport carries messages between two processes");
        Ok(())
    }
}

fn examine(runner: &Runner) -> Report {
    let (mut subjects, mut transports, mut unusable) = (Vec::new(), Vec::new(), Vec::new());
    survey_all(runner, &mut subjects, &mut unusable);
    // Those that need another transport's help come after all that could give it.
    subjects.sort_by_key(|subject| subject.method);
    let mut carriers = Vec::new();
    for subject in subjects {
        let finding = try_subject(runner, &subject, &carriers);
        if finding.state == State::Works && subject.method == Method::Messages {
            carriers.push(subject);
        }
        transports.push(finding);
    }
    transports.append(&mut unusable);
    let default = runner.run::<Vec<String>>(&Task::Default);
    Report {
        can_communicate: !carriers.is_empty(),
        transports,
        limits: limits::all(),
        chosen: default.result.into(),
    }
}

/// Finds each transport on each device, and each plugin or component that offers none.
fn survey_all(runner: &Runner, subjects: &mut Vec<Subject>, unusable: &mut Vec<Finding>) {
    let registry = rucx::registry();
    for component in registry.components().iter().filter(|one| !one.transports().is_empty()) {
        let outcome = runner.run::<survey::Found>(&Task::Survey(component.name().to_owned()));
        match outcome.result {
            Ok(found) => {
                subjects.extend(found.subjects);
                unusable.extend(found.unusable);
            }
            Err(problem) => unusable.push(Finding {
                warnings: outcome.warnings,
                ..Finding::lacking(component.name(), problem)
            }),
        }
    }
    unusable.extend(registry.unloaded().iter().map(|unloaded| {
        let name = if unloaded.plugin.is_empty() { "plugins" } else { &unloaded.plugin };
        Finding::lacking(name, unloaded.error.clone().into())
    }));
}

fn try_subject(runner: &Runner, subject: &Subject, carriers: &[Subject]) -> Finding {
    let attempt = |carrier: Option<&Subject>| {
        let task = Task::Try { subject: subject.clone(), carrier: carrier.cloned() };
        let outcome = runner.run::<()>(&task);
        Finding { warnings: outcome.warnings, ..subject.finding(outcome.result) }
    };
    if !matches!(subject.method, Method::Paired | Method::Copy) {
        return attempt(None);
    }
    // One on the same device is what the engine would take.
    match carriers.iter().min_by_key(|carrier| carrier.device != subject.device) {
        Some(carrier) => attempt(Some(carrier)),
        None => subject.finding(Err(Problem::new(
            "it needs another transport to carry messages, and none works",
            "mend one of those",
        ))),
    }
}
