/* Tables of settings, as UCC declares them. */
#include "fixture.h"

#include <limits.h>
#include <ucs/config/parser.h>
#include <ucs/debug/log_def.h>
#include <ucs/memory/rcache.h>
#include <ucs/sys/string.h>

typedef struct {
    unsigned depth;
    char *label;
} base_t;

typedef struct {
    base_t super;
    size_t size;
    ucs_config_allow_list_t transports;
    ucs_log_component_config_t log;
    unsigned costs[2];
} lib_t;

static ucs_config_field_t base_table[] = {
    {"DEPTH", "1", "How deep.", offsetof(base_t, depth), UCS_CONFIG_TYPE_UINT},
    {"LABEL", "base", "A name.", offsetof(base_t, label), UCS_CONFIG_TYPE_STRING},
    {NULL}};

static ucs_config_field_t lib_table[] = {
    {"BASE_", "DEPTH=2;LABEL=lib", NULL, offsetof(lib_t, super), UCS_CONFIG_TYPE_TABLE(base_table)},
    {"SIZE", "8k", "How large.", offsetof(lib_t, size), UCS_CONFIG_TYPE_MEMUNITS},
    {"OLD_SIZE", NULL, "", offsetof(lib_t, size), UCS_CONFIG_TYPE_MEMUNITS},
    {"TLS", "^a,b", "Which.", offsetof(lib_t, transports), UCS_CONFIG_TYPE_ALLOW_LIST},
    {"LOG", "info", "How loud.", offsetof(lib_t, log), UCS_CONFIG_TYPE_LOG_COMP},
    {"COST", "1,get:2", "How dear.", offsetof(lib_t, costs),
     UCS_CONFIG_TYPE_KEY_VALUE(UCS_CONFIG_TYPE_UINT, {"put", "A put.", 0},
                               {"get", "A get.", sizeof(unsigned)}, {NULL})},
    {NULL}};

UCS_LIST_HEAD(tables);
UCS_CONFIG_REGISTER_TABLE(lib_table, "Lib", "LIB_", lib_t, &tables)

static ucs_status_t fill(lib_t *lib, int ignore_errors)
{
    memset(lib, 0, sizeof(*lib));
    return ucs_config_parser_fill_opts(lib, UCS_CONFIG_GET_TABLE(lib_table), "APP_TEST_",
                                       ignore_errors);
}

static void check_value(lib_t *lib, const char *name, const char *expected)
{
    char value[64] = "";
    CHECK_OK(ucs_config_parser_get_value(lib, lib_table, name, value, sizeof(value)));
    if (strcmp(value, expected) != 0) {
        FAIL("%s is '%s', not '%s'", name, value, expected);
    }
}

CASE(a_clone_outlives_its_source)
{
    lib_t lib, clone;
    CHECK_OK(fill(&lib, 0));
    CHECK_OK(ucs_config_parser_clone_opts(&lib, &clone, lib_table));
    ucs_config_parser_release_opts(&lib, lib_table);
    CHECK_EQ(clone.super.depth, 2);
    CHECK_EQ(clone.size, 8192);
    CHECK_EQ(clone.log.log_level, UCS_LOG_LEVEL_INFO);
    CHECK_EQ(clone.transports.mode, UCS_CONFIG_ALLOW_LIST_NEGATE);
    CHECK_EQ(ucs_config_names_search(&clone.transports.array, "b"), 1);
    check_value(&clone, "BASE_LABEL", "lib");
    check_value(&clone, "COST", "put:1,get:2");
    ucs_config_parser_release_opts(&clone, lib_table);
}

CASE(the_most_specific_variable_wins)
{
    const char *rising[] = {"TEST_BASE_LABEL", "TEST_LIB_LABEL", "APP_TEST_BASE_LABEL",
                            "APP_TEST_LIB_LABEL"};
    setenv("TEST_LIB_OLD_SIZE", "1m", 1);
    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        lib_t lib;
        setenv(rising[i], rising[i], 1);
        CHECK_OK(fill(&lib, 0));
        check_value(&lib, "BASE_LABEL", rising[i]);
        check_value(&lib, "SIZE", "1M");
        ucs_config_parser_release_opts(&lib, lib_table);
    }
}

