//! The text of settings, from the environment and from files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::{Declaration, Size, Source, clean, known};
use crate::system::PerProcess;
use crate::{Error, Result, bail, error};

const MAX_FILE_SIZE: Size = Size(1 << 20);

/// Settings as text, by name without `UCX_`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    values: BTreeMap<String, String>,
    /// `PREFIX_UCX_`, if there is a prefix.
    own_prefix: Option<String>,
}

impl Config {
    /// A snapshot of the `UCX_*` variables. `PREFIX_UCX_NAME` wins over `UCX_NAME`.
    pub fn from_env(prefix: Option<&str>) -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
        });
        Self::from_variables(prefix, variables)
    }

    /// Like `from_env`, for any list of variables.
    pub fn from_variables(
        prefix: Option<&str>,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let own_prefix = prefix.filter(|p| !p.is_empty()).map(|prefix| format!("{prefix}_UCX_"));
        let mut config = Self { values: BTreeMap::new(), own_prefix };
        config.fill(&Vec::from_iter(variables));
        config
    }

    /// Adds the variables that are not set yet. The last one with the most specific prefix wins.
    fn fill(&mut self, variables: &[(String, String)]) {
        for prefix in self.own_prefix.as_deref().into_iter().chain(["UCX_"]) {
            for (variable, value) in variables.iter().rev() {
                if let Some(name) = variable.strip_prefix(prefix) {
                    self.values.entry(canonical(name)).or_insert_with(|| clean(value).to_owned());
                }
            }
        }
    }

    /// Adds the `NAME=value` lines of a file of up to 1 MiB. What is already set wins, and a
    /// missing file is no error. A `[section]` with a condition, such as `CPU model=Grace`, holds
    /// UCX's tuning for some hardware, and is skipped.
    pub fn load_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        let limit = MAX_FILE_SIZE.0 as u64 + 1;
        match File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)) {
            Ok(len) if len > MAX_FILE_SIZE.0 => {
                bail!(EXCEEDS_LIMIT, "{} is over the limit of {MAX_FILE_SIZE}", path.display())
            }
            Ok(_) => {}
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => return Err(Error::os(format!("cannot read {}", path.display()), error)),
        }
        let variables = parse_file(&String::from_utf8_lossy(&bytes)).map_err(|line| {
            error!(INVALID_PARAM, "{}:{line}: expected NAME=value", path.display())
        })?;
        self.fill(&variables);
        Ok(())
    }

    /// Sets a value, whatever it was. The name may start with `UCX_`.
    pub fn set(&mut self, name: impl AsRef<str>, value: impl AsRef<str>) {
        self.values.insert(canonical(name.as_ref()), clean(value.as_ref()).to_owned());
    }

    /// Names and values, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Warns, once in a process, about each name that neither rucx nor UCX knows.
    pub fn warn_unknown(&self, declared: &[Declaration]) {
        static WARNED: PerProcess<Mutex<BTreeSet<String>>> = PerProcess::new();
        if super::read(self, "WARN_UNUSED_ENV_VARS", "y") == Ok(false) {
            return;
        }
        for name in self.values.keys().filter(|name| !known::is_known(name, declared)) {
            if WARNED.get().lock().unwrap_or_else(PoisonError::into_inner).insert(name.clone()) {
                let hint = known::nearest(name, declared).map(|n| format!(" (maybe: UCX_{n}?)"));
                log::warn!(
                    "unknown setting UCX_{name}{}; UCX_WARN_UNUSED_ENV_VARS=n hides this warning",
                    hint.unwrap_or_default()
                );
            }
        }
    }
}

impl Source for Config {
    fn get(&self, name: &str) -> Option<String> {
        self.values.get(name).cloned()
    }
}

/// In upper case, without `UCX_`.
pub(super) fn canonical(name: &str) -> String {
    let name = clean(name).to_ascii_uppercase();
    name.strip_prefix("UCX_").unwrap_or(&name).to_owned()
}

/// The variables in a file, or the number of its first bad line.
fn parse_file(text: &str) -> Result<Vec<(String, String)>, usize> {
    let mut variables = Vec::new();
    let (mut in_section, mut skipping) = (false, false);
    for (line, number) in text.lines().zip(1usize..) {
        let line = clean(without_comment(line));
        if line.starts_with('[') && line.ends_with(']') {
            (in_section, skipping) = (true, false);
        } else if !line.is_empty() {
            let assignment = line.strip_prefix("export ").unwrap_or(line);
            let (name, value) = assignment.split_once('=').ok_or(number)?;
            let name = clean(name).to_ascii_uppercase();
            let is_name = name.chars().all(|char| char.is_ascii_alphanumeric() || char == '_');
            match is_name && !name.is_empty() {
                false if in_section && name.contains(' ') => skipping = true,
                false => return Err(number),
                true if skipping => {}
                true if name.contains("UCX_") => variables.push((name, value.to_owned())),
                true => variables.push((format!("UCX_{name}"), value.to_owned())),
            }
        }
    }
    Ok(variables)
}

/// A comment starts with `#` or `;`, at the start of a line or after a space, outside quotes.
fn without_comment(line: &str) -> &str {
    let (mut open_quote, mut after_space) = (None, true);
    for (at, char) in line.char_indices() {
        match (char, open_quote) {
            ('#' | ';', None) if after_space => return &line[..at],
            ('"' | '\'', None) => open_quote = Some(char),
            _ if open_quote == Some(char) => open_quote = None,
            _ => {}
        }
        after_space = char.is_whitespace() || char == '\u{feff}';
    }
    line
}
