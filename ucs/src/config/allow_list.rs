use std::ffi::CString;
use std::fmt;

use super::{Value, clean};

/// How many names one range may stand for.
const MAX_RANGE: u32 = 128;

/// A choice among named things, such as transports or devices. Names are kept as they were typed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum AllowList {
    #[default]
    All,
    Only(Vec<String>),
    Except(Vec<String>),
}

impl AllowList {
    pub fn names(&self) -> &[String] {
        match self {
            Self::All => &[],
            Self::Only(names) | Self::Except(names) => names,
        }
    }

    pub fn is_negated(&self) -> bool {
        matches!(self, Self::Except(_))
    }

    /// Whether a candidate is allowed. `denotes` says whether a listed name stands for it, and is
    /// asked about each name as typed and in lower case.
    pub fn allows(&self, mut denotes: impl FnMut(&str) -> bool) -> bool {
        let mut names = self.names().iter();
        let listed = names.any(|name| denotes(name) || denotes(&name.to_ascii_lowercase()));
        listed == matches!(self, Self::Only(_))
    }

    pub const SYNTAX_WITHOUT_RANGES: &str =
        "\"all\", or comma-separated names; a leading '^' excludes them";

    /// For a list of shell patterns, in which brackets mean something else.
    pub fn parse_without_ranges(text: &str) -> Result<Self, String> {
        let text = clean(text);
        let (negated, list) = text.strip_prefix('^').map_or((false, text), |list| (true, list));
        if !negated && list.contains('^') {
            return Err("'^' must come first, and excludes the whole list".into());
        }
        let list = list.replace('^', "");
        let names = list.split(',').map(clean).filter(|name| !name.is_empty());
        let names = Vec::from_iter(names.map(String::from));
        Ok(match (negated, names.iter().any(|name| name.eq_ignore_ascii_case("all"))) {
            (false, false) => Self::Only(names),
            (false, true) => Self::All,
            (true, false) => Self::Except(names),
            (true, true) => Self::Only(Vec::new()),
        })
    }
}

impl Value for AllowList {
    const SYNTAX: &'static str =
        "\"all\", or comma-separated names, in which [0-3] is a range; a leading '^' excludes them";

    fn parse(text: &str) -> Result<Self, String> {
        let mut list = Self::parse_without_ranges(text)?;
        if let Self::Only(names) | Self::Except(names) = &mut list {
            *names = names.iter().map(|name| expand(name)).collect::<Result<Vec<_>, _>>()?.concat();
        }
        Ok(list)
    }
}

/// The names that `mlx5_[0-2]:1` stands for. A name with no such range stands for itself.
fn expand(name: &str) -> Result<Vec<String>, String> {
    let parts = || {
        let (before, rest) = name.split_once('[')?;
        let (range, after) = rest.split_once(']').filter(|(_, after)| !after.contains('['))?;
        let (first, last) = range.split_once('-')?;
        let (first, last) = (first.parse::<u32>().ok()?, last.parse().ok()?);
        (first <= last).then_some((before, first, last, after))
    };
    let Some((before, first, last, after)) = parts() else { return Ok(vec![name.into()]) };
    if last - first >= MAX_RANGE {
        return Err(format!("a range stands for at most {MAX_RANGE} names"));
    }
    Ok((first..=last).map(|number| format!("{before}{number}{after}")).collect())
}

/// Whether `text` is one of those that a shell pattern stands for.
#[allow(unsafe_code)]
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let (Ok(pattern), Ok(text)) = (CString::new(pattern), CString::new(text)) else { return false };
    // SAFETY: both are C strings.
    unsafe { libc::fnmatch(pattern.as_ptr(), text.as_ptr(), 0) == 0 }
}

impl fmt::Display for AllowList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Only(names) => f.write_str(&names.join(",")),
            Self::Except(names) => write!(f, "^{}", names.join(",")),
        }
    }
}
