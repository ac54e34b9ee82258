/* One benchmark for any library with UCX's ABI: LD_LIBRARY_PATH chooses which. */
#include "bench.h"

#include <ctype.h>
#include <getopt.h>

enum { MAX_SIZES = 64, MAX_SIZE = 1 << 30, MAX_SECONDS = 600, EXIT_USAGE = 2 };

static const struct test *const TESTS[] = {
    &tag_lat,     &tag_sync_lat,  &tag_rate,         &tag_bw,        &am_lat,    &am_bw,
    &stream_lat,  &put_lat,       &put_alloc_lat,    &put_bw,        &get_lat,   &fadd_lat,
    &one_message, &match_posted,  &match_unexpected, &idle_progress, &ep_memory, &crowd_time,
    &crowd_memory, &init_time,    &init_memory,      &thread_rate,   &line_lat,  &memcpy_bw,
    &socket_lat,  &socket_bw};
static const char *const UNITS[] = {
    [LATENCY] = "us", [RATE] = "M/s", [BANDWIDTH] = "MB/s", [FOOTPRINT] = "KiB"};
static const char *const MEDIA[] = {[MEMORY] = "memory", [SOCKET] = "socket", [ALONE] = ""};

__attribute__((noreturn)) static void usage(FILE *out, int exit_code)
{
    fputs("usage: bench [OPTION...] TEST SIZE...\n"
          "       bench [OPTION...] sweep\n\n"
          "Starts two processes, pinned to the first two cores that taskset allows.\n\n"
          "  --touch        the sender writes each message, and the receiver reads it\n"
          "  --memory A[,B] host, cuda or cuda-managed, for the two processes' tagged messages;\n"
          "                 both then have a CUDA context\n"
          "  --datatype T   contiguous, iov or generic, for tagged messages\n"
          "  --no-cma       the kernel refuses copies between processes\n"
          "  --peers N      the first process also has N quiet peers\n"
          "  --seconds S    time spent measuring each size (default 0.1)\n"
          "  sweep          a table of tag latency and bandwidth by size\n\nTests:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(TESTS); i++) {
        fprintf(out, "  %-16s %s\n", TESTS[i]->name, TESTS[i]->summary);
    }
    exit(exit_code);
}

static const struct test *parse_test(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(TESTS); i++) {
        if (strcmp(name, TESTS[i]->name) == 0) {
            return TESTS[i];
        }
    }
    fprintf(stderr, "bench: there is no test \"%s\"\n", name);
    usage(stderr, EXIT_USAGE);
}

static size_t parse_size(const char *text)
{
    char *end;
    unsigned long long size = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || size > MAX_SIZE) {
        die("\"%s\" is not a number of bytes from 0 to %d", text, MAX_SIZE);
    }
    return size;
}

static double parse_seconds(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end != '\0' || !(seconds > 0 && seconds <= MAX_SECONDS)) {
        die("\"%s\" is not a number of seconds above 0 and up to %d", text, MAX_SECONDS);
    }
    return seconds;
}

static const char *const MEMORIES[] = {
    [HOST] = "host", [DEVICE] = "cuda", [MANAGED] = "cuda-managed"};
static const char *const SHAPES[] = {
    [CONTIGUOUS] = "contiguous", [IOV] = "iov", [GENERIC] = "generic"};

static int parse_choice(const char *const names[3], const char *text, size_t length)
{
    for (int i = 0; i < 3; i++) {
        if (strlen(names[i]) == length && strncmp(text, names[i], length) == 0) {
            return i;
        }
    }
    die("\"%.*s\" is not %s, %s or %s", (int)length, text, names[0], names[1], names[2]);
}

