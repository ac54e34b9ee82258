//! The text of settings, and which of several values for one of them counts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{env, fmt};

use super::file::{Assignment, Contents};
use super::known::{self, canonical};
use super::{Declaration, Source, clean, places};
use crate::Result;
use crate::system::{self, PerProcess};

crate::settings! {
    pub(super) struct Settings {
        /// A folder with one more ucx.conf. Only the environment can name it.
        _folder: String = ("CONFIG_DIR", ""),
        /// Whether to warn of a variable that is a setting of neither rucx nor UCX.
        warns: bool = ("WARN_UNUSED_ENV_VARS", "y"),
    }
}

/// Where a value was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    File { path: Arc<Path>, line: usize },
    Environment,
    Program,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Environment => f.write_str("the environment"),
            Self::Program => f.write_str("the program"),
        }
    }
}

/// Of two values the higher rank counts, and of equal ranks the later. Fields weigh in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_for_this_program: bool,
    is_over_files: bool,
    is_own_name: bool,
}

#[derive(Clone, Debug)]
struct Given {
    value: String,
    origin: Origin,
    rank: Rank,
}

/// Settings as text, by name without `UCX_`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    values: BTreeMap<String, Given>,
    /// `PREFIX_UCX_`, if there is a prefix.
    own_prefix: Option<String>,
}

impl Config {
    /// What surrounds the process: its [`ucx.conf` files](super::file_places), and over them its
    /// `UCX_*` variables as they are now. `PREFIX_UCX_NAME` wins over `UCX_NAME`.
    ///
    /// A set-user-ID program takes nothing from the user who has started it.
    pub fn from_env(prefix: Option<&str>) -> Self {
        let variables = env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok().filter(|name| name.contains("UCX_"))?;
            (!system::is_privileged()).then(|| (name, value.to_string_lossy().into_owned()))
        });
        let mut config = Self::from_variables(prefix, variables);
        places::contents().assignments.iter().for_each(|assignment| config.offer(assignment));
        config
    }

    /// These variables alone.
    pub fn from_variables(
        prefix: Option<&str>,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let own_prefix = prefix.filter(|p| !p.is_empty()).map(|prefix| format!("{prefix}_UCX_"));
        let mut config = Self { values: BTreeMap::new(), own_prefix };
        for (variable, value) in variables {
            config.offer(&Assignment { variable, value, origin: Origin::Environment });
        }
        config
    }

    fn offer(&mut self, Assignment { variable, value, origin }: &Assignment) {
        let own = self.own_prefix.as_deref().and_then(|prefix| {
            let (start, name) = variable.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then_some(name)
        });
        let Some(typed) = own.or(variable.strip_prefix("UCX_")) else { return };
        let name = canonical(typed);
        let rank = Rank {
            is_for_this_program: own.is_some(),
            is_over_files: *origin == Origin::Environment,
            is_own_name: name.eq_ignore_ascii_case(typed),
        };
        if self.values.get(&name).is_none_or(|earlier| earlier.rank <= rank) {
            self.values
                .insert(name, Given { value: clean(value).into(), origin: origin.clone(), rank });
        }
    }

    /// Adds a file of up to 1 MiB, over other files and under the environment. A missing file is no
    /// error, and one with a wrong line adds nothing.
    pub fn load_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        let (path, mut contents) = (path.as_ref(), Contents::default());
        if !path.metadata().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory)) {
            contents.add_file(path);
        }
        contents.faults.into_iter().next().map_or(Ok(()), Err)?;
        contents.assignments.iter().for_each(|assignment| self.offer(assignment));
        Ok(())
    }

    /// Sets a value, whatever it was. The name may start with `UCX_`.
    pub fn set(&mut self, name: impl AsRef<str>, value: impl AsRef<str>) {
        let rank = Rank { is_for_this_program: true, is_over_files: true, is_own_name: true };
        let given = Given { value: clean(value.as_ref()).into(), origin: Origin::Program, rank };
        self.values.insert(canonical(name.as_ref()), given);
    }

    /// Names and values, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, given)| (name.as_str(), given.value.as_str()))
    }

    /// Warns, once in a process, about each name that neither rucx nor UCX knows.
    pub fn warn_unknown(&self, declared: &[Declaration]) {
        static WARNED: PerProcess<Mutex<BTreeSet<String>>> = PerProcess::new();
        if Settings::read(self).is_ok_and(|settings| !settings.warns) {
            return;
        }
        let unknown = self.values.iter().filter(|(name, _)| !known::is_known(name, declared));
        for (name, Given { origin, .. }) in unknown {
            if crate::lock(WARNED.get()).insert(name.clone()) {
                let hint = known::nearest(name, declared).map(|n| format!(" (maybe: UCX_{n}?)"));
                log::warn!(
                    "unknown setting UCX_{name}{} in {origin}; UCX_WARN_UNUSED_ENV_VARS=n hides \
                     this warning",
                    hint.unwrap_or_default()
                );
            }
        }
    }
}

impl Source for Config {
    fn get(&self, name: &str) -> Option<String> {
        self.values.get(name).map(|given| given.value.clone())
    }

    fn origin(&self, name: &str) -> Option<&Origin> {
        self.values.get(name).map(|given| &given.origin)
    }
}

/// The value of a variable with any prefix, from the places that [`Config::from_env`] reads.
pub fn variable(name: &str) -> Option<String> {
    let given = env::var_os(name).filter(|_| !system::is_privileged());
    given.map(|value| value.to_string_lossy().into_owned()).or_else(|| {
        let mut in_files = places::contents().assignments.iter();
        Some(in_files.rfind(|one| one.variable.eq_ignore_ascii_case(name))?.value.clone())
    })
}
