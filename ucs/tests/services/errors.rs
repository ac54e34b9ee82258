use nix::errno::Errno;
use ucs::{Error, Status};

#[test]
fn an_error_reads_as_context_cause_and_remedy() {
    let size = 3;
    let error = ucs::error!(INVALID_PARAM, "bad size {size}").with_remedy("use 4").context("put");
    assert_eq!(error.to_string(), "put: bad size 3; use 4");
    assert_eq!((error.status(), error.cause()), (Status::INVALID_PARAM, "put: bad size 3"));
}

#[test]
fn system_errors_get_a_status_that_does_not_invite_a_retry() {
    let error = Error::os("cannot open a socket", Errno::EMFILE);
    assert_eq!(error.status(), Status::EXCEEDS_LIMIT);
    assert!(error.remedy().unwrap().contains("ulimit -n"));
    assert_eq!(Error::os("send", Errno::EPIPE).status(), Status::CONNECTION_RESET);
    assert_eq!(Error::os("bind", Errno::EADDRINUSE).status(), Status::BUSY);
    for errno in 1..140 {
        let status = Error::os("call", Errno::from_raw(errno)).status();
        assert!(status.is_error() && status != Status::NO_RESOURCE, "{errno}: {status:?}");
    }
}

#[test]
fn any_status_can_be_printed() {
    assert_eq!(format!("{0} {0:?}", Status::CANCELED), "Request canceled CANCELED");
    assert_eq!(Status(-99).to_string(), "Unknown error -99");
}
