//! Makes do with a low limit on locked memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use ucs::{Error, Result, Status, error};

const REMEDY: &str = "set `ulimit -l unlimited` where the job starts (memlock in \
    /etc/security/limits.conf, LimitMEMLOCK in a systemd unit, --ulimit memlock=-1 for a container)";

/// How many times shorter than the settings say an iface's queues are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale(u32);

impl Scale {
    const FULL: Self = Self(1);
    const LEAST: Self = Self(u32::MAX);
    const BETWEEN: [Self; 4] = [Self(4), Self(16), Self(64), Self(256)];

    pub fn apply(self, count: u32, least: u32) -> u32 {
        (count / self.0).max(least)
    }
}

fn limit() -> Option<usize> {
    let (soft, _) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
    (soft != RLIM_INFINITY).then_some(soft as usize)
}

fn shortage(limit: usize, need: usize) -> String {
    let (limit, need) = (limit / 1024, need.div_ceil(1024));
    format!("needs {need} KiB of locked memory, and the limit (ulimit -l) is {limit} KiB in all")
}

/// Adds the limit and the remedy to the failure to register `length` bytes, if they may be why.
pub fn explain(error: Error, length: usize) -> Error {
    match limit() {
        Some(limit) if error.status() == Status::NO_MEMORY => {
            error!(NO_MEMORY, "a registration {}", shortage(limit, length)).with_remedy(REMEDY)
        }
        _ => error,
    }
}

/// Opens `what` as large as the limit allows. The process is warned once, so one that does not fit
/// at all is merely `NO_DEVICE`.
pub fn fit<T>(
    what: uct::Resource,
    need: impl Fn(Scale) -> usize,
    open: impl FnMut(Scale) -> Result<T>,
) -> Result<T> {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    fit_within(limit(), need, open, |shortage| {
        if !HAS_WARNED.swap(true, Relaxed) {
            log::warn!(
                "{what} {shortage}, so RDMA transports get shorter queues, and those that still do \
                 not fit are left out; {REMEDY}"
            );
        }
    })
}

fn fit_within<T>(
    limit: Option<usize>,
    need: impl Fn(Scale) -> usize,
    mut open: impl FnMut(Scale) -> Result<T>,
    warn: impl FnOnce(&str),
) -> Result<T> {
    let is_short = |opened: &Result<T>| matches!(opened, Err(e) if e.status() == Status::NO_MEMORY);
    // Only trying tells: CAP_IPC_LOCK lifts the limit, and others have used some of it.
    let full = open(Scale::FULL);
    let Some(limit) = limit.filter(|_| is_short(&full)) else { return full };
    let shortage = shortage(limit, need(Scale::FULL));
    warn(&shortage);
    // The other transports, and the user's buffers, need their share.
    let modest = Scale::BETWEEN.into_iter().filter(|&scale| need(scale) <= limit / 4);
    let fitting = modest.chain([Scale::LEAST]).map(open).find(|opened| !is_short(opened));
    fitting.unwrap_or_else(|| Err(error!(NO_DEVICE, "it {shortage}").with_remedy(REMEDY)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The KiB that an iface of 8 MiB gets, if `free` can be pinned, and the warning.
    fn fitted(limit: Option<usize>, free: usize) -> (Result<usize>, Option<String>) {
        let (need, mut warning) = (|scale: Scale| scale.apply(1024, 3) as usize * 8192, None);
        let open = |scale| match need(scale) / 1024 {
            size if size <= free => Ok(size),
            _ => Err(error!(NO_MEMORY, "cannot pin")),
        };
        let limit = limit.map(|kib| kib * 1024);
        (fit_within(limit, need, open, |text| warning = Some(text.to_owned())), warning)
    }

    #[test]
    fn queues_shrink_to_a_share_of_the_limit_and_then_to_the_least() {
        assert_eq!(fitted(Some(64), usize::MAX), (Ok(8192), None));
        let sizes =
            [(8000, 8000), (8000, 100), (64, 64)].map(|(all, free)| fitted(Some(all), free).0);
        assert_eq!(sizes, [Ok(512), Ok(32), Ok(24)]);
    }

    #[test]
    fn what_does_not_fit_is_left_out_with_the_limit_the_need_and_the_remedy() {
        let (opened, warning) = fitted(Some(16), 16);
        let (error, warning) = (opened.unwrap_err(), warning.unwrap());
        assert!(warning.contains("needs 8192 KiB") && warning.contains("is 16 KiB"));
        assert!(error.cause().contains(&warning) && error.remedy() == Some(REMEDY));
        assert_eq!(error.status(), Status::NO_DEVICE);
        assert_eq!(fitted(None, 16), (Err(error!(NO_MEMORY, "cannot pin")), None));
    }
}
