//! The tests that `-t` can name.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use rucx::transport::AtomicOp;

use self::Action::{Add, Am, Fetch, Get, Put, Stream, Tag, TagSync};
use self::Layer::{Ucp, Uct};
use self::Pattern::{Flow, PingPong, Request};

pub struct Test {
    pub name: &'static str,
    pub layer: Layer,
    pub action: Action,
    pub pattern: Pattern,
    /// How many operations it keeps in flight, unless `-O` says.
    pub window: usize,
    /// Scripts look for these in the output, so they are the names that UCX gives.
    pub title: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layer {
    /// The engine, which chooses transports and protocols.
    Ucp,
    /// One transport on one device.
    Uct,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Tag,
    TagSync,
    Stream,
    Am,
    Put,
    Get,
    /// An atomic that brings nothing back.
    Add,
    Fetch(AtomicOp),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// Each side answers the other. The figure is half a round trip.
    PingPong,
    /// The client waits for each result. The figure is a whole round trip.
    Request,
    /// The client goes as fast as it can.
    Flow,
}

impl Layer {
    pub fn name(self) -> &'static str {
        if self == Ucp { "UCP" } else { "UCT" }
    }
}

impl Action {
    pub fn is_one_sided(self) -> bool {
        matches!(self, Put | Get) || self.is_atomic()
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Add | Fetch(_))
    }
}

const fn test(
    name: &'static str,
    (layer, action, pattern): (Layer, Action, Pattern),
    window: usize,
    title: &'static str,
) -> Test {
    Test { name, layer, action, pattern, window, title }
}

const FADD: Action = Fetch(AtomicOp::Add);
const SWAP: Action = Fetch(AtomicOp::Swap);
const CSWAP: Action = Fetch(AtomicOp::CompareSwap);

#[rustfmt::skip]
static TESTS: [Test; 26] = [
    test("am_lat",       (Uct, Am, PingPong),      1,  "active message latency"),
    test("am_bw",        (Uct, Am, Flow),          1,  "active message bandwidth / message rate"),
    test("put_lat",      (Uct, Put, PingPong),     1,  "put latency"),
    test("put_bw",       (Uct, Put, Flow),         32, "put bandwidth / message rate"),
    test("get",          (Uct, Get, Request),      1,  "get latency / bandwidth / message rate"),
    test("get_bw",       (Uct, Get, Flow),         32, "get bandwidth / message rate"),
    test("add_lat",      (Uct, Add, PingPong),     1,  "atomic add latency"),
    test("add_mr",       (Uct, Add, Flow),         1,  "atomic add message rate"),
    test("fadd",         (Uct, FADD, Request),     1,  "atomic fetch-and-add latency / rate"),
    test("swap",         (Uct, SWAP, Request),     1,  "atomic swap latency / rate"),
    test("cswap",        (Uct, CSWAP, Request),    1,  "atomic compare-and-swap latency / rate"),
    test("tag_lat",      (Ucp, Tag, PingPong),     1,  "tag match latency"),
    test("tag_bw",       (Ucp, Tag, Flow),         32, "tag match bandwidth"),
    test("tag_sync_lat", (Ucp, TagSync, PingPong), 1,  "tag sync match latency"),
    test("tag_sync_bw",  (Ucp, TagSync, Flow),     32, "tag sync match bandwidth"),
    test("stream_lat",   (Ucp, Stream, PingPong),  1,  "stream latency"),
    test("stream_bw",    (Ucp, Stream, Flow),      1,  "stream bandwidth"),
    test("ucp_am_lat",   (Ucp, Am, PingPong),      1,  "am latency"),
    test("ucp_am_bw",    (Ucp, Am, Flow),          32, "am bandwidth / message rate"),
    test("ucp_put_lat",  (Ucp, Put, PingPong),     1,  "put latency"),
    test("ucp_put_bw",   (Ucp, Put, Flow),         32, "put bandwidth"),
    test("ucp_get",      (Ucp, Get, Request),      1,  "get latency / bandwidth / message rate"),
    test("ucp_add",      (Ucp, Add, Flow),         1,  "atomic add bandwidth / message rate"),
    test("ucp_fadd",     (Ucp, FADD, Request),     1,  "atomic fetch-and-add latency / bandwidth / rate"),
    test("ucp_swap",     (Ucp, SWAP, Request),     1,  "atomic swap latency / bandwidth / rate"),
    test("ucp_cswap",    (Ucp, CSWAP, Request),    1,  "atomic compare-and-swap latency / bandwidth / rate"),
];

pub fn names() -> String {
    Vec::from_iter(TESTS.iter().map(|test| test.name)).join(", ")
}

pub fn parser() -> impl TypedValueParser<Value = &'static Test> {
    PossibleValuesParser::new(TESTS.iter().map(|test| test.name)).try_map(|name| {
        TESTS.iter().find(|test| test.name.eq_ignore_ascii_case(&name)).ok_or("no such test")
    })
}

pub fn help() -> String {
    let line = |test: &Test| format!("\n{:>14}  {}  {}", test.name, test.layer.name(), test.title);
    String::from_iter(["The test to run:".to_owned()].into_iter().chain(TESTS.iter().map(line)))
}
