use std::fs;

use ucs::config::Config;

const TEST: &str = "logging::levels_files_and_warnings_follow_the_environment";

fn log_a_little() {
    if let Err(error) = ucs::logging::init() {
        log::error!("{error}");
    }
    log::info!("first\nsecond");
    for _ in 0..2 {
        Config::from_env(None).warn_unknown(&ucs::process_settings());
    }
}

/// The level and the message of each line that is logged.
fn messages(text: &str) -> Vec<String> {
    text.lines().filter_map(|line| Some(line.split_once(" UCX  ")?.1.to_owned())).collect()
}

fn logged_with(variables: &[(&str, &str)]) -> Vec<String> {
    let output = crate::rerun(TEST, variables).output().unwrap();
    assert!(output.status.success());
    messages(&String::from_utf8(output.stdout).unwrap())
}

#[test]
fn levels_files_and_warnings_follow_the_environment() {
    if crate::is_rerun() {
        return log_a_little();
    }
    let (info, nothing) = (["INFO  first", "INFO  second"], [""; 0]);
    assert_eq!(logged_with(&[("UCX_LOG_LEVEL", "diag"), ("UCX_IB_SL", "1")]), nothing);
    assert_eq!(logged_with(&[("UCX_LOG_LEVEL", " Data\r")]), info);
    assert!(logged_with(&[("UCX_LOG_LEVEL", "loud")])[0].contains("\"loud\": expected [fatal|"));
    assert!(logged_with(&[("UCX_LOG_FILE", "/")])[0].contains("UCX_LOG_FILE: cannot open /"));

    let warnings = logged_with(&[("UCX_TSL", "tcp")]);
    assert!(matches!(&warnings[..], [only] if only.contains("UCX_TSL (maybe: UCX_TLS?)")));
    assert_eq!(logged_with(&[("UCX_TSL", "tcp"), ("UCX_WARN_UNUSED_ENV_VARS", "n")]), nothing);

    let stem = crate::scratch("log");
    let template = format!("{stem}.%i.%%.%z");
    assert_eq!(logged_with(&[("UCX_LOG_LEVEL", "info"), ("UCX_LOG_FILE", &template)]), nothing);
    let path = format!("{stem}.{}.%.%z", nix::unistd::geteuid());
    assert_eq!(messages(&fs::read_to_string(&path).unwrap()), info);
    fs::remove_file(path).unwrap();
}
