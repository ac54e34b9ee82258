use std::fs;

use ucs::Status;
use ucs::config::{self, AllowList, Auto, Config, PrintFlags, Size, Source};

ucs::choice! {
    enum Scheme { Auto = "auto", Get = "get_zcopy" | "get" }
}

ucs::settings! {
    struct Settings {
        /// Transports.
        ///  - indented
        tls: AllowList = ("TLS", "all"),
        /// Threshold.
        threshold: Auto<Size> = ("RNDV_THRESH", "auto"),
        /// Scheme.
        scheme: Scheme = ("RNDV_SCHEME", "auto"),
    }
}

fn from(prefix: Option<&str>, variables: &[(&str, &str)]) -> Config {
    Config::from_variables(prefix, variables.iter().map(|&(n, v)| (n.into(), v.into())))
}

fn load(config: &mut Config, text: &str) -> ucs::Result<()> {
    let path = crate::scratch("settings");
    fs::write(&path, text).unwrap();
    let result = config.load_file(&path);
    fs::remove_file(path).unwrap();
    result
}

#[test]
fn a_prefixed_variable_wins_and_defaults_fill_the_rest() {
    let variables = [("A_UCX_TLS", "a"), ("UCX_TLS", "b"), ("UCX_RNDV_SCHEME", "Get")];
    let Settings { tls, threshold, scheme } = Settings::read(&from(Some("A"), &variables)).unwrap();
    assert_eq!((tls.to_string(), threshold, scheme), ("a".into(), Auto::Auto, Scheme::Get));
    assert_eq!(from(None, &variables).get("TLS").unwrap(), "b");
}

#[test]
fn an_error_names_the_variable_the_value_and_the_choices() {
    let error = Settings::read(&from(None, &[("UCX_RNDV_SCHEME", "pull")])).unwrap_err();
    assert_eq!(error.to_string(), r#"invalid UCX_RNDV_SCHEME="pull": expected [auto|get_zcopy]"#);
}

#[test]
fn a_file_yields_to_the_environment() {
    let mut config = from(None, &[("UCX_TLS", "tcp")]);
    let text = "\u{feff}# tuning\r\nUCX_TLS=sm\r\nUCX_A=1\r\nexport ucx_a = \"2 #3\" # why\r\nB=4\n\
                [Other CPU]\nCPU model=Grace\nUCX_C=5\n[All]\nUCX_D=6";
    load(&mut config, text).unwrap();
    let expected = [("A", "2 #3"), ("B", "4"), ("D", "6"), ("TLS", "tcp")];
    assert_eq!(Vec::from_iter(config.iter()), expected);
}

#[test]
fn a_bad_file_is_refused_whole_and_a_missing_one_is_fine() {
    let mut config = Config::default();
    let error = load(&mut config, "UCX_A=1\n\nUCX_TLS tcp\n").unwrap_err();
    assert!(error.cause().ends_with(":3: expected NAME=value"), "{error}");
    let error = load(&mut config, &"A=1\n".repeat(300_000)).unwrap_err();
    assert_eq!(error.status(), Status::EXCEEDS_LIMIT);
    assert_eq!(config.load_file(crate::scratch("missing")), Ok(()));
    assert_eq!(config.iter().count(), 0);
}

#[test]
fn the_names_that_ucx_accepts_are_known() {
    for name in ["UCX_IB_GID_INDEX", "RC_MLX5_TM_ENABLE", "MM_SEG_SIZE", "CUDA_IPC_CACHE", "TLS"] {
        assert!(config::is_known(name, &[]), "{name}");
    }
    for name in ["TSL", "TCP_GID_INDEX", "", "-TLS"] {
        assert!(!config::is_known(name, Settings::DECLARED), "{name}");
    }
}

#[test]
fn printed_settings_are_a_settings_file() {
    let (mut text, config) = (Vec::new(), from(None, &[("UCX_TLS", "^tcp")]));
    config::print(&mut text, "Title", Settings::DECLARED, &config, PrintFlags::all()).unwrap();
    let text = String::from_utf8(text).unwrap();
    assert!(text.contains("#\n# Title\n#\n\n#\n# Transports.\n#  - indented\n#\n"), "{text}");
    assert!(text.ends_with("syntax:    [auto|get_zcopy]\n#\n# UCX_RNDV_SCHEME=auto\n\n"), "{text}");
    let mut reread = Config::default();
    load(&mut reread, &text).unwrap();
    assert!(reread.iter().eq(config.iter()));
}
