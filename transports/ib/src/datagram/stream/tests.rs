//! Two streams on one thread, with a virtual clock and a link that misbehaves by its seed.

use std::collections::VecDeque;

use super::*;

const STEP: Duration = Duration::from_micros(250);
const TIMING: Timing =
    Timing { pause: Duration::from_millis(10), silence: Duration::from_secs(20) };
const PAYLOAD: usize = 1000;

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % limit
    }
}

/// Chances are in percent.
#[derive(Clone, Copy, Debug, Default)]
struct Faults {
    loss: u64,
    duplication: u64,
    reordering: u64,
    /// Longer payloads are lost.
    longest: Option<usize>,
}

struct Side {
    stream: Stream,
    to_send: VecDeque<Vec<u8>>,
    /// With their packets.
    untaken: VecDeque<(Vec<u8>, u32)>,
    taken: Vec<Vec<u8>>,
    is_computing: bool,
    is_stopped: bool,
    losses: Vec<(Duration, Loss)>,
    packets_sent: usize,
}

struct Pair {
    sides: [Side; 2],
    /// When it arrives, at which side, and what.
    link: Vec<(Duration, usize, Head, Vec<u8>)>,
    faults: Faults,
    dice: Dice,
    now: Duration,
    pool: BufferPool,
}

fn message(serial: usize, length: usize) -> Vec<u8> {
    (0..length).map(|index| (serial * 7 + index + index / PAYLOAD) as u8).collect()
}

impl Pair {
    fn new(seed: u64, window: u16, faults: Faults) -> Self {
        // Sequence numbers wrap around in every test.
        let side = |first| Side {
            stream: Stream::new(first, PAYLOAD, window),
            to_send: VecDeque::new(),
            untaken: VecDeque::new(),
            taken: Vec::new(),
            is_computing: false,
            is_stopped: false,
            losses: Vec::new(),
            packets_sent: 0,
        };
        let (sides, now) = ([u32::MAX - 20, i32::MAX as u32 - 20].map(side), Duration::ZERO);
        Self { sides, link: Vec::new(), faults, dice: Dice(seed), now, pool: BufferPool::default() }
    }

    fn step(&mut self) {
        self.now += STEP;
        let now = self.now;
        for (_, to, head, payload) in self.link.extract_if(.., |packet| packet.0 <= now) {
            let side = &mut self.sides[to];
            let (bytes, packets) = match side.is_stopped {
                true => continue,
                false => match side.stream.receive(&head, &payload, &self.pool) {
                    Taken::Nothing => continue,
                    Taken::Whole(_) => (payload, 1),
                    Taken::Joined { bytes, packets, .. } => (bytes, packets),
                },
            };
            side.stream.hold(packets);
            side.untaken.push_back((bytes, packets));
        }
        (0..2)
            .filter(|&index| !self.sides[index].is_stopped)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|index| self.run(index));
    }

    fn run(&mut self, index: usize) {
        let side = &mut self.sides[index];
        while !side.is_computing
            && let Some((bytes, packets)) = side.untaken.pop_front()
        {
            side.stream.release(packets);
            side.taken.push(bytes);
        }
        while let Some(bytes) = side.to_send.pop_front_if(|_| side.stream.has_room()) {
            if !side.stream.has_greeted() {
                side.stream.push(Kind::Hello, vec![0; 56]);
            }
            side.stream.push(Kind::End(0), bytes);
        }
        if self.now.as_micros().is_multiple_of(5000)
            && side.stream.needs_ticks()
            && let Err(loss) = side.stream.tick(self.now, &TIMING)
        {
            side.losses.push((self.now, loss));
        }
        while let Some((head, payload)) = side.stream.next_packet() {
            side.packets_sent += 1;
            let Faults { loss, duplication, reordering, longest } = self.faults;
            for _ in 0..1 + u64::from(self.dice.below(100) < duplication) {
                let delay = if self.dice.below(100) < reordering { self.dice.below(60) } else { 0 };
                if self.dice.below(100) >= loss && longest.is_none_or(|most| payload.len() <= most)
                {
                    self.link.push((
                        self.now + STEP * delay as u32,
                        1 - index,
                        head,
                        payload.into(),
                    ));
                }
            }
        }
    }

    fn run_for(&mut self, time: Duration) {
        (0..time.div_duration_f64(STEP) as u64).for_each(|_| self.step());
    }

    #[track_caller]
    fn run_until(&mut self, is_done: impl Fn(&[Side; 2]) -> bool) {
        let deadline = self.now + Duration::from_secs(600);
        while !is_done(&self.sides) {
            assert!(self.now < deadline, "stuck with {:?}", self.faults);
            self.step();
        }
    }

    fn send(&mut self, from: usize, count: usize, length: usize) -> Vec<Vec<u8>> {
        let messages: Vec<_> = (0..count).map(|serial| message(serial, length)).collect();
        self.sides[from].to_send.extend(messages.clone());
        messages
    }
}

#[test]
fn messages_arrive_whole_once_and_in_order_whatever_the_link_does() {
    for seed in 0..60 {
        let mut dice = Dice(seed);
        let mut chance = |most| dice.below(most) * dice.below(2);
        let faults = Faults {
            loss: chance(25),
            duplication: chance(30),
            reordering: chance(30),
            longest: None,
        };
        let mut pair = Pair::new(seed, [2, 7, 64, 512][seed as usize % 4], faults);
        let sent = [0, 1].map(|side| {
            let mut length = || (dice.below(MAX_MESSAGE as u64 + 1) >> dice.below(14)) as usize;
            let messages: Vec<_> = (0..200).map(|serial| message(serial, length())).collect();
            pair.sides[side].to_send.extend(messages.clone());
            messages
        });
        pair.run_until(|sides| sides.iter().all(|side| side.taken.len() >= 200));
        pair.run_until(|sides| sides.iter().all(|side| !side.stream.needs_ticks()));
        pair.run_for(60 * STEP);
        assert!(pair.sides[1].taken == sent[0] && pair.sides[0].taken == sent[1], "seed {seed}");
        assert!(pair.sides.iter().all(|side| side.losses.is_empty()), "seed {seed}");
    }
}

