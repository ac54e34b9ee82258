//! The three reasons to dial a peer.

use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::race::Terms;
use crate::channel::{Channel, Health};
use crate::network::{Path, Router, Taken};
use crate::settings::Settings;
use crate::wire::{Address, Pair, Request, Session};

/// One errand at a time has each goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Goal {
    Channel { iface: u16, pair: Pair },
    Resumption(Session),
    Rail(Session),
}

pub(super) enum Purpose {
    Open {
        pair: Pair,
        is_resumable: bool,
        /// Whether this connection is kept if it crosses the peer's.
        has_priority: bool,
    },
    Resume {
        channel: Weak<Channel>,
        session: Session,
        /// Where the broken sockets led.
        known: Vec<IpAddr>,
    },
    Rail {
        channel: Weak<Channel>,
        session: Session,
        epoch: u32,
    },
}

pub(super) struct Errand {
    pub iface: u16,
    pub peer: Arc<Address>,
    pub purpose: Purpose,
    pub taken: Taken,
}

impl Errand {
    /// `None` unless the channel is broken, and we know where its peer listens.
    pub(super) fn resume(channel: &Arc<Channel>) -> Option<Self> {
        let known = channel.with_bundle(|bundle| {
            let known = bundle.strands().map(|strand| strand.peer.ip());
            matches!(bundle.health(), Health::Broken(_)).then(|| known.collect())
        })?;
        let purpose =
            Purpose::Resume { channel: Arc::downgrade(channel), session: channel.session, known };
        Some(Self {
            iface: channel.iface,
            peer: channel.peer.get()?.clone(),
            purpose,
            taken: Taken::default(),
        })
    }

    /// `None` if the channel can have no more rails.
    pub(super) fn rail(
        channel: &Arc<Channel>,
        router: &Router,
        settings: &Settings,
    ) -> Option<Self> {
        let peer = channel.peer.get().filter(|peer| !router.host.is_home_of(peer))?.clone();
        let (epoch, ours) =
            channel.with_bundle(|bundle| (bundle.epochs.current(), bundle.outbound().to_vec()));
        let taken = router.taken_by(&ours, &peer).filter(|_| ours.len() < settings.rails())?;
        let purpose =
            Purpose::Rail { channel: Arc::downgrade(channel), session: channel.session, epoch };
        Some(Self { iface: channel.iface, peer, purpose, taken })
    }

    pub(super) fn goal(&self) -> Goal {
        match self.purpose {
            Purpose::Open { pair, .. } => Goal::Channel { iface: self.iface, pair },
            Purpose::Resume { session, .. } => Goal::Resumption(session),
            Purpose::Rail { session, .. } => Goal::Rail(session),
        }
    }

    /// The paths to race, and for each whether the peer is known to have been at its end.
    pub(super) fn paths(&self, router: &Router) -> (Vec<Path>, Vec<bool>) {
        let mut paths = router.paths(&self.peer, &self.taken);
        paths.retain(|path| !path.is_shadowed || !matches!(self.purpose, Purpose::Rail { .. }));
        let Purpose::Resume { known, .. } = &self.purpose else {
            return (paths.clone(), vec![false; paths.len()]);
        };
        let is_known = |path: &Path| known.contains(&path.spot.socket.ip());
        // A peer that dialed us may have come from an address at which it does not listen.
        let knows_none = !paths.iter().any(is_known);
        let proven =
            paths.iter().map(|path| is_known(path) || knows_none && !path.is_shadowed).collect();
        (paths, proven)
    }

    pub(super) fn terms(&self, settings: &Settings) -> Terms {
        match self.purpose {
            Purpose::Resume { .. } => {
                Terms { to_connect: settings.patience(), to_answer: Duration::MAX, persists: true }
            }
            _ => Terms {
                to_connect: settings.connect_timeout,
                to_answer: settings.answer_timeout,
                persists: false,
            },
        }
    }

    /// How long the peer's host may ignore a handshake.
    pub(super) fn silence_limit(&self, settings: &Settings) -> Duration {
        match self.purpose {
            Purpose::Resume { .. } => settings.brisk_keepalive().patience(),
            _ => settings.connect_timeout,
        }
    }

    /// What to ask of the peer, now that it has been found. `None` if the need has passed.
    pub(super) fn request(&self) -> Option<Request> {
        match &self.purpose {
            &Purpose::Open { pair, is_resumable, .. } => {
                Some(Request::Open { iface: self.peer.identity.iface, pair, is_resumable })
            }
            Purpose::Resume { channel, session, .. } => channel.upgrade()?.with_bundle(|bundle| {
                let is_broken = matches!(bundle.health(), Health::Broken(_));
                is_broken.then(|| Request::Resume {
                    session: session.other_end(),
                    epoch: bundle.epochs.propose(),
                })
            }),
            &Purpose::Rail { ref channel, session, epoch } => {
                channel.upgrade()?.with_bundle(|bundle| {
                    let (session, number) = (session.other_end(), bundle.outbound().len() as u8);
                    (bundle.epochs.current() == epoch).then_some(Request::Rail {
                        session,
                        epoch,
                        number,
                    })
                })
            }
        }
    }
}
