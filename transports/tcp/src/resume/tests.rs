//! Two sides, and connections that hold their bytes in queues and are cut at any moment.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::wire::frame::{self, Header};
use crate::wire::{Decoder, Item};

const WINDOW: usize = 200;
const RECEIPT_STEP: u64 = 50;
const MAX_PAYLOAD: usize = 90;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Requested,
    Granted,
    Settled,
}

struct Connection {
    dialer: usize,
    epoch: u32,
    stage: Stage,
    /// What is on its way to each side.
    queues: [VecDeque<u8>; 2],
    is_cut: bool,
}

struct Side {
    epochs: Epochs,
    replay: Replay,
    /// Accepted, and not yet written once.
    output: VecDeque<u8>,
    /// The connection that it writes to, unless that is known to be broken.
    writing: Option<usize>,
    latest: usize,
    reading: usize,
    decoder: Decoder,
    catchup: Option<Catchup>,
    receipted: u64,
    sent: Vec<(u8, Vec<u8>)>,
    received: Vec<(u8, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Send(usize),
    Write(usize),
    Read(usize),
    /// Keeps this many of the bytes that are on their way to the side.
    Cut(usize),
    Dial,
    Handshake(usize),
}

struct Net {
    sides: [Side; 2],
    connections: Vec<Connection>,
}

impl Net {
    fn new() -> Self {
        let side = |is_odd| Side {
            epochs: Epochs::new(is_odd),
            replay: Replay::starting_at(0),
            output: VecDeque::new(),
            writing: Some(0),
            latest: 0,
            reading: 0,
            decoder: Decoder::default(),
            catchup: None,
            receipted: 0,
            sent: Vec::new(),
            received: Vec::new(),
        };
        let first = Connection {
            dialer: 0,
            epoch: 0,
            stage: Stage::Settled,
            queues: Default::default(),
            is_cut: false,
        };
        Self { sides: [side(false), side(true)], connections: vec![first] }
    }

    fn act(&mut self, who: usize, action: Action) {
        match action {
            Action::Send(length) => self.sides[who].send(length),
            Action::Write(room) => self.write(who, room),
            Action::Read(room) => self.read(who, room),
            Action::Cut(kept) => {
                let back = kept % 2 % self.connections.len();
                let connection = self.connections.iter_mut().nth_back(back).unwrap();
                connection.is_cut = true;
                connection.queues[who].truncate(kept);
            }
            Action::Dial => self.dial(who),
            Action::Handshake(choice) => self.handshake(choice),
        }
    }

    fn write(&mut self, who: usize, room: usize) {
        let side = &mut self.sides[who];
        let Some(connection) = side.writing.map(|index| &mut self.connections[index]) else {
            return;
        };
        // The kernel takes a last write before it knows of the cut.
        side.writing.take_if(|_| connection.is_cut);
        let mut bytes = side.replay.backlog().concat();
        bytes.truncate(room);
        side.replay.advance(bytes.len());
        if side.replay.is_caught_up() {
            let new =
                Vec::from_iter(side.output.drain(..side.output.len().min(room - bytes.len())));
            side.replay.record(&new);
            bytes.extend(new);
        }
        if !connection.is_cut {
            connection.queues[1 - who].extend(bytes);
        }
    }

    fn read(&mut self, who: usize, room: usize) {
        let side = &mut self.sides[who];
        let connection = &mut self.connections[side.reading];
        let queue = &mut connection.queues[who];
        let wanted =
            side.catchup.as_ref().map_or(room, |catchup| room.min(catchup.wanted() as usize));
        let bytes = Vec::from_iter(queue.drain(..queue.len().min(wanted)));
        if bytes.is_empty() && connection.is_cut {
            side.writing.take_if(|index| *index == side.reading);
            if side.latest != side.reading {
                side.decoder.rewind();
                (side.reading, side.catchup) =
                    (side.latest, Some(Catchup::to(side.decoder.position())));
            }
        } else if let Some(catchup) = &mut side.catchup {
            catchup.take(&bytes).unwrap();
            side.catchup.take_if(|catchup| catchup.wanted() == 0);
        } else {
            side.receive(&bytes);
        }
    }

    fn dial(&mut self, who: usize) {
        let is_ours = |one: &Connection| one.dialer == who && one.stage != Stage::Settled;
        if self.sides[who].writing.is_none() && !self.connections.iter().any(is_ours) {
            let (epoch, queues) = (self.sides[who].epochs.propose(), Default::default());
            self.connections.push(Connection {
                dialer: who,
                epoch,
                stage: Stage::Requested,
                queues,
                is_cut: false,
            });
        }
    }

