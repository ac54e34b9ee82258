//! Command lines, and what each must say.

use crate::Case;

pub const SUCCESSES: &[Case] = &[
    (
        "closed_pipe",
        "exec 4> >(:); wait $!; echo \"[$(ucx_perftest -l -t tag_lat 2>&1 >&4)$?]\"",
        &["[0]"],
    ),
    (
        "grouping",
        "ucx_perftest -l -t tag_bw -n 1000 -N -c 0 -O 3",
        &[" 1,000 ", "Window size:  3 "],
    ),
    (
        "any_case",
        "ucx_perftest -l -t TAG_BW -n 1 -s 1K,8:2 -D IOV -m HOST -E Poll",
        &["size: 1040 "],
    ),
    (
        "idle_flags",
        "ucx_perftest -l -t tag_lat -n 1 -x tcp -z -B -A signal -L warp -W 3 -o -O 4",
        &[
            "-x has no effect on tag_lat",
            "-z has",
            "-B has",
            "-A has",
            "-L has",
            "-W has",
            "-o has",
            "-O has",
        ],
    ),
    (
        "quiet",
        "echo \"[$(ucx_perftest -q -l -t am_lat -x pigeon -z 2>&1 >/dev/null)$?]\"",
        &["[1]"],
    ),
    (
        "extra_and_percentiles",
        "UCX_TLS=sysv ucx_perftest --local -t tag_bw -n 9 -X --percentiles",
        &["  sysv/memory\n", " p99.9 "],
    ),
    (
        "live_progress",
        "exec 4< <(exec ucx_perftest -l -t tag_bw -n 0 -w 1 --progress 2>&1); grep -m1 -B9 ' done, ' <&4",
        &["tag_bw of 8 bytes: starting", "[thread 0] ", " usec"],
    ),
    (
        "batch_as_people_save_it",
        r#"ucx_perftest -l -n 7 -v -b <(printf '\xef\xbb\xbf# A\r\n\r\n a,"b" \t-t tag_bw # B\r\n=c -t TAG_LAT -n 9')"#,
        &["\n\"a,\"\"b\"\"\",   7,", "\n\"'=c\",   9,"],
    ),
    (
        "batch_with_lone_crs",
        r"ucx_perftest -l -n 7 -v -b <(printf 'a -t tag_bw # A\rb -t tag_lat\r')",
        &["\na,   7,", "\nb,   7,"],
    ),
    (
        "sweep",
        "ucx_perftest -l -t tag_bw --sweep 1k:3k -n 5 -v --percentiles",
        &["size,iterations,", ",p99.9_lat,max_lat\n1024,   5,", "\n2048,   5,", "\n3072,   5,"],
    ),
    (
        "data_alone_on_the_output",
        r#"export UCX_LOG_LEVEL=info; t() { ucx_perftest --local -t tag_bw -n 1 "$@" 2>/dev/null; }
        echo "[$(t --json - | grep -c ' INFO ')] [$(UCX_LOG_LEVEL=warn t -v -f | wc -l)]""#,
        &["[0] [2]"],
    ),
    (
        "alone_in_a_job",
        "PMI_RANK=0 PMI_SIZE=1 serve; ucx_perftest 127.0.0.1 -t tag_bw -n 1",
        &["Final:"],
    ),
];

