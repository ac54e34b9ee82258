//! UCX's settings: which names are real, and what each of them does here.

use std::iter;

use super::{Declaration, clean, matches_pattern};

/// Names that UCX accepts in place of others.
const ALIASES: [(&str, &str); 6] = [
    ("MAX_RNDV_LANES", "MAX_RNDV_RAILS"),
    ("IB_RCACHE_MAX_REGIONS", "RCACHE_MAX_REGIONS"),
    ("IB_RCACHE_MAX_SIZE", "RCACHE_MAX_SIZE"),
    ("IB_RCACHE_MAX_UNRELEASED", "RCACHE_MAX_UNRELEASED"),
    ("IB_RCACHE_MEM_PRIO", "RCACHE_MEM_PRIO"),
    ("IB_RCACHE_PURGE_ON_FORK", "RCACHE_PURGE_ON_FORK"),
];

/// Each scope of the RDMA transports' settings, and the one that it inherits from.
const SCOPES: [(&str, &str); 8] = [
    ("RC_VERBS", "RC"),
    ("RC_MLX5", "RC"),
    ("DC_MLX5", "DC"),
    ("UD_VERBS", "UD"),
    ("UD_MLX5", "UD"),
    ("DC", "RC"),
    ("RC", "IB"),
    ("UD", "IB"),
];

/// What giving a setting a value does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    Honoured(&'a Declaration),
    /// It stands in for this wider setting, for the transports in its own name.
    Narrows(&'a Declaration),
    /// With the reason.
    Ignored(&'static str),
    /// It belongs to a plugin that this process lacks.
    Unloaded,
    /// Neither rucx nor UCX has it.
    Unknown,
}

impl<'a> Effect<'a> {
    /// Of the setting `name`, with or without `UCX_`, in a process that reads `declared`.
    pub fn of(name: &str, declared: &'a [Declaration]) -> Self {
        let name = canonical(name);
        let find = |name: &str| declared.iter().find(|declaration| declaration.name == name);
        let is_listed = |(_, patterns): &(_, &str)| {
            patterns.split_whitespace().any(|pattern| matches_pattern(pattern, &name))
        };
        if let Some(declaration) = find(&name) {
            Self::Honoured(declaration)
        } else if !is_of_ucx(&name) {
            Self::Unknown
        } else if let Some((reason, _)) = ignored_settings().find(is_listed) {
            Self::Ignored(reason)
        } else {
            wider_names(&name).find_map(|name| find(&name)).map_or(Self::Unloaded, Self::Narrows)
        }
    }
}

/// The paragraphs of a table, each split at its colon.
fn paragraphs(table: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    table
        .split("\n\n")
        .filter(|text| !text.starts_with('#'))
        .filter_map(|text| text.split_once(':'))
}

/// Each reason for which settings of UCX have no effect, with their shell patterns. Both may span
/// lines.
pub fn ignored_settings() -> impl Iterator<Item = (&'static str, &'static str)> {
    paragraphs(include_str!("no_effect.txt"))
}

/// Each name that UCX accepts, as a prefix and the rest.
fn split_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    paragraphs(include_str!("ucx_names.txt")).flat_map(|(prefixes, names)| {
        let prefixes = prefixes.split_whitespace().map(|prefix| prefix.trim_start_matches('-'));
        prefixes.flat_map(|prefix| names.split_whitespace().map(move |rest| (prefix, rest)))
    })
}

/// The names of UCX's settings, but for those of the transports whose every name is accepted.
pub fn ucx_names() -> impl Iterator<Item = String> {
    split_names().filter(|&(_, rest)| rest != "*").map(|(prefix, rest)| [prefix, rest].concat())
}

fn is_of_ucx(name: &str) -> bool {
    split_names().any(|(prefix, rest)| {
        name.strip_prefix(prefix).is_some_and(|given| rest == "*" || rest == given)
    })
}

/// Whether `name`, with or without `UCX_`, is in `declared` or is one of UCX's settings.
pub fn is_known(name: &str, declared: &[Declaration]) -> bool {
    let name = canonical(name);
    declared.iter().any(|declaration| declaration.name == name) || is_of_ucx(&name)
}

/// In upper case, without `UCX_`, and never an alias.
pub(super) fn canonical(name: &str) -> String {
    let name = clean(name).to_ascii_uppercase();
    let name = name.strip_prefix("UCX_").unwrap_or(&name);
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, real)| real).to_owned()
}

/// The prefixes under which a transport's settings may be given, from `RC_VERBS` out to `IB`.
pub fn scopes_of(transport: &str) -> impl Iterator<Item = &'static str> + use<> {
    let entry = |name: &str| SCOPES.iter().find(|(scope, _)| scope.eq_ignore_ascii_case(name));
    let own = entry(transport).map(|(scope, _)| *scope);
    iter::successors(own, move |scope| entry(scope).map(|(_, wider)| *wider))
}

/// What a setting inherits from: `RC_SL` and then `IB_SL`, for `RC_VERBS_SL`.
pub fn wider_names(name: &str) -> impl Iterator<Item = String> {
    let split = |&(scope, _): &(&'static str, _)| {
        Some((scope, name.strip_prefix(scope).filter(|rest| rest.starts_with('_'))?))
    };
    let (scope, rest) = SCOPES.iter().find_map(split).unwrap_or_default();
    scopes_of(scope).skip(1).map(move |wider| [wider, rest].concat())
}

/// The real name that `name` is most likely a slip for. Ours win a tie.
pub(super) fn nearest(name: &str, declared: &[Declaration]) -> Option<String> {
    const MAX_EDITS: usize = 3;
    let ours = declared.iter().map(|declaration| declaration.name.to_owned());
    ours.chain(ucx_names())
        .filter(|real| real.len().abs_diff(name.len()) <= MAX_EDITS)
        .map(|real| (strsim::osa_distance(name, &real), real))
        .filter(|&(edits, _)| edits <= MAX_EDITS.min(name.len().div_ceil(2)))
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, real)| real)
}
