use std::any::type_name_of_val;

use super::calls::name_of;
use super::*;
use crate::config::Value;

const BEGIN: u32 = 0;
const END: u32 = 1;

fn recorder(modes: Modes, events: usize) -> Recorder {
    let recorder = Recorder::new(modes, events * file::EVENT_LEN, String::new());
    for (name, kind) in [("", Kind::ScopeBegin), ("work", Kind::ScopeEnd)] {
        let (name, file, function) = (name.into(), "a.c".into(), "main".into());
        recorder.locate(Location { name, file, line: 7, function, kind });
    }
    recorder
}

fn at(time: u64, location: u32) -> Event {
    Event { time, parameters: (0, 0), location }
}

fn sample() -> Profile {
    let recorder = recorder(Modes::all(), 3);
    for (begin, end) in [(10, 13), (20, 24)] {
        recorder.track().record(Kind::ScopeBegin, at(begin, BEGIN));
        recorder.track().record(Kind::ScopeEnd, at(end, END));
    }
    Profile { command: "program".into(), ..recorder.profile() }
}

#[test]
fn totals_cover_what_the_log_has_dropped() {
    let thread = &sample().threads[0];
    assert_eq!(thread.totals, [Total { time: 0, count: 2 }, Total { time: 7, count: 2 }]);
    assert_eq!(thread.events, [at(13, END), at(20, BEGIN), at(24, END)]);
}

#[test]
fn quick_polls_share_an_entry_and_are_all_counted() {
    let recorder = recorder(Modes::all(), 100);
    for begin in [0, 100, 200, 1_000_000] {
        recorder.track().record(Kind::ScopeBegin, at(begin, BEGIN));
        recorder.track().end_poll(at(begin + 10, END));
    }
    let thread = &recorder.profile().threads[0];
    let joined = Event { parameters: (2, 0), ..at(210, END) };
    assert_eq!(thread.events, [at(0, BEGIN), joined, at(1_000_000, BEGIN), at(1_000_010, END)]);
    assert_eq!(thread.totals[END as usize], Total { time: 40, count: 4 });
}

#[test]
fn a_poll_that_holds_other_events_is_not_joined() {
    let recorder = recorder(Modes::LOG, 100);
    let (track, inside) = (recorder.track(), 2);
    track.record(Kind::ScopeBegin, at(0, BEGIN));
    track.record(Kind::ScopeBegin, at(1, BEGIN));
    track.end_poll(at(2, END));
    track.record(Kind::Sample, at(3, inside));
    track.end_poll(at(4, END));
    let all = [at(0, BEGIN), at(1, BEGIN), at(2, END), at(3, inside), at(4, END)];
    assert_eq!(recorder.profile().threads[0].events, all);
}

#[test]
fn a_file_reads_as_it_was_written() {
    let profile = sample();
    assert_eq!(Profile::parse(&profile.to_bytes()), Ok(profile));
}

#[test]
fn every_cut_and_every_changed_byte_is_refused() {
    let file = sample().to_bytes();
    for at in 0..file.len() {
        assert!(Profile::parse(&file[..at]).is_err(), "cut at {at}");
        let mut changed = file.clone();
        changed[at] ^= 0x81;
        assert!(Profile::parse(&changed).is_err(), "changed at {at}");
    }
}

/// UCX's files have no checksum, so their structure is all that can be checked.
#[test]
fn an_unsealed_file_never_names_a_missing_location() {
    let mut file = sample().to_bytes();
    file.truncate(file.len() - 8);
    file[8] = b'/';
    assert!(Profile::parse(&file).is_ok());
    for at in 0..file.len() {
        let mut changed = file.clone();
        changed[at] ^= 0xff;
        let Ok(Profile { locations, threads, .. }) = Profile::parse(&changed) else { continue };
        let mut events = threads.iter().flat_map(|thread| &thread.events);
        assert!(events.all(|event| (event.location as usize) < locations.len()), "at {at}");
    }
}

#[test]
fn modes_read_as_people_type_them() {
    assert_eq!(Modes::parse(" Log, ACCUM\r"), Ok(Modes::all()));
    assert_eq!(Modes::parse(""), Ok(Modes::empty()));
    assert!(Modes::parse("log,all").is_err());
}

#[test]
fn a_call_is_named_after_the_function_of_the_innermost_closure() {
    fn wrapped<A>(_: A, body: impl FnOnce()) -> &'static str {
        type_name_of_val(&|| body())
    }
    fn ucp_call() -> &'static str {
        wrapped(0, || ())
    }
    struct Sender<T>(T);
    impl<T> Sender<T> {
        fn send<B>(self, buffer: B) -> &'static str {
            wrapped(buffer, || ())
        }
    }
    assert_eq!(name_of(ucp_call()), "ucp_call");
    assert_eq!(name_of(Sender(0).send(vec![Box::new([0; 8])])), "Sender::send");
    assert_eq!(name_of("capi::ucp::ucp_call::inner::{{closure}}"), "ucp_call");
    assert_eq!(name_of("Worker::progress"), "Worker::progress");
}
