//! What only a build with checks does. The C tests run on a release build, which has none of it.

use std::mem::zeroed;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::{env, fs};

use ucs::Status;
use ucs::profile::{Kind, Profile};

use super::types::*;
use super::{context, endpoint, tag, worker};

const SENDS: u64 = 5;

fn open_context() -> ucp_context_h {
    let mut context = null_mut();
    // SAFETY: zero is valid for each field, and the pointers are to locals.
    let status = unsafe {
        let (field_mask, features) = (UCP_PARAM_FIELD_FEATURES, UCP_FEATURE_TAG);
        let params = ucp_params_t { field_mask, features, ..zeroed() };
        context::ucp_init_version(1, 22, &params, null(), &mut context)
    };
    assert_eq!(status, Status::OK);
    context
}

fn send_to_itself() {
    let (mut worker, mut address, mut ep) = (null_mut(), null_mut(), null_mut());
    // SAFETY: the API's contract.
    unsafe {
        assert_eq!(worker::ucp_worker_create(open_context(), &zeroed(), &mut worker), Status::OK);
        assert_eq!(worker::ucp_worker_get_address(worker, &mut address, &mut 0), Status::OK);
        let field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        let params = ucp_ep_params_t { field_mask, address, ..zeroed() };
        assert_eq!(endpoint::ucp_ep_create(worker, &params, &mut ep), Status::OK);
        for _ in 0..SENDS {
            tag::ucp_tag_recv_nbx(worker, null_mut(), 0, 7, u64::MAX, &zeroed());
            tag::ucp_tag_send_nbx(ep, null(), 0, 7, &zeroed());
            worker::ucp_worker_progress(worker);
        }
    }
}

/// The profile is saved at exit, so the calls are made by a child.
#[test]
fn calls_that_have_short_cuts_are_timed_under_their_own_names() {
    const CHILD: &str = "RUCX_TEST_TIMED";
    if env::var_os(CHILD).is_some() {
        return send_to_itself();
    }
    let file = env::temp_dir().join(format!("rucx-{:x}.prof", ucs::random::u64()));
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]).env(CHILD, "1");
    child.envs([("UCX_TLS", "self"), ("UCX_PROFILE_MODE", "accum"), ("UCX_LOG_LEVEL", "trace")]);
    let output = child.env("UCX_PROFILE_FILE", &file).output().unwrap();
    let log = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{log}");
    let profile = Profile::load(&file).unwrap();
    fs::remove_file(file).unwrap();

    for name in ["ucp_tag_send_nbx", "ucp_tag_recv_nbx", "ucp_worker_progress"] {
        let mut totals = profile.locations.iter().zip(&profile.threads[0].totals);
        let total = totals.find(|(place, _)| place.kind == Kind::ScopeEnd && place.name == name);
        assert_eq!(total.map(|(_, total)| total.count), Some(SENDS), "{name}: {profile:?}");
    }
    assert_eq!(log.matches("calling ucp_tag_send_nbx").count() as u64, SENDS, "{log}");
    assert!(!log.contains("calling ucp_worker_progress"), "{log}");
}

#[test]
fn a_released_handle_is_refused() {
    use crate::support::handle::{self, Handle};
    struct Thing;
    impl Handle for Thing {
        type Target = u64;
        const NAME: &str = "thing";
    }
    // The second round mostly gets the first one's address, which must be live again.
    for _ in 0..2 {
        let thing = handle::give::<Thing>(7);
        // SAFETY: it came from `give`.
        assert_eq!(unsafe { handle::take(thing) }, Ok(Box::new(7)));
        assert!(handle::address(thing).unwrap_err().cause().contains("already been released"));
    }
}
