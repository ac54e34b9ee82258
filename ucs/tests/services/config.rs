use std::fs;

use ucs::Status;
use ucs::config::{self, AllowList, Auto, Config, Effect, PrintFlags, Size, Source};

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

fn load(config: &mut Config, text: impl AsRef<[u8]>) -> ucs::Result<()> {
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
                [Other CPU]\nCPU model=Abacus\nUCX_C=5\n[All]\nUCX_D=6";
    load(&mut config, text).unwrap();
    let expected = [("A", "2 #3"), ("B", "4"), ("D", "6"), ("TLS", "tcp")];
    assert_eq!(Vec::from_iter(config.iter()), expected);
}

#[test]
fn a_file_saved_as_utf16_or_written_with_colons_reads_the_same() {
    let units = || "\u{feff}# ended by CR alone\rUCX_A = 1\r\nUCX_B: mlx5_0:1\r\n".encode_utf16();
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        let mut config = Config::default();
        load(&mut config, Vec::from_iter(units().flat_map(encode))).unwrap();
        assert_eq!(Vec::from_iter(config.iter()), [("A", "1"), ("B", "mlx5_0:1")]);
    }
}

#[test]
fn an_apostrophe_inside_a_word_hides_no_comment() {
    let mut config = Config::default();
    load(&mut config, "UCX_A=/home/o'neil/log # why\nUCX_B='1 #2' ; why").unwrap();
    assert_eq!(Vec::from_iter(config.iter()), [("A", "/home/o'neil/log"), ("B", "1 #2")]);
}

#[test]
fn a_section_counts_while_its_conditions_hold() {
    let (vendor, mut config) = (ucs::machine::cpu().vendor.to_uppercase(), Config::default());
    let text = format!(
        "[a]\ncpu vendor = {vendor}\nProduct name=*\nA=1\nCPU model=Abacus\nCPU model=*\nB=2\n[b]\nC=3"
    );
    load(&mut config, text).unwrap();
    assert_eq!(Vec::from_iter(config.iter()), [("A", "1"), ("C", "3")]);
}

#[test]
fn a_prefix_outranks_the_place_and_the_place_an_old_name() {
    let variables = [("UCX_TLS", "b"), ("UCX_MAX_RNDV_LANES", "3"), ("UCX_RCACHE_MAX_SIZE", "1m")];
    let mut config =
        from(Some("App"), &[&variables[..], &[("UCX_IB_RCACHE_MAX_SIZE", "2m")]].concat());
    load(&mut config, "App_UCX_TLS=a\nOTHER_UCX_TLS=c\nUCC_TLS=d\nUCX_MAX_RNDV_RAILS=4").unwrap();
    let expected = [("MAX_RNDV_RAILS", "3"), ("RCACHE_MAX_SIZE", "1m"), ("TLS", "a")];
    assert_eq!(Vec::from_iter(config.iter()), expected);
}

#[test]
fn a_wrong_value_or_line_is_reported_with_its_place() {
    let mut config = Config::default();
    load(&mut config, "\nUCX_RNDV_THRESH=lots").unwrap();
    let error = Settings::read(&config).unwrap_err();
    assert!(error.cause().contains(":2: invalid UCX_RNDV_THRESH=\"lots\""), "{error}");
    for line in ["[open", "UCX_TLS=\"tcp", "=tcp", "CPU colour=red", "UCX-TLS=tcp"] {
        let error = load(&mut config, format!("# first\r\n{line}")).unwrap_err();
        assert!(error.cause().contains(":2: "), "{line}: {error}");
    }
}

#[test]
fn a_setting_has_one_of_five_effects() {
    let level = config::Declaration { name: "IB_SL", ..Settings::DECLARED[0] };
    let declared = [level];
    let of = |name| Effect::of(name, &declared);
    assert_eq!(
        [of("ucx_ib_sl"), of("DC_MLX5_SL")],
        [Effect::Honoured(&level), Effect::Narrows(&level)]
    );
    assert!(matches!(of("RC_MLX5_TM_ENABLE"), Effect::Ignored(why) if why.starts_with("Tags")));
    assert_eq!([of("IB_GID_INDEX"), of("PIGEON_TM_ENABLE")], [Effect::Unloaded, Effect::Unknown]);
}

#[test]
fn a_bad_file_is_refused_whole_and_a_missing_one_is_fine() {
    let mut config = Config::default();
    let error = load(&mut config, "UCX_A=1\n\nUCX_TLS tcp\n").unwrap_err();
    assert!(error.cause().ends_with(":3: expected NAME=value"), "{error}");
    let error = load(&mut config, "A=1\n".repeat(300_000)).unwrap_err();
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
    let config = from(None, &[("UCX_TLS", "^tcp #1")]);
    let text = config::print("Title", Settings::DECLARED, &config, PrintFlags::all());
    assert!(text.contains("#\n# Title\n#\n\n#\n# Transports.\n#  - indented\n#\n"), "{text}");
    assert!(text.ends_with("syntax:    [auto|get_zcopy]\n#\n# UCX_RNDV_SCHEME=auto\n\n"), "{text}");
    let mut reread = Config::default();
    load(&mut reread, &text).unwrap();
    assert!(reread.iter().eq(config.iter()));
}
