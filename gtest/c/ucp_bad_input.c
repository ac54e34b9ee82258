/* Null handles, missing fields and senseless arguments get an error, and spoil nothing. */
#include "fixture.h"

#include <netinet/in.h>

/* The call itself must fail: there may be no worker on which a request could complete. */
#define REFUSED(pointer) CHECK(UCS_PTR_IS_ERR(pointer))

static char buffer[64];
static size_t length;
static struct region region;

static void misuse(void (*calls)(void))
{
    only_on_rucx();
    region = region_open(there, HEAP, sizeof(buffer), here->ep);
    memset(buffer, FILLER, sizeof(buffer));
    capture_start();
    calls();
    capture_end();
    COMPLETE(ucp_worker_flush_nbx(here->worker, PLAIN));
    check_delivery(here->ep, there, 100);
    CHECK(ucp_tag_probe_nb(there->worker, 0, ANY, false, &(ucp_tag_recv_info_t){0}) == NULL);
    CHECK(is_filler(region.base, region.size) && is_filler(buffer, sizeof(buffer)));
    region_close(region);
}

/* A case whose body runs with a region and a captured log, and must leave the pair in order. */
#define MISUSE_CASE(name)                                                                          \
    static void name##_calls(void);                                                                \
    PAIR_CASE(EVERYTHING | WAKEUP, name)                                                           \
    {                                                                                              \
        misuse(name##_calls);                                                                      \
    }                                                                                              \
    static void name##_calls(void)

MISUSE_CASE(a_null_endpoint)
{
    ucp_rkey_h key;
    REFUSED(ucp_tag_send_nbx(NULL, buffer, 8, 1, PLAIN));
    REFUSED(ucp_tag_send_sync_nbx(NULL, buffer, 8, 1, PLAIN));
    REFUSED(ucp_tag_send_nb(NULL, buffer, 8, ucp_dt_make_contig(1), 1, NULL));
    REFUSED(ucp_am_send_nbx(NULL, 1, NULL, 0, buffer, 8, PLAIN));
    REFUSED(ucp_stream_send_nbx(NULL, buffer, 8, PLAIN));
    REFUSED(ucp_stream_recv_nbx(NULL, buffer, 8, &length, PLAIN));
    REFUSED(ucp_stream_recv_data_nb(NULL, &length));
    REFUSED(ucp_put_nbx(NULL, "12345678", 8, region.address, region.key, PLAIN));
    REFUSED(ucp_get_nbx(NULL, buffer, 8, region.address, region.key, PLAIN));
    REFUSED(atomic_start(NULL, UCP_ATOMIC_OP_ADD, &length, 8, region.address, region.key, NULL));
    REFUSED(ucp_ep_flush_nbx(NULL, PLAIN));
    REFUSED(ucp_ep_close_nbx(NULL, PLAIN));
    CHECK_ERROR(ucp_put_nbi(NULL, "12345678", 8, region.address, region.key));
    CHECK_ERROR(ucp_ep_flush(NULL));
    CHECK_ERROR(ucp_ep_rkey_unpack(NULL, buffer, &key));
    CHECK_ERROR(ucp_ep_query(NULL, &(ucp_ep_attr_t){0}));
    CHECK_ERROR(ucp_ep_evaluate_perf(NULL, &(ucp_ep_evaluate_perf_param_t){0},
                                     &(ucp_ep_evaluate_perf_attr_t){0}));
    ucp_ep_destroy(NULL);
}

MISUSE_CASE(a_null_worker)
{
    int fd;
    ucp_ep_h ep;
    ucp_listener_h listener;
    ucp_address_t *address;
    REFUSED(ucp_tag_recv_nbx(NULL, buffer, 8, 1, EXACT, PLAIN));
    REFUSED(ucp_worker_flush_nbx(NULL, PLAIN));
    CHECK(!UCS_PTR_IS_PTR(ucp_tag_probe_nb(NULL, 1, EXACT, false, &(ucp_tag_recv_info_t){0})));
    CHECK_EQ(ucp_worker_progress(NULL), 0);
    CHECK_ERROR(ucp_stream_worker_poll(NULL, &(ucp_stream_poll_ep_t){0}, 1, 0));
    CHECK_ERROR(ucp_worker_query(NULL, &(ucp_worker_attr_t){0}));
    CHECK_ERROR(ucp_worker_get_address(NULL, &address, &length));
    CHECK_ERROR(ucp_worker_get_efd(NULL, &fd));
    CHECK_ERROR(ucp_worker_arm(NULL));
    CHECK_ERROR(ucp_worker_wait(NULL));
    CHECK_ERROR(ucp_worker_signal(NULL));
    CHECK_ERROR(ucp_worker_fence(NULL));
    CHECK_ERROR(ucp_worker_set_am_recv_handler(NULL, &(ucp_am_handler_param_t){0}));
    CHECK_ERROR(ucp_ep_create(NULL, &(ucp_ep_params_t){0}, &ep));
    CHECK_ERROR(ucp_listener_create(NULL, &(ucp_listener_params_t){0}, &listener));
    ucp_worker_destroy(NULL);
}

MISUSE_CASE(other_null_handles)
{
    ucp_worker_h worker;
    ucp_mem_h memh;
    void *pointer;
    CHECK_ERROR(ucp_worker_create(NULL, &(ucp_worker_params_t){0}, &worker));
    CHECK_ERROR(ucp_context_query(NULL, &(ucp_context_attr_t){0}));
    CHECK_ERROR(map_memory(&(struct node){0}, buffer, 8, 0, &memh));
    CHECK_ERROR(ucp_mem_unmap(NULL, region.memh));
    CHECK_ERROR(ucp_mem_unmap(there->context, NULL));
    CHECK_ERROR(ucp_mem_query(NULL, &(ucp_mem_attr_t){0}));
    CHECK_ERROR(ucp_rkey_pack(there->context, NULL, &pointer, &length));
    CHECK_ERROR(ucp_rkey_ptr(NULL, region.address, &pointer));
    REFUSED(ucp_put_nbx(here->ep, "12345678", 8, region.address, NULL, PLAIN));
    REFUSED(ucp_get_nbx(here->ep, buffer, 8, region.address, NULL, PLAIN));
    REFUSED(atomic_start(here->ep, UCP_ATOMIC_OP_ADD, &length, 8, region.address, NULL, NULL));
    REFUSED(ucp_tag_msg_recv_nbx(there->worker, buffer, 8, NULL, PLAIN));
    REFUSED(ucp_am_recv_data_nbx(there->worker, NULL, buffer, 8, PLAIN));
    CHECK_ERROR(ucp_request_check_status(NULL));
    CHECK_ERROR(ucp_request_query(NULL, &(ucp_request_attr_t){0}));
    CHECK_ERROR(ucp_listener_query(NULL, &(ucp_listener_attr_t){0}));
    CHECK_ERROR(ucp_listener_reject(NULL, NULL));
    CHECK_ERROR(ucp_conn_request_query(NULL, &(ucp_conn_request_attr_t){0}));
    CHECK_ERROR(ucp_worker_address_query(NULL, &(ucp_worker_address_attr_t){0}));
    CHECK_ERROR(ucp_config_modify(NULL, "TLS", "self"));
    ucp_request_cancel(here->worker, NULL);
    ucp_request_free(NULL);
    ucp_rkey_destroy(NULL);
    ucp_rkey_buffer_release(NULL);
    ucp_am_data_release(here->worker, NULL);
    ucp_stream_data_release(here->ep, NULL);
    ucp_worker_release_address(here->worker, NULL);
    ucp_listener_destroy(NULL);
    ucp_config_release(NULL);
    ucp_cleanup(NULL);
}

MISUSE_CASE(null_parameters_and_results)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = TAG};
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    ucp_mem_h memh;
    ucp_rkey_h key;
    ucp_datatype_t type;
    CHECK_ERROR(ucp_init(NULL, NULL, &context));
    CHECK_ERROR(ucp_init(&params, NULL, NULL));
    CHECK_ERROR(ucp_config_read(NULL, NULL, NULL));
    CHECK_ERROR(ucp_lib_query(NULL));
    CHECK_ERROR(ucp_context_query(here->context, NULL));
    CHECK_ERROR(ucp_worker_create(here->context, NULL, &worker));
    CHECK_ERROR(ucp_worker_create(here->context, &(ucp_worker_params_t){0}, NULL));
    CHECK_ERROR(ucp_worker_query(here->worker, NULL));
    CHECK_ERROR(ucp_worker_get_efd(here->worker, NULL));
    CHECK_ERROR(ucp_ep_create(here->worker, NULL, &ep));
    CHECK_ERROR(ucp_ep_query(here->ep, NULL));
    CHECK_ERROR(ucp_mem_map(here->context, NULL, &memh));
    CHECK_ERROR(map_memory(here, buffer, 8, 0, NULL));
    CHECK_ERROR(ucp_ep_rkey_unpack(here->ep, NULL, &key));
    CHECK_ERROR(ucp_dt_create_generic(NULL, NULL, &type));
    REFUSED(ucp_tag_send_nbx(here->ep, buffer, 8, 1, NULL));
    REFUSED(ucp_tag_recv_nbx(there->worker, buffer, 8, 1, EXACT, NULL));
    REFUSED(ucp_put_nbx(here->ep, "12345678", 8, region.address, region.key, NULL));
}

