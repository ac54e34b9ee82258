//! An iface that records its events.

use std::cell::{Cell, RefCell};
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ucs::Error;
use uct::{Capabilities, Ep, Events, Handler, Iface, Sent};

pub use super::letter::{Letter, Message, pattern};

/// How long anything that must happen may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// The cookie of an endpoint that exists only for its peer to pair with.
const COUNTERPART: u64 = u64::MAX;

type Hook = Rc<dyn Fn(&Message)>;

pub struct Node {
    pub iface: Iface,
    pub inbox: RefCell<Vec<Message>>,
    pub flushed: RefCell<Vec<u64>>,
    pub failed: RefCell<Vec<(u64, Error)>>,
    /// The most that one offer to write a payload in place gets. Zero declines them.
    pub place_size: Cell<usize>,
    pub placed_bytes: Cell<usize>,
    /// Our ends of the endpoints that other nodes have paired with us.
    pub counterparts: RefCell<Vec<Ep>>,
    hook: RefCell<Option<Hook>>,
}

impl Node {
    pub fn new(iface: Iface) -> Rc<Self> {
        Rc::new(Self {
            iface,
            inbox: RefCell::default(),
            flushed: RefCell::default(),
            failed: RefCell::default(),
            place_size: Cell::new(0),
            placed_bytes: Cell::new(0),
            counterparts: RefCell::default(),
            hook: RefCell::default(),
        })
    }

    pub fn pairs(&self) -> bool {
        self.iface.attr().capabilities.contains(Capabilities::PAIRED)
    }

    /// An endpoint that can send, which is paired if the transport needs that.
    pub fn connect(&self, to: &Node, cookie: u64) -> Ep {
        let (ep, counterpart) = self.connect_both_ways(to, [cookie, COUNTERPART]);
        to.counterparts.borrow_mut().extend(counterpart);
        ep
    }

    /// Our endpoint, and the one at `to` that it is paired with, if any.
    pub fn connect_both_ways(&self, to: &Node, cookies: [u64; 2]) -> (Ep, Option<Ep>) {
        let ep = self.iface.connect(&to.iface.address(), cookies[0]).unwrap();
        let counterpart = self.pairs().then(|| {
            let counterpart = to.iface.connect(&self.iface.address(), cookies[1]).unwrap();
            counterpart.pair(&ep.address()).unwrap();
            ep.pair(&counterpart.address()).unwrap();
            counterpart
        });
        (ep, counterpart)
    }

    /// The nodes whose progress a send or a flush to `to` may wait for. A device knows that its
    /// bytes have left only from an acknowledgement, which the receiver's progress may have to send.
    pub fn senders<'a>(&'a self, to: &'a Node) -> Vec<&'a Node> {
        if self.iface.domain().attr().pins() { vec![self, to] } else { vec![self] }
    }

    /// Sends a letter for which there must be room. Only a device may leave it queued.
    #[track_caller]
    pub fn send_at_once(&self, ep: &Ep, letter: Letter) {
        let sent = letter.try_send(ep);
        let may_queue = self.iface.domain().attr().pins();
        assert!(sent == Sent::Done || (sent == Sent::Queued && may_queue), "{sent:?}");
    }

    /// Flushes an endpoint that has no flush queued, and makes progress on `nodes` until that ends.
    #[track_caller]
    pub fn finish(&self, ep: &Ep, nodes: &[&Node]) {
        let earlier = self.flushed.take();
        if ep.flush() == Sent::Queued {
            until(nodes, || !self.flushed.borrow().is_empty());
        }
        self.flushed.replace(earlier);
    }

    /// An endpoint that has delivered a message, and so needs no more answers from its peer.
    pub fn establish(&self, to: &Node, cookie: u64) -> Ep {
        let ep = self.connect(to, cookie);
        deliver(&ep, self, to, &[Letter::short(0, 0)]);
        self.finish(&ep, &self.senders(to));
        ep
    }

    pub fn progress(&self) -> u32 {
        self.iface.progress(&Events::new(self))
    }

    /// Runs `hook` inside the handler of each message.
    pub fn on_message(&self, hook: impl Fn(&Message) + 'static) {
        self.hook.replace(Some(Rc::new(hook)));
    }

    /// Waits for exactly these letters, in this order, and empties the inbox.
    #[track_caller]
    pub fn expect(&self, letters: &[Letter], nodes: &[&Node]) {
        let payload: usize = letters.iter().map(|letter| letter.payload).sum();
        until(nodes, || {
            let inbox = self.inbox.borrow();
            inbox.len() >= letters.len()
                && inbox.iter().map(|message| message.payload.len()).sum::<usize>() >= payload
        });
        assert_same(&self.inbox.take(), letters);
    }

