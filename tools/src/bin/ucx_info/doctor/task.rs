//! What a child of the doctor does, and how it answers.

use std::io::Write;

use rucx::Status;
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::report::Problem;
use super::survey::{self, Method, Subject};
use super::{device, messages};

/// Starts the line that holds a child's result. Its other lines are the log.
pub const VERDICT: &str = "verdict: ";

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Of the component with this name.
    Survey(String),
    /// The `carrier` is for the messages that the subject cannot do without.
    Try { subject: Subject, carrier: Option<Subject> },
    /// Messages over whatever the caller's settings choose.
    Default,
}

impl Task {
    pub fn processes(&self) -> usize {
        match self {
            Self::Survey(_) => 1,
            Self::Try { subject, .. } => subject.method.processes(),
            Self::Default => 2,
        }
    }
}

/// `argument` is the task, and the number of this process among those that share it.
pub fn carry_out(argument: &str, out: &mut dyn Write) -> anyhow::Result<()> {
    let (task, number): (Task, usize) = serde_json::from_str(argument)?;
    let channel = Channel::new(task.processes(), number);
    match task {
        Task::Survey(component) => answer(out, survey::survey(&component)),
        Task::Default => answer(out, channel.and_then(|channel| messages::try_default(&channel))),
        Task::Try { subject, carrier } => {
            let trial = |channel: Channel| match subject.method {
                Method::Staging | Method::Transfer => device::try_subject(&subject, &channel),
                _ => messages::try_subject(&subject, carrier.as_ref(), &channel),
            };
            answer(out, channel.and_then(trial))
        }
    }
}

fn answer(out: &mut dyn Write, result: rucx::Result<impl Serialize>) -> anyhow::Result<()> {
    // The other process has ended first, so the cause is its to give.
    if result.as_ref().is_err_and(|error| error.status() == Status::CANCELED) {
        return Ok(());
    }
    Ok(writeln!(out, "{VERDICT}{}", serde_json::to_string(&result.map_err(Problem::from))?)?)
}
