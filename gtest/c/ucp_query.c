/* The query and print functions. */
#include "fixture.h"

/* The first of the transports under test, which is the one between two workers. */
static const char *main_transport(void)
{
    static char name[32];
    const char *chosen = getenv("UCX_TLS");
    if (chosen == NULL) {
        check_skip("UCX_TLS does not name a transport");
    }
    CHECK(sscanf(chosen, "%31[^,]", name) == 1);
    return name;
}

PAIR_CASE(EVERYTHING, every_object_prints_itself)
{
    check_delivery(here->ep, there, 8);
    ucp_context_print_info(here->context, paper());
    CHECK_CONTAINS(reading(), main_transport());
    ucp_ep_print_info(here->ep, paper());
    CHECK_CONTAINS(reading(), main_transport());
    ucp_worker_print_info(here->worker, paper());
    CHECK_CONTAINS(reading(), "UCP worker");
    ucp_mem_print_info("64k", here->context, paper());
    CHECK_CONTAINS(reading(), "memory");
    ucp_mem_print_info("4096,host", here->context, paper());
    CHECK_CONTAINS(reading(), "memory");
}

/* Open MPI decides whether to use the library by reading these lines. */
CASE(the_context_lists_its_resources_as_open_mpi_expects)
{
    struct node *node = node_open(TAG);
    ucp_context_print_info(node->context, paper());
    bool found = false;
    for (const char *line = reading(); line != NULL; line = strchr(line + 1, '\n')) {
        char transport[64], device[64];
        if (sscanf(line, " # resource %*d : md %*d dev %*d flags -- %63[^/ \n]/%63[^/ \n]",
                   transport, device) == 2) {
            CHECK_CONTAINS(getenv("UCX_TLS") ?: transport, transport);
            found |= strcmp(transport, main_transport()) == 0;
        }
    }
    CHECK(found);
    node_close(node);
}

CASE(the_library_knows_its_version_and_thread_level)
{
    unsigned major, minor, release;
    char expected[64];
    ucp_get_version(&major, &minor, &release);
    CHECK(major == UCP_API_MAJOR && minor >= UCP_API_MINOR);
    snprintf(expected, sizeof(expected), "%u.%u.%u", major, minor, release);
    CHECK(strncmp(ucp_get_version_string(), expected, strlen(expected)) == 0);

    ucp_lib_attr_t attr = {.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL};
    CHECK_OK(ucp_lib_query(&attr));
    CHECK_EQ(attr.max_thread_level, UCS_THREAD_MODE_MULTI);
}

CASE(a_context_reports_what_it_was_given)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_NAME | UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                                         UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                                         UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
                           .features = TAG,
                           .name = "a context",
                           .mt_workers_shared = true,
                           .estimated_num_eps = 1000,
                           .estimated_num_ppn = 8};
    struct node *node = node_open_with(params, (ucp_worker_params_t){0});
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE |
                                             UCP_ATTR_FIELD_THREAD_MODE |
                                             UCP_ATTR_FIELD_MEMORY_TYPES | UCP_ATTR_FIELD_NAME};
    CHECK_OK(ucp_context_query(node->context, &attr));
    CHECK(attr.request_size > 0 && attr.request_size % sizeof(void *) == 0);
    CHECK_EQ(attr.thread_mode, UCS_THREAD_MODE_MULTI);
    CHECK(attr.memory_types & UCS_BIT(UCS_MEMORY_TYPE_HOST));
    CHECK(strcmp(attr.name, "a context") == 0);
    node_close(node);
}

CASE(a_worker_reports_its_thread_mode_and_as_much_of_its_name_as_fits)
{
    static const char name[] = "a worker whose name is longer than the field for it";
    for (ucs_thread_mode_t mode = 0; mode < UCS_THREAD_MODE_LAST; mode++) {
        ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE |
                                                    UCP_WORKER_PARAM_FIELD_NAME |
                                                    UCP_WORKER_PARAM_FIELD_CPU_MASK,
                                      .thread_mode = mode,
                                      .name = name};
        struct node *node = node_open_with((ucp_params_t){.features = TAG}, params);
        ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE |
                                                UCP_WORKER_ATTR_FIELD_NAME};
        CHECK_OK(ucp_worker_query(node->worker, &attr));
        CHECK_EQ(attr.thread_mode, mode);
        CHECK(strnlen(attr.name, sizeof(attr.name)) < sizeof(attr.name));
        CHECK(strncmp(attr.name, name, 20) == 0);
        node_close(node);
    }
}