pub const FAILURES: &[Case] = &[
    ("wrong_flag", "ucx_perftest -Q", &["argument '-Q'"]),
    ("unknown_device", "UCX_NET_DEVICES=eth9 ucx_perftest", &["'eth9'", "choose from lo"]),
    ("no_test", "ucx_perftest -l || ucx_perftest -l -t pigeon", &["choose a test with -t: am_lat", "'pigeon'"]),
    (
        "absent_parts_of_ucx",
        "ucx_perftest -K mlx5_0:1 || ucx_perftest lid:4 -t tag_lat || ucx_perftest -g ::1 ||
        ucx_perftest -l -t tag_lat -a cuda || ucx_perftest -l -t tag_lat -m rocm",
        &["management datagrams", "no daemon", "from a GPU's kernel", "no other memory"],
    ),
    (
        "impossible_sizes",
        "t() { ucx_perftest -l -t \"$@\"; }; t ucp_fadd -s 16 || t stream_bw -s 0 || t tag_bw -s 2T ||
        t tag_bw -s 8,16 -i 8 || t am_lat -x posix -s 4 || t am_bw -x posix -s 1M || t ucp_am_bw -H 1G",
        &["-s 4 or -s 8", "at least 1", "up to 1T", "stride of 8", "header of 8", "short message of posix/memory has at most", "a header (-H) has at most"],
    ),
    ("no_room", "ulimit -v 8000000; ucx_perftest -l -t tag_lat -s 1T", &["no room for"]),
    (
        "transports_that_cannot",
        "t() { ucx_perftest --local -t \"$@\"; }; t am_lat || t am_lat -x pigeon || t am_lat -x tcp -d eth9 ||
        t am_lat -x cma || t put_bw -x tcp || t fadd -x cma || t am_lat -x self",
        &["needs a transport (-x)", "no transport \"pigeon\"", "with -d: lo", "carries no messages", "has no puts", "no such atomic", "use -l"],
    ),
    (
        "cpus",
        "ucx_perftest -l -t tag_lat -c 0,1023 || ucx_perftest -l -t tag_lat -c 0 -T 2",
        &["cannot run on the CPUs [0, 1023]", "need a CPU each"],
    ),
    (
        "batch_files",
        r"cd $TMPDIR; printf 'a -t tag_bw\n\nb -s many\n' >size; echo 'a -p 1' >port; echo '-t tag_bw' >name
        echo '# nothing' >empty; printf 'a\0 \0' >wide; yes a | head -999 >long
        t() { ucx_perftest -l -b $@; }
        t size || t port || t name || t empty || t wide || t absent || t /dev/zero || t long -b long",
        &["size:3: invalid value 'many'", "port:1: unexpected argument '-p'", "name:1: a line starts with a name", "empty has no test", "wide is not plain text", "cannot read the batch file absent", "over the limit of 1M", "more than 100000 tests"],
    ),
    (
        "control_character_in_a_name",
        r"ucx_perftest -l -t tag_bw -b <(printf 'a\n\032')",
        &[":2: the name ", " has a control character"],
    ),
    (
        "one_test_of_a_batch",
        r"serve; ucx_perftest 127.0.0.1 -n 3 -f -b <(printf 'a -t put_bw -x tcp\nb -t ucp_add -s 1\nc\nd -t tag_bw\n') ||
        { cat <&3; wait $server; }",
        &["a, put_bw of 8 bytes: tcp/lo has no puts", "b, ucp_add", "c: choose a test", "\nd   ", "3 of 4 tests have failed"],
    ),
    (
        "files",
        "cd $TMPDIR; echo mine >old; t() { ucx_perftest -l -t tag_bw -n 1 \"$@\"; }
        t --json old || t --svg no/plot || t --json a --svg a || ucx_perftest --calibrate old || ! cat old",
        &["old exists: --force replaces it\nucx_perftest: cannot write no/plot", "the same file\nucx_perftest: old exists", "\nmine\n"],
    ),
    (
        "files_before_measuring",
        "cd $TMPDIR; : >old; t() { ucx_perftest -l -t tag_bw -n 0 \"$@\"; }
        t --json a --svg ./a --force || t --json new/ || t --json old/a",
        &["the same file", "new/ is a folder", "cannot write old/a"],
    ),
    ("one_cpu_to_calibrate", "ucx_perftest --calibrate - -c 0", &["needs two CPUs"]),
    ("three_ranks", "PMI_RANK=0 PMI_SIZE=3 ucx_perftest -t tag_lat", &["two ranks, and this job has 3"]),
    ("no_server", "ucx_perftest 127.0.0.1 -t tag_lat", &["cannot reach a server at 127.0.0.1:13337"]),
    ("port_in_use", "serve -p 4000; ucx_perftest -p 4000", &["cannot listen on port 4000"]),
    (
        "stranger",
        "serve; exec 4<>/dev/tcp/127.0.0.1/13337; printf '%99s' >&4; cat <&3; wait $server",
        &[" is not rucx "],
    ),
    (
        "device_of_the_server",
        "serve -d eth9; ucx_perftest 127.0.0.1 -t am_lat -x tcp -d lo",
        &["the peer at 127.0.0.1:13337 has failed: choose a device of tcp with -d: lo"],
    ),
    (
        "no_common_transport",
        "UCX_TLS=tcp serve; UCX_TLS=posix ucx_perftest 127.0.0.1 -t tag_lat || wait $server",
        &["no transport reaches"],
    ),
    (
        "lost_server",
        "serve; ucx_perftest 127.0.0.1 -t tag_bw -T 2 -n 0 -w 1 |
            { read -r _; kill -KILL $server; cat; }",
        &["lost the peer at 127.0.0.1:13337"],
    ),
    (
        "lost_client",
        "serve; exec 4< <(exec ucx_perftest 127.0.0.1 -t tag_lat -n 0 -w 1)
        read -r _ <&4; kill -KILL $!; cat <&3; wait $server",
        &["lost the peer at 127.0.0.1:"],
    ),
];
