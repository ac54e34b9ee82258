use std::ffi::CString;
use std::fmt;

use super::{Value, clean};

const MAX_RANGE: u32 = 1024;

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
}

impl Value for AllowList {
    const SYNTAX: &'static str =
        "\"all\", or comma-separated names, in which [0-3] is a range; a leading '^' excludes them";

    fn parse(text: &str) -> Result<Self, String> {
        let text = clean(text);
        let (negated, list) = text.strip_prefix('^').map_or((false, text), |list| (true, list));
        if !negated && list.contains('^') {
            return Err("'^' must come first, and excludes the whole list".into());
        }
        let list = list.replace('^', "");
        let names = list.split(',').map(clean).filter(|name| !name.is_empty());
        let names = names.map(expand).collect::<Result<Vec<_>, _>>()?.concat();
        Ok(match (negated, names.iter().any(|name| name.eq_ignore_ascii_case("all"))) {
            (false, false) => Self::Only(names),
            (false, true) => Self::All,
            (true, false) => Self::Except(names),
            (true, true) => Self::Only(Vec::new()),
        })
    }
}

/// `mlx5_[0-1]:1` stands for `mlx5_0:1` and `mlx5_1:1`.
fn expand(name: &str) -> Result<Vec<String>, String> {
    let Some((before, rest)) = name.split_once('[') else { return Ok(vec![name.to_owned()]) };
    let names = rest.split_once(']').and_then(|(range, after)| {
        let (first, last) = range.split_once('-')?;
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (last.checked_sub(first)? < MAX_RANGE)
            .then(|| (first..=last).map(|number| format!("{before}{number}{after}")).collect())
    });
    names.ok_or_else(|| format!("expected a rising range of up to {MAX_RANGE} numbers: [0-3]"))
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