    /// Delivers a request or a verdict. The verdict may be lost when the acceptor has moved on.
    fn handshake(&mut self, choice: usize) {
        let open = Vec::from_iter(
            (0..self.connections.len()).filter(|&at| self.connections[at].stage != Stage::Settled),
        );
        let Some(&index) = open.get(choice % open.len().max(1)) else { return };
        let Connection { dialer, epoch, stage, is_cut, .. } = self.connections[index];
        let side = &mut self.sides[if stage == Stage::Requested { 1 - dialer } else { dialer }];
        let is_adopted = !is_cut && side.epochs.adopt(epoch);
        if is_adopted {
            self.connections[side.latest].is_cut = true;
            (side.latest, side.writing) = (index, Some(index));
            side.replay.rewind();
        }
        let connection = &mut self.connections[index];
        connection.is_cut |= !is_adopted;
        connection.stage =
            if is_adopted && stage == Stage::Requested { Stage::Granted } else { Stage::Settled };
    }
}

impl Side {
    fn send(&mut self, length: usize) {
        if self.output.is_empty() && self.replay.length() < WINDOW {
            let id = self.sent.len() as u8;
            let payload = Vec::from_iter((0..length).map(|at| id.wrapping_mul(31) ^ at as u8));
            let header = Header::message(id, 0, length);
            self.output.extend(header.emit());
            self.output.resize(header.front(), 0);
            self.output.extend(&payload);
            self.sent.push((id, payload));
        }
    }

    fn receive(&mut self, bytes: &[u8]) {
        let hop = self.decoder.feed(bytes, |item| match item {
            Item::Message { id, .. } => self.received.push((id, Vec::new())),
            Item::Piece { bytes, .. } => self.received.last_mut().unwrap().1.extend(bytes),
            Item::Receipt(position) => self.replay.confirm(position).unwrap(),
            other => panic!("nobody sent {other:?}"),
        });
        assert_eq!(hop, Ok(None));
        if self.decoder.position() - self.receipted >= RECEIPT_STEP {
            self.receipted = self.decoder.position();
            self.output.extend(frame::receipt(self.receipted).as_flattened());
        }
    }
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        6 => (0..MAX_PAYLOAD).prop_map(Action::Send),
        8 => prop_oneof![1..10usize, 1..300usize].prop_map(Action::Write),
        8 => prop_oneof![1..10usize, 1..300usize].prop_map(Action::Read),
        1 => (0..100usize).prop_map(Action::Cut),
        4 => Just(Action::Dial),
        4 => (0..2usize).prop_map(Action::Handshake),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 500, ..Config::default() })]

    #[test]
    fn no_cuts_lose_double_or_reorder_a_frame(actions in vec((0..2usize, action()), 0..600)) {
        let mut net = Net::new();
        for (who, action) in actions {
            net.act(who, action);
            // A frame may start just inside the window, and receipts follow it whatever its size.
            prop_assert!(net.sides[who].replay.length() < 2 * (WINDOW + MAX_PAYLOAD));
        }
        // Both sides dial at the same moment, each time, and must still agree.
        for _ in 0..20 {
            for action in [Action::Dial, Action::Handshake(0), Action::Write(999), Action::Read(999)] {
                (0..2).for_each(|who| net.act(who, action));
            }
        }
        let [one, other] = &net.sides;
        prop_assert!(one.writing.is_some() && one.writing == other.writing);
        prop_assert_eq!((&one.received, &other.received), (&other.sent, &one.sent));
        prop_assert!(net.sides.iter().all(|side| side.replay.length() < RECEIPT_STEP as usize));
    }
}

#[test]
fn a_receipt_for_bytes_that_were_never_sent_is_refused() {
    let mut replay = Replay::starting_at(100);
    replay.record(&[0; 10]);
    assert!(replay.confirm(111).is_err());
    assert_eq!((replay.confirm(5), replay.length()), (Ok(()), 10));
    assert_eq!((replay.confirm(104), replay.length()), (Ok(()), 6));
}

#[test]
fn a_gap_in_the_stream_is_an_error() {
    let error = Catchup::to(90).take(&100u64.to_le_bytes()).unwrap_err();
    assert!(error.cause().contains("10 bytes were lost"), "{error}");
}

#[test]
fn part_of_a_hop_is_not_part_of_the_stream() {
    let mut decoder = Decoder::default();
    let input = [frame::hop(1), frame::receipt(0)[0], [0; 8], frame::hop(0)];
    let rest = decoder.feed(&input.as_flattened()[..29], |_| ()).unwrap().unwrap().rest;
    assert_eq!((decoder.feed(rest, |_| ()), decoder.position()), (Ok(None), 16));
}
