use std::fmt::Debug;
use std::time::Duration;

use proptest::prelude::*;
use ucs::config::{AllowList, Auto, PortRange, Size, Ternary, Value};

#[track_caller]
fn reads<T: Value + Debug + PartialEq>(texts: &[&str], value: T) {
    for text in texts {
        assert_eq!(T::parse(text).as_ref(), Ok(&value), "{text:?}");
        let untidy = format!("\u{feff} \"{}\"\r", text.to_uppercase());
        assert_eq!(T::parse(&untidy).as_ref(), Ok(&value), "{untidy:?}");
    }
}

#[track_caller]
fn refuses<T: Value + Debug>(texts: &[&str]) {
    for text in texts {
        assert!(T::parse(text).expect_err(text).contains(T::SYNTAX));
    }
}

#[test]
fn sizes() {
    reads(&["8k", "8kb", "8 KiB", "8192", "8192b"], Size(8192));
    reads(&["1.5m"], Size(3 << 19));
    reads(&["inf"], Size::INFINITE);
    refuses::<Size>(&["", "k", "-1", "8x", "8ib", "8kk", "nan", "16e", "1e30", "auto", "8 8"]);
    let printed = [0, 1536, 8192, 3 << 30].map(|bytes| Size(bytes).to_string());
    assert_eq!(printed, ["0", "1536", "8K", "3G"]);
}

#[test]
fn times() {
    reads(&["120", "120s", "2m", "120000 ms"], Duration::from_secs(120));
    reads(&["0.5us", "500ns"], Duration::from_nanos(500));
    reads(&["inf"], Duration::MAX);
    refuses::<Duration>(&["", "s", "-1s", "1d", "1e99"]);
}

#[test]
fn counts_switches_and_ports() {
    reads(&["inf", "65535", "0xffff"], u16::MAX);
    refuses::<u16>(&["65536", "-1", "1.5", "8k", ""]);
    reads(&["y", "yes", "on", "1", "true"], true);
    reads(&["n", "no", "off", "0", "false"], false);
    refuses::<bool>(&["try", "2", ""]);
    reads(&["try"], Ternary::Try);
    refuses::<Ternary>(&["perhaps"]);
    reads(&["auto"], Auto::<u32>::Auto);
    reads(&["7"], Auto::Is(7u32));
    reads(&["5-9", "5 - 9"], PortRange { first: 5, last: 9 });
    refuses::<PortRange>(&["9-5", "1-65536", "1-", "1-2-3"]);
}

#[test]
fn ranges_of_names() {
    let list = AllowList::parse("^mlx5_[0-1]:1, eth[09-10]").unwrap();
    assert_eq!(list.to_string(), "^mlx5_0:1,mlx5_1:1,eth9,eth10");
    for text in ["a[1-0]", "a[0-1", "a[x]", "a[0-1][2-3]"] {
        assert_eq!(AllowList::parse(text).unwrap().names(), [text]);
    }
    assert!(AllowList::parse("a[0-128]").unwrap_err().contains("at most 128"));
    assert_eq!(AllowList::parse_without_ranges("a[0-1]").unwrap().names(), ["a[0-1]"]);
}

#[test]
fn allow_lists() {
    let allowed = |list: &str| {
        let list = AllowList::parse(list).unwrap();
        let names = ["tcp", "posix", "enP1s0"].into_iter();
        Vec::from_iter(names.filter(|&name| list.allows(|listed| listed == name))).join(" ")
    };
    assert_eq!(allowed("ALL"), "tcp posix enP1s0");
    assert_eq!(allowed(" 'TCP' , 'enP1s0'"), "tcp enP1s0");
    assert_eq!(allowed("\"^ tcp,^posix,\"\r"), "enP1s0");
    assert_eq!(allowed("^all"), "");
    assert!(AllowList::parse("tcp,^posix").is_err());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_printed_size_reads_back(bytes: usize, shift in 0..64u32) {
        let size = Size(bytes << shift);
        prop_assert_eq!(Size::parse(&size.to_string()), Ok(size));
    }

    #[test]
    fn a_printed_list_reads_back(text in "[a-c^, é]{0,12}") {
        if let Ok(list) = AllowList::parse(&text) {
            prop_assert_eq!(AllowList::parse(&list.to_string()), Ok(list));
        }
    }
}
