//! What the doctor finds. The field names are those of the JSON.

use std::fmt::{self, Display};

use rucx::{Error, Status};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
pub struct Report {
    /// Some transport carries messages between two processes.
    pub can_communicate: bool,
    pub transports: Vec<Finding>,
    pub limits: Vec<Limit>,
    pub chosen: Chosen,
}

#[derive(Serialize, Deserialize)]
pub struct Finding {
    /// A transport; or a component or plugin, if it has got no further.
    pub name: String,
    pub device: Option<String>,
    pub state: State,
    /// How many processes the trial takes.
    pub processes: Option<usize>,
    pub cause: Option<String>,
    pub remedy: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Works,
    Fails,
    /// This host lacks its hardware or its library.
    Absent,
}

#[derive(Serialize)]
pub struct Limit {
    pub name: &'static str,
    pub value: String,
    /// What it could harm, if anything, and how to lift it.
    pub remedy: Option<&'static str>,
}

/// What two processes with the caller's settings use, or why they cannot talk.
#[derive(Serialize)]
pub struct Chosen {
    transports: Vec<String>,
    cause: Option<String>,
    remedy: Option<String>,
}

/// An [`Error`] on its way between processes.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    pub cause: String,
    pub remedy: Option<String>,
    is_absence: bool,
}

impl Problem {
    pub fn new(cause: impl Into<String>, remedy: &str) -> Self {
        Self { cause: cause.into(), remedy: Some(remedy.to_owned()), is_absence: false }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self {
            cause: error.cause().to_owned(),
            remedy: error.remedy().map(String::from),
            is_absence: error.status() == Status::NO_DEVICE,
        }
    }
}

impl From<Result<Vec<String>, Problem>> for Chosen {
    fn from(result: Result<Vec<String>, Problem>) -> Self {
        match result {
            Ok(transports) => Self { transports, cause: None, remedy: None },
            Err(Problem { cause, remedy, .. }) => {
                Self { transports: Vec::new(), cause: Some(cause), remedy }
            }
        }
    }
}

impl Finding {
    pub fn new(name: &str, result: Result<(), Problem>) -> Self {
        let state = if result.is_ok() { State::Works } else { State::Fails };
        let (cause, remedy) = result.err().map(|problem| (problem.cause, problem.remedy)).unzip();
        let (device, processes, warnings) = Default::default();
        Self {
            name: name.into(),
            device,
            state,
            processes,
            cause,
            remedy: remedy.flatten(),
            warnings,
        }
    }

    /// For a plugin or a component that offers no device.
    pub fn lacking(name: &str, problem: Problem) -> Self {
        let state = if problem.is_absence { State::Absent } else { State::Fails };
        Self { state, ..Self::new(name, Err(problem)) }
    }

    fn title(&self) -> String {
        self.device.as_ref().map_or(self.name.clone(), |device| format!("{}/{device}", self.name))
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.transports.iter().map(|one| one.title().len()).fold(16, usize::max);
        let mut row = |title: &str, text: &dyn Display| writeln!(f, "  {title:width$}  {text}");
        for finding in &self.transports {
            let verdict = match (finding.state, finding.cause.as_deref().unwrap_or_default()) {
                (State::Works, _) if finding.processes == Some(1) => {
                    "works, within a process".into()
                }
                (State::Works, _) => "works".into(),
                (State::Fails, cause) => format!("FAILS: {cause}"),
                (State::Absent, cause) => format!("absent: {cause}"),
            };
            row(&finding.title(), &verdict)?;
            finding.remedy.iter().try_for_each(|text| row("", &format_args!("remedy: {text}")))?;
            finding
                .warnings
                .iter()
                .try_for_each(|text| row("", &format_args!("warning: {text}")))?;
        }
        writeln!(f)?;
        for Limit { name, value, remedy } in &self.limits {
            writeln!(f, "  {name:width$}  {value}")?;
            remedy.iter().try_for_each(|text| writeln!(f, "  {:width$}  {text}", ""))?;
        }
        write!(f, "\nWith these settings, two processes on this host {}", self.chosen)
    }
}

impl Display for Chosen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.cause, &self.remedy) {
            (None, _) => writeln!(f, "use {}.", self.transports.join(", ")),
            (Some(cause), None) => writeln!(f, "CANNOT talk: {cause}"),
            (Some(cause), Some(remedy)) => writeln!(f, "CANNOT talk: {cause}\nremedy: {remedy}"),
        }
    }
}
