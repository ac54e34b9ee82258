//! Settings, addresses and descriptions.

use rucx::config::{self, Config, PrintFlags};
use rucx::{Address, Context, Features, Memory, RemoteKey, Status};

use crate::pair::{Pair, Route};

#[test]
fn what_threads_share_can_be_shared() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Context, Memory, RemoteKey, Address, rucx::Error)>();
}

#[test]
fn a_setting_by_name_wins_over_the_environment() {
    let environment = Config::from_variables(None, [("UCX_TLS".into(), "posix".into())]);
    let builder = Context::builder(Features::TAG).config(environment);
    let transports = |context: Context| {
        Vec::from_iter(context.resources().map(|resource| resource.transport.as_str().to_owned()))
    };
    assert_eq!(transports(builder.clone().build().unwrap()), ["posix"]);
    assert_eq!(transports(builder.set(" ucx_tls", "Self\r").build().unwrap()), ["self"]);
}

#[test]
fn a_bad_setting_is_named() {
    for (name, value, named) in
        [("TLZ", "tcp", "TLZ"), ("TLS", "pigeon", "pigeon"), ("RNDV_THRESH", "big", "RNDV_THRESH")]
    {
        let error = Route::Loopback.builder(Features::TAG).set(name, value).build().unwrap_err();
        assert!(error.cause().contains(named), "{error}");
    }
}

#[test]
fn sleeping_needs_its_feature() {
    let worker = Route::Loopback.builder(Features::TAG).build().unwrap().worker().unwrap();
    let driven = worker.drive_sleeping(async || Ok(()), std::future::pending::<()>());
    let error = pollster::block_on(driven).unwrap_err();
    assert_eq!(error.status(), Status::INVALID_PARAM);
    assert!(error.remedy().unwrap().contains("wake-up"));
}

#[test]
fn a_worker_that_no_transport_reaches_is_refused() {
    let [a, b] = [Route::SharedMemory, Route::Tcp].map(|route| route.context().worker().unwrap());
    let address = Address::parse(&b.address().pack().unwrap()).unwrap();
    assert_eq!(a.connect(&address).unwrap_err().status(), Status::UNREACHABLE);
}

#[test]
fn everything_describes_itself() {
    let pair = Pair::new(Route::Tcp);
    for text in [pair.a.context().to_string(), pair.a.to_string(), pair.to_b.to_string()] {
        assert!(text.contains("tcp/lo"), "{text}");
    }
    assert!(pair.to_b.estimate(1 << 20) > pair.to_b.estimate(8));

    let declared = rucx::declared_settings();
    let listing = config::print("", &declared, &Config::default(), PrintFlags::CONFIG);
    assert!(listing.contains("UCX_TLS=all\n") && listing.contains("UCX_TCP_"), "{listing}");
}
