//! Tells the names of real settings from misspelt ones.

use super::Declaration;
use super::store::canonical;

const UCX_NAMES: &str = include_str!("ucx_names.txt");

/// Each name that UCX accepts, as a prefix and the rest.
fn ucx_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    let groups = UCX_NAMES.split("\n\n").filter(|group| !group.starts_with('#'));
    groups.filter_map(|group| group.split_once(':')).flat_map(|(prefixes, names)| {
        let prefixes = prefixes.split_whitespace().map(|prefix| prefix.trim_start_matches('-'));
        prefixes.flat_map(|prefix| names.split_whitespace().map(move |rest| (prefix, rest)))
    })
}

/// Whether `name`, with or without `UCX_`, is in `declared` or is one of UCX's settings.
pub fn is_known(name: &str, declared: &[Declaration]) -> bool {
    let name = canonical(name);
    declared.iter().any(|declaration| declaration.name == name)
        || ucx_names().any(|(prefix, rest)| {
            name.strip_prefix(prefix).is_some_and(|given| rest == "*" || rest == given)
        })
}

/// The real name that `name` is most likely a slip for. Ours win a tie.
pub(super) fn nearest(name: &str, declared: &[Declaration]) -> Option<String> {
    const MAX_EDITS: usize = 3;
    let ours = declared.iter().map(|declaration| ("", declaration.name));
    ours.chain(ucx_names().filter(|&(_, rest)| rest != "*"))
        .map(|(prefix, rest)| [prefix, rest].concat())
        .filter(|real| real.len().abs_diff(name.len()) <= MAX_EDITS)
        .map(|real| (strsim::osa_distance(name, &real), real))
        .filter(|&(edits, _)| edits <= MAX_EDITS.min(name.len().div_ceil(2)))
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, real)| real)
}
