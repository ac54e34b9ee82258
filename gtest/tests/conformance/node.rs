//! An iface that records its events, and the messages that cases send.
#![allow(unsafe_code)] // Lends payloads, which live as long as the process.

use std::cell::{Cell, RefCell};
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ucs::Error;
use uct::{Capabilities, Ep, Events, Handler, Iface, IfaceAttr, Loan, Sent};

/// How long anything that must happen may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(30);
const SERIAL: usize = size_of::<u64>();

/// `length` bytes that differ with `seed`, and with their position.
pub fn pattern(seed: u64, length: usize) -> &'static [u8] {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let word = |n: u64| (n ^ n >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
        (1..2 << 20).map(word).collect::<Vec<_>>().into_flattened()
    });
    &NOISE[seed as usize % 4093..][..length]
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Short,
    Packed,
    ZeroCopy,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    pub id: u8,
    pub bytes: Vec<u8>,
    pub payload: Vec<u8>,
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, bytes, payload) = (self.id, self.bytes.len(), self.payload.len());
        write!(f, "#{:?} (id {id}, {bytes} + {payload} bytes)", self.serial())
    }
}

impl Message {
    pub fn serial(&self) -> Option<u64> {
        self.bytes.first_chunk().copied().map(u64::from_ne_bytes)
    }
}

/// A message to send, whose content follows from these numbers.
#[derive(Clone, Copy, Debug)]
pub struct Letter {
    pub way: Way,
    pub serial: u64,
    /// Of the message, which starts with as much of the serial as fits.
    pub length: usize,
    pub payload: usize,
}

impl Letter {
    pub fn short(serial: u64, payload: usize) -> Self {
        Self { way: Way::Short, serial, length: SERIAL + payload, payload: 0 }
    }

    pub fn packed(serial: u64, length: usize) -> Self {
        Self { way: Way::Packed, serial, length, payload: 0 }
    }

    pub fn zero_copy(serial: u64, length: usize, payload: usize) -> Self {
        Self { way: Way::ZeroCopy, serial, length, payload }
    }

    /// Goes through every way that the transport has, with sizes that are mostly small.
    pub fn varied(serial: u64, attr: &IfaceAttr) -> Self {
        let dice = serial.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let size = |limit: usize| (dice as usize % (limit + 1)) >> (dice % 11);
        match dice % 7 {
            0 if attr.capabilities.contains(Capabilities::ZCOPY) => {
                Self::zero_copy(serial, SERIAL + size(100), size(attr.max_zcopy.min(300_000)))
            }
            0..=2 => Self::packed(serial, SERIAL + size(attr.max_packed - SERIAL)),
            _ => Self::short(serial, size(attr.max_short)),
        }
    }

    pub fn message(&self) -> Message {
        let mut bytes = [&self.serial.to_ne_bytes(), pattern(self.serial, self.length)].concat();
        bytes.truncate(self.length);
        Message {
            id: self.serial as u8,
            bytes,
            payload: pattern(!self.serial, self.payload).into(),
        }
    }

    pub fn try_send(&self, ep: &Ep) -> Sent {
        let Message { id, bytes, .. } = Self { payload: 0, ..*self }.message();
        match self.way {
            Way::Short => ep.send_short(id, self.serial, &bytes[SERIAL..]),
            Way::Packed => ep.send_packed(id, bytes.len(), |room| {
                room.copy_from_slice(&bytes);
                bytes.len()
            }),
            Way::ZeroCopy => {
                // SAFETY: a pattern is static.
                ep.send_zcopy(id, &bytes, unsafe { Loan::new(pattern(!self.serial, self.payload)) })
            }
        }
    }

    /// Makes progress on `nodes` until the letter is accepted.
    #[track_caller]
    pub fn send(&self, ep: &Ep, nodes: &[&Node]) -> Sent {
        let mut sent = Sent::Full;
        until(nodes, || {
            sent = self.try_send(ep);
            sent != Sent::Full
        });
        sent
    }
}

type Hook = Rc<dyn Fn(&Message)>;

pub struct Node {
    pub iface: Iface,
    pub inbox: RefCell<Vec<Message>>,
    pub flushed: RefCell<Vec<u64>>,
    pub failed: RefCell<Vec<(u64, Error)>>,
    /// The most that one offer to write a payload in place gets. Zero declines them.
    pub place_size: Cell<usize>,
    pub placed_bytes: Cell<usize>,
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
            hook: RefCell::default(),
        })
    }

    pub fn connect(&self, to: &Node, cookie: u64) -> Ep {
        self.iface.connect(&to.iface.address(), cookie).unwrap()
    }

    /// An endpoint that has delivered a message, and so needs no more answers from its peer.
    pub fn establish(&self, to: &Node, cookie: u64) -> Ep {
        let ep = self.connect(to, cookie);
        deliver(&ep, self, to, &[Letter::short(0, 0)]);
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
        self.failed.borrow_mut().push((cookie, error));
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
