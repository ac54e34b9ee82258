use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use ucs::{Error, Result, Signal};

use crate::channel::Channel;
use crate::wire::Pair;

/// The bits of the attention word.
const HAS_MAIL: u32 = 1;
const HAS_LINKS: u32 = 2;

pub(crate) enum News {
    Opened {
        channel: Arc<Channel>,
        we_dialed: bool,
    },
    Unreachable(Error),
    /// A channel has been resumed, or has failed.
    Changed,
}

/// What the agent has to tell one iface.
pub(crate) struct Mailbox {
    pub attention: AtomicU32,
    /// Raised exactly while there is mail.
    signal: Option<Signal>,
    mail: Mutex<Vec<(Pair, News)>>,
}

impl Mailbox {
    pub(crate) fn new(wakeup: bool) -> Result<Self> {
        let signal = wakeup.then(Signal::new).transpose()?;
        Ok(Self { attention: AtomicU32::new(0), signal, mail: Mutex::default() })
    }

    pub(crate) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.signal.as_ref().map(Signal::as_fd)
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.attention.load(Relaxed) & HAS_MAIL != 0
    }

    pub(crate) fn take(&self) -> Vec<(Pair, News)> {
        let mut mail = self.mail.lock();
        self.attention.fetch_and(!HAS_MAIL, Relaxed);
        self.signal.iter().for_each(|signal| _ = signal.clear());
        std::mem::take(&mut mail)
    }

    /// Keeps progress running while there are connections to poll.
    pub(crate) fn set_has_links(&self, has_links: bool) {
        match has_links {
            true => self.attention.fetch_or(HAS_LINKS, Relaxed),
            false => self.attention.fetch_and(!HAS_LINKS, Relaxed),
        };
    }

    pub(crate) fn post(&self, pair: Pair, news: News) {
        let mut mail = self.mail.lock();
        let is_same =
            |(about, earlier): &(Pair, News)| *about == pair && matches!(earlier, News::Changed);
        // A user who computes for hours must not find a letter for each resumption.
        if !matches!(news, News::Changed) || !mail.iter().any(is_same) {
            mail.push((pair, news));
        }
        self.attention.fetch_or(HAS_MAIL, Relaxed);
        self.signal.iter().for_each(Signal::raise);
    }

    /// Whether the mail already says how dialing `pair` would end.
    pub(super) fn settles(&self, pair: Pair) -> bool {
        self.mail
            .lock()
            .iter()
            .any(|(about, news)| *about == pair && !matches!(news, News::Changed))
    }
}
