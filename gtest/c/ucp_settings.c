/* Settings, from the environment, from a file and from the program. */
#include "fixture.h"

static ucp_config_t *read_config(const char *prefix, const char *file)
{
    ucp_config_t *config;
    CHECK_OK(ucp_config_read(prefix, file, &config));
    return config;
}

static const char *printed(const ucp_config_t *config, ucs_config_print_flags_t flags)
{
    ucp_config_print(config, paper(), "the title", flags);
    return reading();
}

/* Writes a file, of which this host has its own, and returns its path. */
static const char *saved(const char *text)
{
    static const char path[] = "/dev/shm/named.conf";
    FILE *file = fopen(path, "w");
    CHECK(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
    return path;
}

/* Starts a context, releases the configuration, and describes the context. */
static const char *resources_of(ucp_config_t *config)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = TAG};
    ucp_context_h context;
    CHECK_OK(ucp_init(&params, config, &context));
    ucp_config_release(config);
    ucp_context_print_info(context, paper());
    ucp_cleanup(context);
    return reading();
}

static const char *resources_with(const char *transports)
{
    choose_transports(transports);
    return resources_of(read_config(NULL, NULL));
}

CASE(a_configuration_can_be_changed_printed_and_used)
{
    setenv("UCX_RNDV_THRESH", "12345", true);
    ucp_config_t *config = read_config(NULL, NULL);
    CHECK_OK(ucp_config_modify(config, "TLS", "self"));
    const char *text = printed(config, UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_HEADER);
    CHECK_CONTAINS(text, "the title");
    CHECK_CONTAINS(text, "UCX_TLS=self\n");
    CHECK_CONTAINS(text, "12345");
    size_t plain_size = strlen(text);
    CHECK(strlen(printed(config, UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_DOC)) > plain_size);

    capture_start();
    CHECK_ERROR(ucp_config_modify(config, "RNDV_THRESH", "plenty"));
    capture_end();
    CHECK_CONTAINS(printed(config, UCS_CONFIG_PRINT_CONFIG), "12345");

    text = resources_of(config);
    CHECK_CONTAINS(text, "self/memory");
    CHECK(strstr(text, "tcp/") == NULL && strstr(text, "posix/") == NULL);
}

CASE(a_prefixed_variable_wins)
{
    setenv("MINE_UCX_TLS", "self", true);
    setenv("UCX_RNDV_THRESH", "12345", true);
    ucp_config_t *config = read_config("MINE", NULL);
    CHECK_CONTAINS(printed(config, UCS_CONFIG_PRINT_CONFIG), "TLS=self\n");
    CHECK_CONTAINS(printed(config, UCS_CONFIG_PRINT_CONFIG), "12345");
    ucp_config_release(config);
}

CASE(a_file_is_read_as_people_save_it_and_may_be_missing)
{
    only_on_rucx();
    const char *path = saved("\xef\xbb\xbfUCX_TLS = Self\r\n\r\n# a comment\r\n");
    unsetenv("UCX_TLS");
    unsetenv("UCX_NET_DEVICES");
    const char *resources = resources_of(read_config(NULL, path));
    CHECK(strstr(resources, "self/") != NULL && strstr(resources, "tcp/") == NULL);
    CHECK_EQ(unlink(path), 0);
    CHECK_CONTAINS(resources_of(read_config(NULL, path)), "tcp/");
}

CASE(a_named_file_yields_to_the_environment_unless_it_has_the_prefix)
{
    only_on_rucx();
    setenv("UCX_NUM_EPS", "1", true);
    setenv("UCX_MAX_RNDV_RAILS", "1", true);
    ucp_config_t *config = read_config("MINE", saved("UCX_NUM_EPS=2\nMINE_UCX_MAX_RNDV_RAILS=3"));
    CHECK_CONTAINS(printed(config, UCS_CONFIG_PRINT_CONFIG), "UCX_NUM_EPS=1\n");
    CHECK_CONTAINS(printed(config, UCS_CONFIG_PRINT_CONFIG), "UCX_MAX_RNDV_RAILS=3\n");
    ucp_config_release(config);

    capture_start();
    CHECK_ERROR(ucp_config_read(NULL, saved("\n\nUCX_TLS tcp\n"), &config));
    CHECK_CONTAINS(capture_end(), "/named.conf:3: expected NAME=value");
}

CASE(a_program_may_change_the_log_level_and_use_older_names)
{
    only_on_rucx();
    ucp_config_t *config = read_config(NULL, NULL);
    CHECK_OK(ucp_config_modify(config, "MAX_RNDV_LANES", "4"));
    CHECK_OK(ucp_config_modify(config, "ADDRESS_VERSION", "v2"));
    CHECK_CONTAINS(printed(config, UCS_CONFIG_PRINT_CONFIG), "UCX_MAX_RNDV_RAILS=4\n");
    capture_start();
    CHECK_ERROR(ucp_config_modify(config, "RCACHE_MAX_SIZE", "plenty"));
    CHECK_CONTAINS(capture_end(), "UCX_RCACHE_MAX_SIZE");
    CHECK_OK(ucp_config_modify(config, "LOG_LEVEL", "fatal"));
    capture_start();
    CHECK_ERROR(ucp_config_modify(config, "LOG_LEVEL", "loud"));
    CHECK(strcmp(capture_end(), "") == 0);
    ucp_config_release(config);
}

