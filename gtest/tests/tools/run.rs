//! `rucx-run` in front of plain programs, and the manuals. `tests/packages` has it with the MPIs.

use gtest::Trial;

use crate::{Case, cases};

const SUCCESSES: &[Case] = &[
    (
        "arguments_stay_text",
        r#"rucx-run printf '[%s]' 'a  b' '$HOME' '' --prefix -- -h '*' $'\xff' | cat -v"#,
        &["[a  b][$HOME][][--prefix][--][-h][*][M-^?]"],
    ),
    (
        "statuses",
        "for words in 'sh -c false' no-such-program /etc/passwd '--prefix /nowhere true' '--odd true'; do
            rucx-run $words 2>/dev/null; echo -n \"[$?]\"
        done",
        &["[1][127][126][125][2]"],
    ),
    (
        "other_preloads_stay_and_another_ucx_goes",
        r#"LD_PRELOAD="libm.so.6 $0/lib/../lib/libucp.so.0" rucx-run printenv LD_PRELOAD | sed "s,$0,,g;s/.*/[&]/""#,
        &["[/lib/libucp.so.0:/lib/libuct.so.0:/lib/libucs.so.0:/lib/libucm.so.0:libm.so.6]"],
    ),
    (
        "twice_is_once",
        "export OMPI_MCA_orte_fork_agent='nice -n 1'
        diff <(rucx-run env | sort) <(rucx-run rucx-run env | sort) && rucx-run env",
        &[" --rank -- nice -n 1\n"],
    ),
    (
        "the_users_settings_win",
        r#"export HOME=$TMPDIR OMPI_MCA_pml_ucx_tls=rc MPICH_NO_LOCAL=0
        mkdir ~/.openmpi; printf '\xef\xbb\xbf pml = ob1\r\n# osc = sm\r\n' > ~/.openmpi/mca-params.conf
        echo [$(rucx-run env | grep -E '^(OMPI_MCA_(pml=|osc=|opal)|MPIR)' | LC_ALL=C sort)]
        echo [$(rucx-run --no-mpi-settings env | grep -c -E 'ucx,sm|NETMOD')]"#,
        &[
            "[MPIR_CVAR_CH4_NETMOD=ucx OMPI_MCA_opal_common_ucx_devices=any OMPI_MCA_osc=ucx,sm]",
            "[0]",
        ],
    ),
    (
        "a_path_with_a_space_needs_a_link",
        r#"cd $TMPDIR; mkdir -p 'my tree/bin'; cp "$0/bin/rucx-run" 'my tree/bin'; ln -s "$0/lib" 'my tree'
        ln -s 'my tree' link; link/bin/rucx-run true
        link/bin/rucx-run --prefix link grep -c librucx /proc/self/maps > /dev/null && echo linked"#,
        &["my tree\" holds ' '", "give --prefix a symbolic link", "linked"],
    ),
    (
        "each_tool_has_a_manual_and_completions",
        r#"cd "$0/share"; for tool in $(ls ../bin); do
            grep -q '^.SH OPTIONS' man/man1/$tool.1 && grep -q "^#compdef $tool" zsh/site-functions/_$tool &&
                grep -q "^complete -c $tool" fish/vendor_completions.d/$tool.fish &&
                . bash-completion/completions/$tool && complete -p $tool || exit
        done"#,
        &[" rucx-run\n", " ucx_info\n", " ucx_perftest\n", " ucx_read_profile\n"],
    ),
];

const FAILURES: &[Case] = &[
    ("no_command", "rucx-run", &["Usage: rucx-run"]),
    ("no_such_manual", "rucx-run --generate pdf", &["man, bash, zsh, fish"]),
];

pub fn trials() -> Vec<Trial> {
    cases("run", SUCCESSES, FAILURES)
}
