//! The tests that `-t` can name. A new one is a [`Workload`] and an entry in [`TESTS`].

use std::num::NonZero;

use anyhow::Result;
use rucx::Features;

use crate::options::Plan;
use crate::rig::Rig;
use crate::tag;

pub struct Test {
    pub name: &'static str,
    pub title: &'static str,
    pub pattern: Pattern,
    pub features: Features,
    pub prepare: Prepare,
}

type Prepare = for<'r> fn(&'r Rig<'r>, &Plan, window: usize) -> Result<Box<dyn Workload + 'r>>;

/// One side's part in a test, with its buffers.
pub trait Workload {
    /// Runs one iteration, whose operations may still be in flight afterwards.
    fn step(&mut self) -> Result<()>;

    /// Waits until every message so far has been received.
    fn drain(&mut self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// Each message waits for an answer.
    PingPong,
    /// Messages go one way, several at a time.
    Stream,
}

impl Pattern {
    pub fn window(self, wanted: Option<NonZero<usize>>) -> usize {
        match self {
            Self::PingPong => 1,
            Self::Stream => wanted.map_or(32, NonZero::get),
        }
    }
}

static TESTS: [Test; 4] = [
    Test {
        name: "tag_lat",
        title: "tag match latency",
        pattern: Pattern::PingPong,
        features: Features::TAG,
        prepare: tag::ping_pong::<false>,
    },
    Test {
        name: "tag_bw",
        title: "tag match bandwidth",
        pattern: Pattern::Stream,
        features: Features::TAG,
        prepare: tag::stream::<false>,
    },
    Test {
        name: "tag_sync_lat",
        title: "tag sync match latency",
        pattern: Pattern::PingPong,
        features: Features::TAG,
        prepare: tag::ping_pong::<true>,
    },
    Test {
        name: "tag_sync_bw",
        title: "tag sync match bandwidth",
        pattern: Pattern::Stream,
        features: Features::TAG,
        prepare: tag::stream::<true>,
    },
];

pub fn names() -> String {
    Vec::from_iter(TESTS.iter().map(|test| test.name)).join(", ")
}

pub fn find(name: &str) -> Result<&'static Test, String> {
    let found = TESTS.iter().find(|test| test.name.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("this build has no such test; it has {}", names()))
}

pub fn help() -> String {
    let lines = TESTS.iter().map(|test| format!("\n{:>14} - {}", test.name, test.title));
    String::from_iter(["The test to run:".to_owned()].into_iter().chain(lines))
}
