//! The names of files that each process has one of.

use std::process;
use std::time::SystemTime;

use crate::system;

/// Fills in the `%` fields of a path, as `UCX_LOG_FILE` describes them.
pub fn expand_path(template: &str) -> String {
    let mut path = String::new();
    let mut chars = template.chars();
    while let Some(char) = chars.next() {
        match (char == '%').then(|| chars.clone().next().and_then(field)).flatten() {
            Some(text) => {
                path += &text;
                chars.next();
            }
            None => path.push(char),
        }
    }
    path
}

fn field(letter: char) -> Option<String> {
    let uid = || nix::unistd::geteuid().to_string();
    Some(match letter {
        '%' => "%".into(),
        'p' => process::id().to_string(),
        'h' => short_host_name(),
        't' => SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs().to_string(),
        'u' => std::env::var("USER").unwrap_or_else(|_| uid()),
        'i' => uid(),
        'e' => std::env::current_exe().ok()?.file_name()?.to_string_lossy().into_owned(),
        'c' => {
            let cpus = nix::sched::sched_getaffinity(nix::unistd::Pid::this()).ok()?;
            let mut all = 0..nix::sched::CpuSet::count();
            format!("{:02}", all.find(|&cpu| cpus.is_set(cpu) == Ok(true))?)
        }
        _ => return None,
    })
}

pub(super) fn short_host_name() -> String {
    system::host_name().split('.').next().unwrap_or_default().to_owned()
}
