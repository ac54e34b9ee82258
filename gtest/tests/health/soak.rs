//! Runs the program in `soak/`: eight ranks that are killed, stopped, reset and starved of packets.

use std::time::Duration;

use gtest::{CProgram, Job, Result, Tree, Trial};
use gtest::{log, long_test, peers, test};

pub fn trials() -> Vec<Trial> {
    vec![
        test("soak::40_faults", || soak("40_faults", Duration::from_secs(300))),
        long_test("soak::1000_faults", || soak("1000_faults", Duration::from_secs(3600))),
    ]
}

fn soak(case: &str, time_limit: Duration) -> Result {
    let tree = Tree::under_test()?;
    peers::program("nft", "nftables")?;
    let program =
        CProgram::of_folder("tests/health/soak").with_support().against(&tree)?.build()?;
    // The killed ranks must leave nothing behind.
    let script = r#""$0" "$1" && ! ls -A /dev/shm | grep . && ! ipcs -m | grep ^0x"#;
    let job = Job::new("sh").args(["-c", script]).arg(program).arg(case);
    let output = job.libraries(&tree).time_limit(time_limit).run()?;
    output.after("soak:").for_each(|line| println!("{line}"));
    log::ensure_clean(&output)
}