CASE(a_ucx_conf_fills_what_the_environment_leaves)
{
    /* UCX has read its files before main. */
    only_on_rucx();
    lib_t lib;
    FILE *file = fopen("/dev/shm/ucx.conf", "w");
    CHECK(file != NULL && fputs("UCC_LIB_SIZE=2k\nUCC_LIB_DEPTH=7\n", file) >= 0 && !fclose(file));
    setenv("UCX_CONFIG_DIR", "/dev/shm", true);
    setenv("UCC_LIB_DEPTH", "8", true);
    CHECK_OK(ucs_config_parser_fill_opts(&lib, UCS_CONFIG_GET_TABLE(lib_table), "UCC_", 0));
    CHECK_EQ(lib.size, 2048);
    CHECK_EQ(lib.super.depth, 8);
    ucs_config_parser_release_opts(&lib, lib_table);
}

CASE(a_bad_value_is_refused_and_loses_nothing)
{
    lib_t lib;
    check_expect_log("huge");
    setenv("TEST_LIB_SIZE", "huge", 1);
    CHECK_STATUS(fill(&lib, 0), UCS_ERR_INVALID_PARAM);
    CHECK_OK(fill(&lib, 1));
    CHECK_EQ(lib.size, 8192);
    CHECK_OK(ucs_config_parser_set_value(&lib, lib_table, "LIB_", "LIB_SIZE", "3k"));
    CHECK_OK(ucs_config_parser_set_value(&lib, lib_table, NULL, "*LABEL", "new"));
    CHECK_STATUS(ucs_config_parser_set_value(&lib, lib_table, NULL, "SIZE", "huge"),
                 UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(ucs_config_parser_set_value(&lib, lib_table, NULL, "DEPTH", "1"), UCS_ERR_NO_ELEM);
    CHECK(ucs_config_parser_has_field(lib_table, NULL, "BASE_DEPTH"));
    check_value(&lib, "SIZE", "3K");
    check_value(&lib, "BASE_LABEL", "new");
    ucs_config_parser_release_opts(&lib, lib_table);
}

CASE(a_listing_has_names_values_and_help)
{
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    setenv("TEST_LIB_DEPTH", "9", 1);
    ucs_config_parser_print_all_opts(
        stream, "TEST_", UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_DOC,
        &tables, NULL);
    fclose(stream);
    CHECK_CONTAINS(text, "# Lib configuration\n");
    CHECK_CONTAINS(text, "# How deep.\n");
    CHECK_CONTAINS(text, "# inherits:  TEST_BASE_DEPTH\n#\nTEST_LIB_DEPTH=9\n");
    CHECK_CONTAINS(text, "\nTEST_LIB_TLS=^a,b\n");
    CHECK_CONTAINS(text, "- A get.\n");
    CHECK(!strstr(text, "OLD_SIZE"));
    free(text);
}

static const char *colours[] = {"red", "green", "blue", NULL};

CASE(each_type_reads_copies_and_writes)
{
    /* A null `shown` means that the text is refused. */
    const struct {
        ucs_config_parser_t type;
        const char *text, *shown;
    } rows[] = {
        {UCS_CONFIG_TYPE_INT, "-0x10", "-16"},
        {UCS_CONFIG_TYPE_INT, "inf", NULL},
        {UCS_CONFIG_TYPE_UINT, "-1", "inf"},
        {UCS_CONFIG_TYPE_UINT, "auto", NULL},
        {UCS_CONFIG_TYPE_ULONG, "5000000000", "5000000000"},
        {UCS_CONFIG_TYPE_ULUNITS, "AUTO", "auto"},
        {UCS_CONFIG_TYPE_DOUBLE, "-1.5", "-1.500"},
        {UCS_CONFIG_TYPE_POS_DOUBLE, "auto", "auto"},
        {UCS_CONFIG_TYPE_POS_DOUBLE, "0", NULL},
        {UCS_CONFIG_TYPE_HEX, "0x1F", "0x1f"},
        {UCS_CONFIG_TYPE_HEX, "31", NULL},
        {UCS_CONFIG_TYPE_BITMASK, "32", "32"},
        {UCS_CONFIG_TYPE_RANGE_SPEC, "1-5", "1-5"},
        {UCS_CONFIG_TYPE_BOOL, "on", "y"},
        {UCS_CONFIG_TYPE_BOOL, "try", NULL},
        {UCS_CONFIG_TYPE_TERNARY, "try", "try"},
        {UCS_CONFIG_TYPE_TERNARY, "auto", NULL},
        {UCS_CONFIG_TYPE_TERNARY_AUTO, "auto", "auto"},
        {UCS_CONFIG_TYPE_ON_OFF, "0", "off"},
        {UCS_CONFIG_TYPE_ON_OFF_AUTO, "try", "auto"},
        {UCS_CONFIG_TYPE_SIGNO, "9", "KILL"},
        {UCS_CONFIG_TYPE_SIGNO, "SIGHUP", "HUP"},
        {UCS_CONFIG_TYPE_ENUM(colours), "GREEN", "green"},
        {UCS_CONFIG_TYPE_ENUM(colours), "1", NULL},
        {UCS_CONFIG_TYPE_UINT_ENUM(colours), "blue", "blue"},
        {UCS_CONFIG_TYPE_UINT_ENUM(colours), "1", "1"},
        {UCS_CONFIG_TYPE_BITMAP(colours), "blue,red", "red,blue"},
        {UCS_CONFIG_TYPE_BITMAP(colours), "red,pink", NULL},
        {UCS_CONFIG_TYPE_MEMUNITS, "2048kb", "2M"},
        {UCS_CONFIG_TYPE_MEMUNITS, "", NULL},
        {UCS_CONFIG_TYPE_TIME, "1.5ms", "1500.00us"},
        {UCS_CONFIG_TYPE_TIME_UNITS, "inf", "inf"},
        {UCS_CONFIG_TYPE_BW, "8Gb/s", "1024.00MBps"},
        {UCS_CONFIG_TYPE_BW, "1GB", NULL},
        {UCS_CONFIG_TYPE_BW_SPEC, "eth0:5Bs", "eth0:5.00Bps"},
        {UCS_CONFIG_TYPE_STRING_ARRAY, "a,,b", "a,,b"},
        {UCS_CONFIG_TYPE_PATH_ARRAY, "a,b:c", "a,b:c"},
        {UCS_CONFIG_TYPE_ALLOW_LIST, "all", "all"},
        {UCS_CONFIG_TYPE_ALLOW_LIST_WITH_RANGES, "^m[1-2]:1,n[x]", "^m1:1,m2:1,n[x]"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const ucs_config_parser_t *type = &rows[i].type;
        uint64_t value[4] = {0}, copy[4] = {0};
        char shown[64] = "(refused)";
        if (type->read(rows[i].text, value, type->arg)) {
            CHECK_OK(type->clone(value, copy, type->arg));
            type->release(value, type->arg);
            type->write(shown, sizeof(shown), copy, type->arg);
            type->release(copy, type->arg);
        }
        if (strcmp(shown, rows[i].shown ? rows[i].shown : "(refused)") != 0) {
            FAIL("row %zu: '%s' became '%s'", i, rows[i].text, shown);
        }
    }
}

CASE(the_rcache_table_makes_parameters)
{
    ucs_rcache_config_t config;
    ucs_rcache_params_t params;
    CHECK_OK(ucs_config_parser_set_default_values(&config, ucs_config_rcache_table));
    CHECK_OK(ucs_config_parser_set_value(&config, ucs_config_rcache_table, NULL, "RCACHE_MAX_SIZE",
                                         "1m"));
    ucs_rcache_set_params(&params, &config);
    CHECK_EQ(params.max_size, 1 << 20);
    CHECK_EQ(params.max_regions, UCS_ULUNITS_INF);
    CHECK_EQ(params.ucm_event_priority, 1000);
    CHECK(params.flags & UCS_RCACHE_FLAG_PURGE_ON_FORK);
}