    /// Makes progress until the iface agrees to sleep.
    #[track_caller]
    pub fn arm(&self) {
        until(&[self], || self.iface.arm());
    }

    pub fn wakes_within(&self, time: Duration) -> bool {
        is_readable(self.iface.event_fd().expect("an event descriptor"), time)
    }

    fn extend_payload(&self, id: u8, header: &[u8], offset: usize, bytes: &[u8]) {
        let mut inbox = self.inbox.borrow_mut();
        let message = inbox.iter_mut().rfind(|message| message.bytes == header).expect("a header");
        assert_eq!((id, offset), (message.id, message.payload.len()));
        message.payload.extend(bytes);
    }
}

impl Handler for Node {
    fn message(&self, id: u8, bytes: &[u8]) {
        assert!(bytes.is_empty() || bytes.as_ptr().cast::<u64>().is_aligned());
        let message = Message { id, bytes: bytes.into(), payload: Vec::new() };
        let hook = self.hook.borrow().clone();
        if let Some(hook) = hook {
            hook(&message);
            assert!(message.bytes == bytes, "the message changed under its handler");
        }
        self.inbox.borrow_mut().push(message);
    }

    fn piece(&self, id: u8, header: &[u8], offset: usize, bytes: &[u8]) {
        self.extend_payload(id, header, offset, bytes);
    }

    fn place(
        &self,
        id: u8,
        header: &[u8],
        offset: usize,
        fill: &mut dyn FnMut(&mut [u8]) -> usize,
    ) -> bool {
        let mut place = vec![0; self.place_size.get()];
        if !place.is_empty() {
            let count = fill(&mut place);
            self.placed_bytes.update(|bytes| bytes + count);
            self.extend_payload(id, header, offset, &place[..count]);
        }
        !place.is_empty()
    }

    fn flushed(&self, cookie: u64) {
        self.flushed.borrow_mut().push(cookie);
    }

    fn failed(&self, cookie: u64, error: Error) {
        if cookie != COUNTERPART {
            self.failed.borrow_mut().push((cookie, error));
        }
    }
}

fn is_readable(fd: BorrowedFd<'_>, time: Duration) -> bool {
    let timeout = PollTimeout::try_from(time).unwrap();
    poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], timeout).unwrap() > 0
}

#[track_caller]
pub fn assert_same(messages: &[Message], letters: &[Letter]) {
    for (message, letter) in messages.iter().zip(letters) {
        assert_eq!(*message, letter.message(), "sent as {letter:?}");
    }
    assert_eq!(messages.len(), letters.len());
}

/// Makes progress on `nodes` until `is_done`.
#[track_caller]
pub fn until(nodes: &[&Node], mut is_done: impl FnMut() -> bool) {
    let (start, mut idle_turns) = (Instant::now(), 0);
    while !is_done() {
        let events: u32 = nodes.iter().map(|node| node.progress()).sum();
        idle_turns = if events == 0 { idle_turns + 1 } else { 0 };
        if idle_turns > 50 {
            thread::sleep(Duration::from_micros(200));
        }
        let failures = || nodes.iter().flat_map(|node| node.failed.take()).collect::<Vec<_>>();
        assert!(start.elapsed() < PATIENCE, "waited in vain; failures: {:?}", failures());
    }
}

/// Makes progress for `time`, in which something must not happen.
pub fn idle(nodes: &[&Node], time: Duration) {
    let start = Instant::now();
    until(nodes, || start.elapsed() >= time);
}

/// Sends the letters, and checks that they arrive.
#[track_caller]
pub fn deliver(ep: &Ep, from: &Node, to: &Node, letters: &[Letter]) {
    for letter in letters {
        let _ = letter.send(ep, &[from, to]);
    }
    to.expect(letters, &[from, to]);
}

/// Sends without progress until a send is refused. Returns what was accepted, and how.
pub fn fill(ep: &Ep, letter: impl Fn(u64) -> Letter) -> (Vec<Letter>, Vec<Sent>) {
    let mut bytes = 0;
    let attempts = (1..).map(letter).map(|letter| {
        bytes += letter.length + letter.payload;
        assert!(bytes < 256 << 20, "the transport takes messages without bound");
        (letter, letter.try_send(ep))
    });
    attempts.take_while(|(_, sent)| *sent != Sent::Full).unzip()
}