CASE(transport_lists_have_aliases_and_negation)
{
    const char *text = resources_with("sm");
    CHECK(strstr(text, "posix/") != NULL && strstr(text, "sysv/") != NULL);
    CHECK(strstr(text, "tcp/") == NULL);
    text = resources_with("^sm");
    CHECK(strstr(text, "tcp/") != NULL && strstr(text, "posix/") == NULL);
    text = resources_with("all");
    CHECK(strstr(text, "tcp/") != NULL && strstr(text, "posix/") != NULL);
    setenv("UCX_NET_DEVICES", "lo", true);
    CHECK_CONTAINS(resources_with("tcp"), "tcp/lo");
}

CASE(case_and_spaces_do_not_matter)
{
    only_on_rucx();
    setenv("UCX_RNDV_THRESH", " 8K\r\n", true);
    const char *text = resources_with(" Self, TCP");
    CHECK(strstr(text, "self/") != NULL && strstr(text, "tcp/") != NULL);
    CHECK(strstr(text, "posix/") == NULL);
}

/* Sets one variable, and returns the log of a start that ends as `expected` says. */
static const char *start_with(const char *name, const char *value, bool expected)
{
    only_on_rucx();
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = TAG};
    ucp_config_t *config;
    ucp_context_h context;
    setenv(name, value, true);
    capture_start();
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status == UCS_OK) {
        status = ucp_init(&params, config, &context);
        ucp_config_release(config);
    }
    if (status == UCS_OK) {
        ucp_cleanup(context);
    }
    const char *log = capture_end();
    if ((status == UCS_OK) != expected) {
        FAIL("%s=%s gave \"%s\"\n%s", name, value, ucs_status_string(status), log);
    }
    unsetenv(name);
    return log;
}

static void check_refusal(const char *name, const char *value, const char *valid_choice)
{
    const char *log = start_with(name, value, false);
    CHECK_CONTAINS(log, "ERROR");
    CHECK_CONTAINS(log, name);
    CHECK_CONTAINS(log, value);
    CHECK_CONTAINS(log, valid_choice);
}

CASE(an_unknown_transport_is_refused_with_the_choices)
{
    check_refusal("UCX_TLS", "pigeon", "posix");
    CHECK_CONTAINS(start_with("UCX_TLS", "self,tpc", false), "tpc");
}

CASE(an_unknown_device_is_refused_with_the_choices)
{
    choose_transports("tcp");
    check_refusal("UCX_NET_DEVICES", "nic9", "lo");
}

CASE(an_unreachable_peer_is_explained_by_what_could_not_be_opened)
{
    only_on_rucx();
    setenv("UCX_TCP_PORT_RANGE", "40000", true);
    setenv("UCX_NET_DEVICES", "lo", true);
    setenv("UCX_TLS", "tcp", true);
    there = node_open(TAG);
    setenv("UCX_TLS", "posix,tcp", true);
    check_expect_log("going on without tcp/lo");
    here = node_open(TAG);
    void *address = node_address(there, NULL);
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    ucp_ep_h ep;
    capture_start();
    CHECK_STATUS(ucp_ep_create(here->worker, &params, &ep), UCS_ERR_UNREACHABLE);
    CHECK_CONTAINS(capture_end(), "UCX_TCP_PORT_RANGE");
    free(address);
    pair_close();
}

CASE(a_malformed_value_is_refused_with_the_choices)
{
    check_refusal("UCX_RNDV_THRESH", "plenty", "auto");
    check_refusal("UCX_RNDV_THRESH", "-1", "inf");
    check_refusal("UCX_RNDV_THRESH", "99999999999999999999999", "inf");
}

CASE(a_misspelt_variable_gets_a_warning_with_the_nearest_name)
{
    const char *log = start_with("UCX_RNDV_TRESH", "8k", true);
    CHECK_CONTAINS(log, "WARN");
    CHECK_CONTAINS(log, "UCX_RNDV_TRESH");
    CHECK_CONTAINS(log, "UCX_RNDV_THRESH");
}

CASE(a_setting_that_only_ucx_needs_is_accepted_in_silence)
{
    setenv("UCX_PROTO_ENABLE", "y", true);
    setenv("UCX_IB_GID_INDEX", "3", true);
    CHECK(strcmp(start_with("UCX_RC_MLX5_TM_ENABLE", "n", true), "") == 0);
}

CASE(the_protocols_are_printed_once_with_their_reasons)
{
    only_on_rucx();
    setenv("UCX_PROTO_INFO", "y", true);
    setenv("UCX_RNDV_THRESH", "1m", true);
    pair_join(node_open(TAG), node_open(TAG));
    capture_start();
    check_delivery(here->ep, there, 8);
    const char *log = capture_end();
    CHECK_CONTAINS(log, "eager short          | cheapest: ");
    CHECK_CONTAINS(log, "1048576..inf | rendezvous           | set by UCX_RNDV_THRESH");
    capture_start();
    ucp_ep_h second = node_connect(here, there);
    check_delivery(second, there, 8);
    CHECK(strcmp(capture_end(), "") == 0);
    COMPLETE(ucp_ep_close_nbx(second, PLAIN));
    pair_close();
}
