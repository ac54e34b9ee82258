use super::*;

const FIRST_CONTACT: Terms = Terms {
    to_connect: Duration::from_secs(10),
    to_answer: Duration::from_secs(600),
    persists: false,
};
const RESUMPTION: Terms =
    Terms { to_connect: Duration::from_secs(20), to_answer: Duration::MAX, persists: true };

/// What a path does at once when it is tried.
#[derive(Clone, Copy)]
enum Fate {
    BlackHole,
    Mute,
    Fails(Setback),
}

fn fail(race: &mut Race, index: usize, setback: Setback, now: Instant) {
    race.on_failed(index, setback, ucs::error!(IO_ERROR, "no"), now);
}

/// Runs a race that nobody wins. Returns each start, and the end, in milliseconds.
fn run(fates: &[Fate], proven: Option<usize>, terms: Terms) -> (Vec<(usize, u128)>, u128) {
    let proven = Vec::from_iter((0..fates.len()).map(|index| Some(index) == proven));
    let (zero, mut starts) = (Instant::now(), Vec::new());
    let (mut race, mut now) = (Race::new(&proven, terms, zero), zero);
    loop {
        while let Some(index) = race.next_start(now) {
            starts.push((index, (now - zero).as_millis()));
            match fates[index] {
                Fate::BlackHole => {}
                Fate::Mute => race.on_connected(index),
                Fate::Fails(how) => fail(&mut race, index, how, now),
            }
        }
        if race.is_lost(now) {
            return (starts, (now - zero).as_millis());
        }
        assert!(race.due() > now);
        now = race.due();
    }
}

#[test]
fn black_holes_take_one_timeout_together() {
    let (starts, end) = run(&[Fate::BlackHole; 3], None, FIRST_CONTACT);
    assert_eq!((starts, end), (vec![(0, 0), (1, 100), (2, 200)], 10_000));
    let (starts, end) = run(&[Fate::BlackHole; 48], None, FIRST_CONTACT);
    assert!(starts.len() == 48 && starts[47].1 <= 400 && end == 10_000, "{starts:?}");
}

#[test]
fn a_failure_starts_the_next_path_at_once() {
    let fates = [Fate::Fails(Setback::Refused), Fate::Fails(Setback::Blocked)];
    assert_eq!(run(&fates, None, FIRST_CONTACT), (vec![(0, 0), (1, 0)], 0));
}

#[test]
fn a_host_that_answers_is_waited_for_but_keeps_no_path_out() {
    let outcome = run(&[Fate::Mute, Fate::BlackHole], None, FIRST_CONTACT);
    assert_eq!(outcome, (vec![(0, 0), (1, 400)], 600_000));
}

#[test]
fn a_cut_handshake_is_begun_again_a_few_times() {
    let (starts, end) = run(&[Fate::Fails(Setback::Cut)], None, FIRST_CONTACT);
    assert_eq!((starts.len(), end), (4, 300));
}

#[test]
fn slow_cuts_do_not_multiply_the_timeout() {
    let mut now = Instant::now();
    let (mut race, mut starts) = (Race::new(&[false], FIRST_CONTACT, now), 0);
    while let Some(index) = race.next_start(now) {
        race.on_connected(index);
        now += FIRST_CONTACT.to_connect;
        fail(&mut race, index, Setback::Cut, now);
        (now, starts) = (now + RETRY, starts + 1);
    }
    assert!(starts == 2 && race.is_lost(now));
}

#[test]
fn a_refusal_where_the_peer_was_does_not_wait_for_black_holes() {
    let fates = [Fate::Fails(Setback::Refused), Fate::BlackHole, Fate::BlackHole];
    let (starts, end) = run(&fates, Some(0), RESUMPTION);
    assert_eq!((&starts[..4], end), (&[(0, 0), (1, 0), (2, 0), (0, 100)][..], 500));
    assert_eq!(run(&fates, Some(1), RESUMPTION).1, 20_000);
}

#[test]
fn a_link_that_is_down_is_tried_until_the_deadline() {
    let (starts, end) = run(&[Fate::Fails(Setback::Blocked)], Some(0), RESUMPTION);
    assert_eq!((starts.len(), end), (201, 20_000));
}

#[test]
fn one_runner_leads_at_a_time_and_another_takes_over() {
    let now = Instant::now() + LAST_START;
    let mut race = Race::new(&[false; 2], FIRST_CONTACT, now - LAST_START);
    assert_eq!([race.next_start(now), race.next_start(now)], [Some(0), Some(1)]);
    (0..2).for_each(|index| race.on_connected(index));
    assert!(race.on_found(1, now) && !race.on_found(0, now));
    assert_eq!(race.next_start(now), None);
    fail(&mut race, 1, Setback::Blocked, now);
    assert_eq!(race.next_start(now), Some(0));
}

#[test]
fn a_cut_handshake_does_not_mean_that_the_peer_has_gone() {
    let zero = Instant::now();
    let mut race = Race::new(&[true], RESUMPTION, zero);
    assert_eq!(race.next_start(zero), Some(0));
    fail(&mut race, 0, Setback::Cut, zero);
    // The kernel takes a second to repeat a SYN that is lost.
    assert_eq!(race.next_start(zero + RETRY), Some(0));
    assert_eq!(race.due(), zero + RESUMPTION.to_connect);
}

#[test]
fn a_stranger_that_cuts_every_handshake_does() {
    let (starts, end) = run(&[Fate::Fails(Setback::Cut)], Some(0), RESUMPTION);
    assert_eq!((starts.len(), end), (9, 800));
}

#[test]
fn a_peer_that_keeps_proving_itself_is_sought_until_the_deadline() {
    let zero = Instant::now();
    let mut race = Race::new(&[true], RESUMPTION, zero);
    assert_eq!(race.next_start(zero), Some(0));
    fail(&mut race, 0, Setback::Refused, zero);
    for now in (1..100).map(|turn| zero + RETRY * turn) {
        assert!(race.next_start(now) == Some(0) && !race.is_lost(now));
        race.on_connected(0);
        assert!(race.on_found(0, now));
        fail(&mut race, 0, Setback::Cut, now);
    }
}

#[test]
fn a_process_that_was_stopped_gives_each_path_its_chance() {
    for (terms, first) in [(FIRST_CONTACT, Setback::Blocked), (RESUMPTION, Setback::Refused)] {
        let zero = Instant::now();
        let mut race = Race::new(&[true, false], terms, zero);
        assert_eq!(race.next_start(zero), Some(0));
        fail(&mut race, 0, first, zero);
        let awake = zero + Duration::from_secs(60);
        assert!(std::iter::from_fn(|| race.next_start(awake)).last() == Some(1));
        assert!(!race.is_lost(awake));
        assert_eq!(race.due(), awake + LAST_CALL);
    }
}