/* One line of tab-separated fields for each size: the driver reads these. */
static void print_point(struct side *side, const struct test *test, size_t size, double seconds)
{
    double value = measure(side, test, size, seconds);
    if (side->rank == 0) {
        printf("test=%s\tsize=%zu\tvalue=%.6g\tline=%.3g\tunit=%s\ttransport=%s\tversion=%s\t"
               "library=%s\n",
               test->name, size, value, side->line_microseconds, UNITS[test->figure],
               test->medium == UCP ? link_transports(side) : MEDIA[test->medium],
               ucp_get_version_string(), link_library());
    }
}

static void print_sweep(struct side *side, double seconds)
{
    if (side->rank == 0) {
        printf("%s (API %s)\n\n%9s %14s %16s  %s\n", link_library(), ucp_get_version_string(),
               "bytes", "latency, us", "bandwidth, MB/s", "transport");
    }
    for (size_t size = 8; size <= 8 << 20; size *= 4) {
        double latency = measure(side, &tag_lat, size, seconds);
        double bandwidth = measure(side, &tag_bw, size, seconds);
        if (side->rank == 0) {
            printf("%9zu %14.3f %16.1f  %s\n", size, latency, bandwidth, link_transports(side));
        }
    }
}

int main(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"touch", no_argument, NULL, 't'},
                                            {"seconds", required_argument, NULL, 's'},
                                            {"memory", required_argument, NULL, 'm'},
                                            {"datatype", required_argument, NULL, 'd'},
                                            {"no-cma", no_argument, NULL, 'c'},
                                            {"peers", required_argument, NULL, 'p'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct side side = {0};
    double seconds = 0.1;
    enum memory memories[2] = {HOST, HOST};
    enum shape shape = CONTIGUOUS;
    size_t peers = 0;
    bool with_gpu = false;
    for (int option; (option = getopt_long(argc, argv, "h", OPTIONS, NULL)) != -1;) {
        if (option == 't') {
            side.touch = true;
        } else if (option == 's') {
            seconds = parse_seconds(optarg);
        } else if (option == 'd') {
            shape = parse_choice(SHAPES, optarg, strlen(optarg));
        } else if (option == 'c') {
            sides_forbid_cma();
        } else if (option == 'p') {
            peers = parse_size(optarg);
        } else if (option == 'm') {
            const char *comma = strchrnul(optarg, ','), *second = *comma ? comma + 1 : optarg;
            memories[0] = parse_choice(MEMORIES, optarg, comma - optarg);
            memories[1] = parse_choice(MEMORIES, second, strlen(second));
            with_gpu = true;
        } else {
            option == 'h' ? usage(stdout, EXIT_SUCCESS) : usage(stderr, EXIT_USAGE);
        }
    }

    int size_count = argc - optind - 1;
    bool sweep = size_count == 0 && strcmp(argv[optind], "sweep") == 0;
    if (size_count < 1 && !sweep) {
        usage(stderr, EXIT_USAGE);
    }
    if (size_count > MAX_SIZES) {
        die("%d sizes are over the limit of %d", size_count, MAX_SIZES);
    }
    const struct test *test = sweep ? &tag_lat : parse_test(argv[optind]);
    if (with_gpu && (side.touch || test->features != UCP_FEATURE_TAG)) {
        die("--memory is for the tag tests, without --touch");
    }
    size_t sizes[MAX_SIZES];
    for (int i = 0; i < size_count; i++) {
        sizes[i] = parse_size(argv[optind + 1 + i]);
    }

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (test->medium != ALONE) {
        sides_start(&side, test->medium == SOCKET);
    }
    side.memory = memories[side.rank];
    if (with_gpu) {
        gpu_open();
    }
    if (test->medium == UCP) {
        link_open(&side, test->features);
        datatype_open(&side, shape);
        peers_add(&side, peers);
    }
    if (sweep) {
        print_sweep(&side, seconds);
    }
    for (int i = 0; i < size_count; i++) {
        print_point(&side, test, sizes[i], seconds);
    }
    if (test->medium == UCP) {
        link_close(&side);
    }
    if (test->medium != ALONE) {
        sides_finish(&side);
    }
    return EXIT_SUCCESS;
}