MISUSE_CASE(a_null_buffer_with_a_length)
{
    REFUSED(ucp_tag_send_nbx(here->ep, NULL, 8, 1, PLAIN));
    REFUSED(ucp_tag_send_nbx(here->ep, NULL, 2, 1, WITH_TYPE(ucp_dt_make_iov())));
    REFUSED(ucp_tag_recv_nbx(there->worker, NULL, 8, 1, EXACT, PLAIN));
    REFUSED(ucp_am_send_nbx(here->ep, 1, NULL, 8, NULL, 0, PLAIN));
    REFUSED(ucp_stream_send_nbx(here->ep, NULL, 8, PLAIN));
    REFUSED(ucp_put_nbx(here->ep, NULL, 8, region.address, region.key, PLAIN));
    REFUSED(ucp_get_nbx(here->ep, NULL, 8, region.address, region.key, PLAIN));
    REFUSED(atomic_start(here->ep, UCP_ATOMIC_OP_ADD, NULL, 8, region.address, region.key, NULL));
}

static void never_called(UNUSED ucp_conn_request_h request, UNUSED void *arg)
{
    FAIL("a listener that was refused is listening");
}

/* In each of these the field is filled in, but the mask does not name it. */
MISUSE_CASE(missing_required_fields)
{
    ucp_context_h context;
    CHECK_ERROR(ucp_init(&(ucp_params_t){.features = TAG}, NULL, &context));

    ucp_ep_h ep;
    ucp_ep_params_t peer = {.address = node_address(there, NULL)};
    CHECK_ERROR(ucp_ep_create(here->worker, &peer, &ep));
    free((void *)peer.address);
    peer = (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    CHECK_ERROR(ucp_ep_create(here->worker, &peer, &ep));

    ucp_mem_h memh;
    ucp_mem_map_params_t memory = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS, .address = buffer, .length = 8};
    CHECK_ERROR(ucp_mem_map(here->context, &memory, &memh));
    ucp_mem_advise_params_t advice = {.address = region.base, .length = 8};
    CHECK_ERROR(ucp_mem_advise(there->context, region.memh, &advice));

    ucp_listener_h listener;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ucp_listener_params_t listening = {.sockaddr = {(struct sockaddr *)&address, sizeof(address)},
                                       .conn_handler.cb = never_called};
    listening.field_mask = UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    CHECK_ERROR(ucp_listener_create(here->worker, &listening, &listener));
    listening.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR;
    CHECK_ERROR(ucp_listener_create(here->worker, &listening, &listener));

    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_CB};
    CHECK_ERROR(ucp_worker_set_am_recv_handler(here->worker, &handler));
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID;
    CHECK_ERROR(ucp_worker_set_am_recv_handler(here->worker, &handler));

    REFUSED(ucp_atomic_op_nbx(here->ep, UCP_ATOMIC_OP_ADD, "12345678", 1, region.address,
                              region.key, WITH(.datatype = ucp_dt_make_contig(8))));
    REFUSED(
        atomic_start(here->ep, UCP_ATOMIC_OP_CSWAP, buffer, 8, region.address, region.key, NULL));
}

