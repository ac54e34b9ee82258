//! A door and its callers in one process, by both ways.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use nix::sys::memfd::{MFdFlags, memfd_create};
use ucs::Status;

use super::knock::Name;
use super::*;

const PATIENCE: Duration = Duration::from_secs(30);

struct Scratch(PathBuf);

impl Scratch {
    fn new() -> Self {
        let path = PathBuf::from(format!("/tmp/rucx-test-{:016x}", ucs::random::u64()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    fn offer(&self, content: u8) -> Offer {
        let file = File::from(memfd_create(c"test", MFdFlags::MFD_CLOEXEC).unwrap());
        file.write_all_at(&[content], 0).unwrap();
        Offer::new(file, ucs::random::u64(), None, &self.0)
    }

    /// What each way makes of a pass: the first byte of the file, or the status of the refusal.
    fn ask(&self, pass: Pass) -> [Result<u8, Status>; 2] {
        [Way::socket(&pass), Way::directory(&pass, &self.0)].map(|way| {
            let grant = way.and_then(|way| Caller::new(pass, way).wait(PATIENCE));
            let mut content = [0];
            grant.map_err(|error| error.status())?.file.read_exact_at(&mut content, 0).unwrap();
            Ok(content[0])
        })
    }

    fn entries(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

#[test]
fn only_a_segments_own_secret_fetches_it() {
    let scratch = Scratch::new();
    let [first, second] = [1, 2].map(|content| scratch.offer(content));
    let refused = [Err(Status::NOT_CONNECTED); 2];
    assert_eq!(scratch.ask(Pass { secret: second.pass().secret, ..first.pass() }), refused);
    assert_eq!(scratch.ask(Pass { fd: 0, ..first.pass() }), refused);
    assert_eq!(scratch.ask(first.pass()), [Ok(1); 2]);
    assert_eq!(scratch.ask(second.pass()), [Ok(2); 2]);

    let stale = first.pass();
    drop(first);
    assert_eq!(scratch.ask(stale), refused);
    assert_eq!(scratch.ask(Pass { door: !stale.door, ..stale }), [Err(Status::UNREACHABLE); 2]);
    assert_eq!(scratch.entries(), 0);
}

#[test]
fn more_callers_than_the_queues_hold_are_all_answered() {
    let scratch = Scratch::new();
    let offer = scratch.offer(1);
    let caller = |_| Caller::new(offer.pass(), Way::socket(&offer.pass()).unwrap());
    let mut callers = Vec::from_iter((0..600).map(caller));
    callers.iter_mut().for_each(|caller| assert!(caller.poll().unwrap().is_none()));
    callers.into_iter().for_each(|caller| drop(caller.wait(PATIENCE).unwrap()));
}

#[test]
fn a_new_door_clears_away_old_knocks_and_nothing_else() {
    let scratch = Scratch::new();
    let [old, new] = [1, 2].map(|ticket| Name { door: 7, fd: 3, ticket }.folder_in(&scratch.0));
    let other = scratch.0.join("rucx-knock-of-someone-else");
    [&old, &new, &other].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let hour = Duration::from_secs(3600);
    let date = |folder, time| File::open(folder).unwrap().set_modified(time).unwrap();
    [&old, &other].into_iter().for_each(|folder| date(folder, SystemTime::now() - hour));
    let _offer = scratch.offer(1);
    assert_eq!([old, new, other].map(|folder| folder.exists()), [false, true, true]);
}

#[test]
fn the_longest_directory_is_the_one_that_the_docs_give() {
    let scratch = Scratch::new();
    let fetched = [46, 47].map(|length| {
        let inner = Scratch(scratch.0.join("d".repeat(length - 1 - scratch.0.as_os_str().len())));
        fs::create_dir(&inner.0).unwrap();
        let offer = inner.offer(1);
        inner.ask(offer.pass())[1]
    });
    assert_eq!(fetched, [Ok(1), Err(Status::EXCEEDS_LIMIT)]);
}