#[test]
fn messages_are_split_at_each_multiple_of_the_payload() {
    let mut pair = Pair::new(0, 64, Faults::default());
    let lengths = [0, 1, PAYLOAD - 1, PAYLOAD, PAYLOAD + 1, 2 * PAYLOAD, MAX_MESSAGE];
    let sent = lengths.map(|length| pair.send(0, 1, length)).concat();
    pair.run_for(10 * STEP);
    assert!(pair.sides[1].taken == sent);
    assert_eq!(pair.sides[0].packets_sent, 1 + 4 + 2 + 2 + 9);
}

#[test]
fn a_ping_pong_needs_no_packet_for_receipts() {
    let mut pair = Pair::new(0, 512, Faults::default());
    for turn in 0..2000 {
        pair.send(turn % 2, 1, 8);
        pair.run_until(|sides| sides[1 - turn % 2].taken.len() > turn / 2);
    }
    // Each side also sends a hello, and answers one.
    assert!(pair.sides.iter().all(|side| side.packets_sent <= 1000 + 2));
}

#[test]
fn a_flood_is_never_repeated_needs_few_receipts_and_waits_for_no_timer() {
    let mut pair = Pair::new(0, 512, Faults::default());
    pair.send(0, 10_000, 8);
    pair.run_until(|sides| sides[1].taken.len() == 10_000);
    assert_eq!(pair.sides[0].packets_sent, 10_001);
    assert!(pair.sides[1].packets_sent < 100 && pair.now < 60 * STEP);
}

#[test]
fn a_slow_receiver_holds_one_window_and_is_never_given_up() {
    let mut pair = Pair::new(0, 64, Faults::default());
    pair.sides[1].is_computing = true;
    let sent = pair.send(0, 500, 8);
    pair.run_for(3 * TIMING.silence);
    assert_eq!(pair.sides[1].untaken.len(), 64);
    assert!(pair.sides[0].stream.is_delivered() && pair.sides[0].losses.is_empty());
    // The receipt that opens the window is lost.
    (pair.sides[1].is_computing, pair.faults.loss) = (false, 100);
    pair.step();
    pair.faults.loss = 0;
    pair.run_until(|sides| sides[1].taken == sent);
}

#[test]
fn a_peer_that_stops_for_a_while_loses_nothing() {
    let mut pair = Pair::new(0, 64, Faults::default());
    pair.sides[1].is_stopped = true;
    let sent = pair.send(0, 100, 3000);
    pair.run_for(TIMING.silence - Duration::from_secs(2));
    pair.sides[1].is_stopped = false;
    pair.run_until(|sides| sides[1].taken == sent);
    assert_eq!(pair.sides[0].losses, []);
}

#[test]
fn an_idle_peer_is_given_up_only_when_checked_and_can_be_reached_again() {
    let mut pair = Pair::new(0, 64, Faults::default());
    pair.send(0, 1, 8);
    let check_for = |pair: &mut Pair, time: Duration| {
        for _ in 0..2 * time.as_secs() {
            pair.sides[0].stream.check();
            pair.run_for(Duration::from_millis(500));
        }
    };
    check_for(&mut pair, 2 * TIMING.silence);
    pair.sides[1].is_stopped = true;
    pair.run_for(2 * TIMING.silence);
    assert_eq!(pair.sides[0].losses, []);
    check_for(&mut pair, TIMING.silence + Duration::from_secs(1));
    assert!(matches!(pair.sides[0].losses[..], [(_, Loss::Silent)]));

    pair.sides[1].is_stopped = false;
    let again = pair.send(0, 100, 2000);
    pair.run_until(|sides| sides[1].taken.len() == 101);
    assert!(pair.sides[1].taken[1..] == again);
}

#[test]
fn a_path_that_drops_long_packets_is_told_from_a_dead_peer() {
    let mut pair = Pair::new(0, 64, Faults { longest: Some(500), ..Faults::default() });
    pair.send(0, 1, 900);
    pair.run_until(|sides| !sides[0].losses.is_empty());
    assert_eq!(pair.sides[0].losses[0].1, Loss::Deaf);
}

#[test]
fn a_peer_that_breaks_the_rules_gets_bounded_memory() {
    let (mut stream, pool) = (Stream::new(0, PAYLOAD, 8), BufferPool::default());
    let head = |kind, sequence| Head { kind, sequence, asks: false, receipt: None };
    assert_eq!(stream.receive(&head(Kind::End(1), 0), &[], &pool), Taken::Nothing);
    stream.receive(&head(Kind::Hello, 0), &[], &pool);
    let mut accepted = 0;
    for sequence in 1..1000 {
        if stream.receive(&head(Kind::End(1), sequence), &[], &pool) == Taken::Whole(1) {
            stream.hold(1);
            accepted += 1;
        }
    }
    assert_eq!(accepted, 8 + FIRST_WINDOW + MAX_PARTS);
    stream.release(accepted);
    for sequence in accepted + 1..1000 {
        stream.receive(&head(Kind::Part, sequence), &[0; PAYLOAD], &pool);
    }
    assert_eq!(stream.bye().receipt.unwrap().expected, accepted + 1 + 8);
}
