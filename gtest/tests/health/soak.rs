//! Runs the program in `soak/`: eight ranks that are killed, stopped, reset and starved of packets.

use std::time::Duration;

use gtest::{CProgram, Job, Result, Tree, Trial};
use gtest::{files_in, log, long_test, peers, source_path, test};

pub fn trials() -> Vec<Trial> {
    vec![
        test("soak::40_faults", || soak("40_faults", Duration::from_secs(300))),
        long_test("soak::1000_faults", || soak("1000_faults", Duration::from_secs(3600))),
    ]
}

fn soak(case: &str, time_limit: Duration) -> Result {
    let (tree, support) = (Tree::under_test()?, source_path("c/support"));
    peers::program("nft", "nftables")?;
    let mut sources = files_in(&source_path("tests/health/soak"), "c");
    let program = CProgram::new(sources.remove(0))
        .sources(sources.into_iter().chain(files_in(&support, "c")))
        .flags(["-I".into(), support])
        .against(&tree)?
        .build()?;
    // The killed ranks must leave nothing behind.
    let script = r#""$0" "$1" && ! ls -A /dev/shm | grep . && ! ipcs -m | grep ^0x"#;
    let job = Job::new("sh").args(["-c", script]).arg(program).arg(case);
    let output = job.libraries(&tree).time_limit(time_limit).run()?;
    output.after("soak:").for_each(|line| println!("{line}"));
    log::ensure_clean(&output)
}