MISUSE_CASE(values_out_of_range)
{
    static const uint64_t operands[2] = {1, 1};
    ucp_request_param_t *wide = WITH_TYPE(ucp_dt_make_contig(8));
    REFUSED(
        atomic_start(here->ep, UCP_ATOMIC_OP_LAST, operands, 8, region.address, region.key, NULL));
    REFUSED(
        atomic_start(here->ep, UCP_ATOMIC_OP_ADD, operands, 2, region.address, region.key, NULL));
    REFUSED(ucp_atomic_op_nbx(here->ep, UCP_ATOMIC_OP_ADD, operands, 2, region.address, region.key,
                              wide));
    REFUSED(ucp_tag_send_nbx(here->ep, buffer, SIZE_MAX / 4, 1, wide));
    REFUSED(ucp_tag_send_nbx(here->ep, buffer, 1, 1, WITH_TYPE(UCP_DATATYPE_STRIDED)));

    ucp_worker_attr_t limits = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    CHECK_OK(ucp_worker_query(here->worker, &limits));
    char *header = guarded_new(limits.max_am_header);
    REFUSED(ucp_am_send_nbx(here->ep, 1, header, limits.max_am_header + 1, NULL, 0, PLAIN));
    free(header);

    ucp_worker_h worker;
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_LAST};
    CHECK_ERROR(ucp_worker_create(here->context, &params, &worker));
    ucp_mem_h memh;
    CHECK_ERROR(map_memory(here, NULL, SIZE_MAX / 2, UCP_MEM_MAP_ALLOCATE, &memh));
    CHECK_ERROR(map_memory(here, buffer, SIZE_MAX, 0, &memh));
}

PAIR_CASE(RMA, sleeping_without_the_wakeup_feature)
{
    only_on_rucx();
    int fd;
    capture_start();
    CHECK_ERROR(ucp_worker_get_efd(here->worker, &fd));
    CHECK_ERROR(ucp_worker_arm(here->worker));
    CHECK_ERROR(ucp_worker_wait(here->worker));
    CHECK_ERROR(ucp_worker_signal(here->worker));
    capture_end();
}