/* A program built with older headers has nothing behind the last field that it knows. */
#define CHECK_WRITES_NOTHING(type, query, object)                                                  \
    do {                                                                                           \
        type attr;                                                                                 \
        memset(&attr, FILLER, sizeof(attr));                                                       \
        attr.field_mask = 0;                                                                       \
        CHECK_OK(query(object, &attr));                                                            \
        CHECK(is_filler((char *)&attr + sizeof(uint64_t), sizeof(attr) - sizeof(uint64_t)));       \
    } while (0)

PAIR_CASE(EVERYTHING, a_query_writes_only_what_is_asked_for)
{
    struct region region = region_open(here, HEAP, 8, NULL);
    void *address = node_address(here, NULL);
    CHECK_WRITES_NOTHING(ucp_context_attr_t, ucp_context_query, here->context);
    CHECK_WRITES_NOTHING(ucp_worker_attr_t, ucp_worker_query, here->worker);
    CHECK_WRITES_NOTHING(ucp_worker_address_attr_t, ucp_worker_address_query, address);
    CHECK_WRITES_NOTHING(ucp_ep_attr_t, ucp_ep_query, here->ep);
    CHECK_WRITES_NOTHING(ucp_mem_attr_t, ucp_mem_query, region.memh);
    free(address);
    region_close(region);
}

CASE(fields_that_the_mask_does_not_name_are_not_read)
{
    ucp_params_t params;
    ucp_worker_params_t worker_params;
    ucp_ep_params_t ep_params;
    ucp_request_param_t param;
    memset(&params, FILLER, sizeof(params));
    memset(&worker_params, FILLER, sizeof(worker_params));
    memset(&ep_params, FILLER, sizeof(ep_params));
    memset(&param, FILLER, sizeof(param));
    params.field_mask = worker_params.field_mask = ep_params.field_mask = param.op_attr_mask = 0;
    params.features = TAG;

    here = node_open_with(params, worker_params);
    there = node_open_with(params, worker_params);
    void *address = node_address(there, NULL);
    ucp_ep_h ep = node_connect_with(here, address, ep_params);
    char byte = 0;
    ucs_status_ptr_t receive = ucp_tag_recv_nbx(there->worker, &byte, 1, 1, EXACT, &param);
    COMPLETE(ucp_tag_send_nbx(ep, "!", 1, 1, &param));
    COMPLETE(receive);
    CHECK_EQ(byte, '!');
    COMPLETE(ucp_ep_flush_nbx(ep, &param));
    COMPLETE(ucp_ep_close_nbx(ep, &param));
    free(address);
    pair_close();
}

static uint64_t worker_uid(const struct node *node)
{
    ucp_worker_address_attr_t attr = {.field_mask = UCP_WORKER_ADDRESS_ATTR_FIELD_UID};
    void *address = node_address(node, NULL);
    CHECK_OK(ucp_worker_address_query(address, &attr));
    free(address);
    return attr.worker_uid;
}

PAIR_CASE(TAG, an_address_identifies_its_worker)
{
    CHECK_EQ(worker_uid(here), worker_uid(here));
    CHECK(worker_uid(here) != worker_uid(there));
}

CASE(a_network_only_address_is_no_longer_and_works_from_any_alignment)
{
    allow_tcp();
    here = node_open(TAG);
    there = node_open(TAG);
    size_t full_size;
    free(node_address(there, &full_size));
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                                            UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
                              .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY};
    CHECK_OK(ucp_worker_query(there->worker, &attr));
    CHECK(attr.address_length <= full_size);
    char *moved = check_alloc(attr.address_length + 1);
    memcpy(moved + 1, attr.address, attr.address_length);
    ucp_worker_release_address(there->worker, attr.address);
    here->ep = node_connect_with(here, moved + 1, (ucp_ep_params_t){0});
    explicit_bzero(moved, attr.address_length + 1);
    free(moved);
    check_delivery(here->ep, there, 100 * KIB);
    ucp_ep_print_info(here->ep, paper());
    CHECK_CONTAINS(reading(), is_over_rdma() ? main_transport() : "tcp");
    pair_close();
}

