//! The user's share of failover: receipts, following the channel to a new socket, and ending it.

use ucs::{Error, Result, error};
use uct::Events;

use super::Hub;
use crate::channel::Health;
use crate::link::Link;
use crate::wire::frame::{self, Kind};

impl Hub {
    /// Tells an open link's channel what the endpoints have brought, and learns what the peer asked.
    pub(super) fn brief_channel(&self, link: &Link) {
        let Some(channel) = link.channel() else { return };
        link.peer.get().inspect(|&peer| _ = channel.peer.get_or_init(|| peer.clone()));
        if channel.with_bundle(|bundle| bundle.is_resumable()) {
            link.is_resumable.set(true);
        } else if link.is_resumable.get() && self.agent.make_resumable(&channel) {
            // Any receipt asks the peer to keep what it sends, too.
            link.ledger.with(|ledger| ledger.receipt = Some(0));
            self.send_receipt(link);
        }
    }

    /// Takes the peer's receipt, if one came, and sends ours if it is due.
    pub(super) fn exchange_receipts(&self, link: &Link, theirs: Option<u64>) -> Result<()> {
        let Some(channel) = link.channel() else { return Ok(()) };
        if let Some(position) = theirs {
            if !link.is_resumable.replace(true) {
                self.agent.make_resumable(&channel);
            }
            channel.with_bundle(|bundle| {
                bundle.replay().map_or(Ok(()), |replay| replay.confirm(position))
            })?;
        }
        if link.is_resumable.get()
            && let Some(position) = link.input.borrow_mut().take_receipt()
        {
            link.ledger.with(|ledger| ledger.receipt = Some(position));
        }
        self.send_receipt(link);
        Ok(())
    }

    /// A loan ends without any receipt, and a visit then comes back here.
    pub(super) fn send_receipt(&self, link: &Link) {
        link.if_open(|channel| {
            link.ledger.with(|ledger| {
                if let Some(position) =
                    ledger.receipt.take_if(|_| !channel.output.lock().has_loan())
                {
                    let _ = self.submit(
                        link,
                        ledger,
                        channel,
                        frame::receipt(position).as_flattened(),
                        None,
                    );
                }
            });
        });
    }

    /// The socket that was being read has ended.
    #[cold]
    pub(super) fn on_lost(&self, link: &Link, error: Error, events: &Events<'_>) -> u32 {
        let Some(channel) = link.channel() else { return 0 };
        let mut input = link.input.borrow_mut();
        channel.with_bundle(|bundle| {
            if bundle.epochs.current() == input.epoch() {
                bundle.lose(error);
            }
        });
        input.pause();
        drop(input);
        self.on_changed(link, events)
    }

    /// A reader that is still on an old socket gets here again when that has ended.
    #[cold]
    pub(super) fn on_changed(&self, link: &Link, events: &Events<'_>) -> u32 {
        let Some(channel) = link.channel() else { return 0 };
        self.brief_channel(link);
        let mut input = link.input.borrow_mut();
        let is_paused = input.strand().is_none();
        let (is_broken, failure) = channel.with_bundle(|bundle| match bundle.health() {
            _ if is_paused && bundle.epochs.current() != input.epoch() => {
                input.start_on(bundle);
                (false, None)
            }
            Health::Failed(error) => (false, Some(error.clone()).filter(|_| is_paused)),
            Health::Broken(error) => {
                log::info!("{error}; seeking another path");
                (true, None)
            }
            Health::Working => (false, None),
        });
        drop(input);
        if let Some(error) = failure {
            return self.fail(link, error, events);
        }
        if is_broken {
            self.agent.mend(&channel);
        }
        self.watch_input(link, &channel);
        self.polling.with(|polling| polling.look_everywhere());
        // The reader of a failed channel runs into its end, even if the event set has let us down.
        1 + self.visit(link, events) + if is_paused { 0 } else { self.receive(link, events) }
    }

    /// A resumable channel is closed only when the peer answers, which shows that it has everything.
    pub(super) fn say_end(&self, link: &Link) {
        if !link.ledger.with(|ledger| std::mem::replace(&mut ledger.said_end, true)) {
            self.send_control(link, Kind::End);
            self.write(link);
        }
    }

    #[cold]
    pub(super) fn on_end(&self, link: &Link, events: &Events<'_>) -> u32 {
        let Some(channel) = link.channel() else { return 0 };
        if link.ledger.with(|ledger| ledger.members.is_empty()) {
            self.say_end(link);
        }
        let peer = channel.with_bundle(|bundle| bundle.first().peer);
        self.fail(
            link,
            error!(CONNECTION_RESET, "lost the connection to {peer}: the peer closed it"),
            events,
        )
    }
}
