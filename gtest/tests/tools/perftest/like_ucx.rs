//! The tests and flags of UCX's help, on both tools.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use gtest::{Result, Trial, ensure, long_test, peers, test};

use crate::{ours, script, shapes};

/// Sets `$uct` and `$ucp` to the names of the tests in a help text of UCX's.
const NAMES: &str = r#"
    names() { sed -n "s/^ *\([a-z_]*\) - $1 .*/\1/p" <<<"$help"; }
    uct=$(names UCT) ucp=$(names UCP)
    export UCX_TLS=posix,self,tcp; cd $TMPDIR"#;

/// Each is a test with the flags that apply to it. Together they have every flag that both tools
/// honour for host memory, and the examples in UCX's help.
const FLAGS: &str = "
    example -t tag_bw -s 65536 -n 100
    list -t tag_bw -s 16,48,8192,8192,14 -D iov,iov -i 8192
    compact -t tag_lat -s 1024:16 -D iov,contig -m host,host
    tags -t tag_bw -C -U -O 4 -z -B -M multi
    sleeping -t tag_lat -I -E sleep -M serialized
    failures -t tag_sync_lat -e -E poll
    threads -t tag_bw -T 2
    streams -t stream_bw -r recv_data
    headers -t ucp_am_bw -H 16 -y
    unattended -t ucp_put_bw -o
    credit -t am_bw -x posix -d memory -W 16 -D shortiov -s 8,8 -A thread_mutex
    lent -t am_bw -x tcp -d lo -D zcopy -H 16 -s 1000";

/// Each number becomes a mark at the column where it ends, and its decimals.
fn table_shape(line: &str) -> Option<String> {
    let decimals = |cell: &str| {
        let places = cell.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        cell.trim().parse::<f64>().ok().map(|_| places)
    };
    // How many of these come is a matter of time.
    if line.starts_with("[thread") {
        return None;
    }
    if line.starts_with(['+', '|']) {
        return Some(line.into());
    }
    if line.contains(',') {
        let padded = |cell: &str| cell.starts_with(' ');
        let mark = |cell: &str| {
            decimals(cell).map_or(cell.into(), |places| format!("{}.{places}", padded(cell)))
        };
        return Some(Vec::from_iter(line.split(',').map(mark)).join(","));
    }
    let mut end = 0;
    let cells = line.split(' ').filter_map(|cell| {
        end += cell.len() + 1;
        let word = || cell.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        (!cell.is_empty())
            .then(|| decimals(cell).map_or_else(word, |places| format!("{end}.{places}")))
    });
    Some(cells.collect::<Vec<_>>().join(" "))
}

fn help_of_ucx() -> Result<String> {
    static HELP: OnceLock<Result<String>> = OnceLock::new();
    let read = || Ok(script(&peers::reference_ucx()?, "ucx_perftest -h || :").run()?.text);
    HELP.get_or_init(read).clone()
}

fn tables_are_laid_out_as_ucx_does(commands: &str, least_lines: usize) -> Result {
    let help = help_of_ucx()?.replace('\'', "");
    let commands = format!("help='{help}' flags='{FLAGS}'{NAMES}; set -e\n{commands}");
    let [ours, theirs] = shapes(&commands, table_shape)?;
    let difference = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs);
    ensure!(
        ours.len() >= least_lines && ours == theirs,
        "first: {difference:#?}\nrucx has {ours:#?}\nUCX has {theirs:#?}"
    );
    Ok(())
}

fn every_flag_is_known() -> Result {
    let flags = |help: &str| -> BTreeSet<String> {
        let starts = help.lines().filter_map(|line| line.split_whitespace().next());
        let flags = starts.filter_map(|word| word.get(..2)).filter(|word| word.starts_with('-'));
        flags.map(Into::into).collect()
    };
    let (ours, theirs) = (flags(&ours("ucx_perftest -h")?.success()?.text), flags(&help_of_ucx()?));
    let missing = Vec::from_iter(theirs.difference(&ours));
    ensure!(theirs.len() > 35 && missing.is_empty(), "rucx lacks {missing:?} of {theirs:?}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let name = |name: &str| format!("tools::perftest::like_ucx::{name}");
    let each_test = r#"{
            for t in $uct; do echo $t -t $t -x posix -d memory $([[ $t != get* ]] || echo -D bcopy); done
            for t in $ucp; do echo $t -t $t; done
        } >tests"#;
    let mut trials = vec![test(name("flags"), every_flag_is_known)];
    for (case, least_lines, commands) in [
        ("every_test", 57, &*format!("{each_test}; ucx_perftest -l -n 1000 -w 10 -b tests")),
        ("every_flag", 17, "echo \"$flags\" >tests; ucx_perftest -l -n 1000 -w 10 -f -q -b tests"),
        (
            "transport",
            14,
            "ucx_perftest -l -t am_lat -x posix -d memory -D bcopy -n 1000 -R 99.5 -c 0",
        ),
        ("csv", 11, "ucx_perftest -l -t ucp_am_bw -n 999 -w 10 -s 100 -O 8 -v -f -N"),
        (
            "csv_batches",
            5,
            "printf 'a -t tag_bw\nb -t ucp_get\n' >one; printf 'c -n 500\nd -n 600 -T 2\n' >two
            ucx_perftest -l -v -f -b one -b two",
        ),
        (
            "two_sides",
            16,
            "serve -p 4000; ucx_perftest 127.0.0.1 -p 4000 -t tag_bw -n 100 -w 1; cat <&3",
        ),
    ] {
        let commands = commands.to_owned();
        trials.push(test(name(case), move || {
            tables_are_laid_out_as_ucx_does(&commands, least_lines)
        }));
    }
    let each_box =
        format!("{each_test}; while read -r _ t; do ucx_perftest -l -n 1000 $t; done <tests");
    trials.push(long_test(name("every_box"), move || {
        tables_are_laid_out_as_ucx_does(&each_box, 26 * 14)
    }));
    trials
}