PAIR_CASE(TAG, an_endpoint_has_a_name)
{
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_NAME};
    memset(attr.name, FILLER, sizeof(attr.name));
    CHECK_OK(ucp_ep_query(here->ep, &attr));
    CHECK(attr.name[0] != '\0' && strnlen(attr.name, sizeof(attr.name)) < sizeof(attr.name));
}

static double estimate(size_t size)
{
    ucp_ep_evaluate_perf_param_t param = {UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, size};
    ucp_ep_evaluate_perf_attr_t attr = {.field_mask = UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME};
    CHECK_OK(ucp_ep_evaluate_perf(here->ep, &param, &attr));
    return attr.estimated_time;
}

PAIR_CASE(TAG, larger_messages_are_estimated_to_take_longer)
{
    check_delivery(here->ep, there, 8);
    CHECK(estimate(8) > 0 && estimate(8) < estimate(MIB) && estimate(MIB) < estimate(64 * MIB));
    CHECK(estimate(MIB) > 1e-6 && estimate(MIB) < 1);
}

PAIR_CASE(TAG, a_request_reports_its_status_and_memory_type)
{
    ucp_worker_attr_t worker = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING};
    CHECK_OK(ucp_worker_query(here->worker, &worker));
    CHECK(worker.max_debug_string > 0);
    check_delivery(here->ep, there, 8);

    char *data = pattern_new(MIB, 1), *text = guarded_new(10);
    ucs_status_ptr_t send = ucp_tag_send_sync_nbx(here->ep, data, MIB, 1, PLAIN);
    ucp_request_attr_t attr = {
        .field_mask = UCP_REQUEST_ATTR_FIELD_STATUS | UCP_REQUEST_ATTR_FIELD_MEM_TYPE |
                      UCP_REQUEST_ATTR_FIELD_INFO_STRING | UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
        .debug_string = text,
        .debug_string_size = 10,
        .mem_type = UCS_MEMORY_TYPE_CUDA};
    CHECK_OK(ucp_request_query(send, &attr));
    CHECK_STATUS(attr.status, UCS_INPROGRESS);
    CHECK_EQ(attr.mem_type, UCS_MEMORY_TYPE_HOST);
    CHECK(strnlen(text, 10) < 10 && is_filler(text + 10, GUARD));

    receive_finish(receive_start(there, 1, EXACT, MIB), 1, MIB, 1);
    PROGRESS_UNTIL(!is_pending(send));
    attr.field_mask = UCP_REQUEST_ATTR_FIELD_STATUS;
    CHECK_OK(ucp_request_query(send, &attr));
    CHECK_OK(attr.status);
    send_finish((struct message){send, data, MIB});
    free(text);
}

#if UCP_API_VERSION >= UCP_VERSION(1, 22)
PAIR_CASE(TAG, an_endpoint_lists_its_transports_in_entries_of_the_callers_size)
{
    enum { ROOM = 8 };
    struct {
        ucp_transport_entry_t known;
        char from_a_later_version[16];
    } entries[ROOM];
    check_delivery(here->ep, there, 8);
    for (unsigned room = 1; room <= ROOM; room += ROOM - 1) {
        memset(entries, FILLER, sizeof(entries));
        ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                              .transports = {&entries[0].known, room, sizeof(entries[0])}};
        CHECK_OK(ucp_ep_query(here->ep, &attr));
        unsigned count = attr.transports.num_entries;
        CHECK(count >= 1 && count <= room);
        CHECK(is_filler((char *)&entries[count], (ROOM - count) * sizeof(entries[0])));
        bool found = false;
        for (unsigned i = 0; i < count; i++) {
            CHECK(entries[i].known.device_name[0] != '\0');
            found |= strcmp(entries[i].known.transport_name, main_transport()) == 0;
        }
        CHECK(found || room == 1);
    }
}

PAIR_CASE(TAG, an_endpoint_returns_its_user_data)
{
    void *address = node_address(there, NULL);
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_USER_DATA | UCP_EP_PARAM_FIELD_NAME,
                              .user_data = &params,
                              .name = "named"};
    ucp_ep_h ep = node_connect_with(here, address, params);
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_USER_DATA};
    CHECK_OK(ucp_ep_query(ep, &attr));
    CHECK(attr.user_data == &params);
    COMPLETE(ucp_ep_close_nbx(ep, PLAIN));
    free(address);
}
#endif
