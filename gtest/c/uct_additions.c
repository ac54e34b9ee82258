/* The calls of uct_v2.h. */
#include "transports.h"

#if __has_include(<uct/api/v2/uct_v2.h>)
#include <uct/api/v2/uct_v2.h>

static void query(struct pair *pair)
{
    uct_md_attr_v2_t md = {
        .field_mask = UCT_MD_ATTR_FIELD_COMPONENT_NAME | UCT_MD_ATTR_FIELD_RKEY_PACKED_SIZE |
                      UCT_MD_ATTR_FIELD_ACCESS_MEM_TYPES,
        .max_reg = 7,
    };
    CHECK_OK(uct_md_query_v2(pair->md, &md));
    CHECK(strcmp(md.component_name, pair->md_attr.component_name) == 0);
    CHECK_EQ(md.rkey_packed_size, pair->md_attr.rkey_packed_size);
    CHECK(md.access_mem_types & (1 << UCS_MEMORY_TYPE_HOST));
    CHECK_EQ(md.max_reg, 7);

    uct_perf_attr_t cost = {
        .field_mask = UCT_PERF_ATTR_FIELD_OPERATION | UCT_PERF_ATTR_FIELD_BANDWIDTH,
        .operation = UCT_EP_OP_PUT_ZCOPY,
    };
    CHECK_OK(uct_iface_estimate_perf(pair->near->iface, &cost));
    CHECK(cost.bandwidth.dedicated + cost.bandwidth.shared > 1e6);
    CHECK(strcmp(uct_ep_operation_names[cost.operation], "put_zcopy") == 0);

    uct_iface_is_reachable_params_t peer = {
        .field_mask =
            UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR | UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR,
        .device_addr = (void *)pair->far->device_address,
        .iface_addr = (void *)pair->far->address,
    };
    CHECK(uct_iface_is_reachable_v2(pair->near->iface, &peer));
    uct_ep_is_connected_params_t end = {
        UCT_EP_IS_CONNECTED_FIELD_DEVICE_ADDR | UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR |
            (connects_to_ep(pair) ? UCT_EP_IS_CONNECTED_FIELD_EP_ADDR : 0),
        peer.device_addr, peer.iface_addr, (void *)pair->counterpart_address};
    CHECK(uct_ep_is_connected(pair->ep, &end));
    if (connects_to_ep(pair)) {
        CHECK(!uct_ep_is_connected(pair->counterpart, &end));
    } else if (pair->near->attr.cap.flags & UCT_IFACE_FLAG_AM_SHORT) {
        end.iface_addr = (void *)pair->near->address;
        CHECK_EQ(uct_ep_is_connected(pair->ep, &end), pair->near == pair->far);
    }
}

CASE(queries_agree_with_the_older_ones)
{
    on_each_transport(0, query);
}

static void put_a_list(struct pair *pair)
{
    if (!(pair->md_attr.cap.flags & UCT_MD_FLAG_REG)) {
        return;
    }
    char target[] = "........", packed[256];
    uct_md_mem_dereg_params_t end = {.field_mask = UCT_MD_MEM_DEREG_FIELD_MEMH};
    uct_rkey_bundle_t key, twin;
    int order = 1;
    CHECK_OK(uct_md_mem_reg_v2(pair->md, target, 8, &(uct_md_mem_reg_params_t){0}, &end.memh));
    CHECK_OK(uct_md_mkey_pack_v2(pair->md, end.memh, target, 8, &(uct_md_mkey_pack_params_t){0},
                                 packed));
    CHECK_OK(uct_rkey_unpack_v2(pair->component, packed, &(uct_rkey_unpack_params_t){0}, &key));
    CHECK_OK(uct_rkey_unpack(pair->component, packed, &twin));
    CHECK_OK(uct_rkey_compare(pair->component, key.rkey, twin.rkey, &(uct_rkey_compare_params_t){0},
                              &order));
    CHECK_EQ(order, 0);

    uct_iface_attr_v2_t attr = {.field_mask = UCT_IFACE_ATTR_FIELD_CAP_FLAGS};
    CHECK_OK(uct_iface_query_v2(pair->near->iface, &attr));
    CHECK(attr.cap.flags & UCT_IFACE_FLAG_V2_PUT_SGL_ZCOPY);
    void *buffers[] = {"abcde", "XY"};
    size_t lengths[] = {1, 2}, counts[] = {3, 1}, strides[] = {2, 0};
    uint64_t addresses[] = {(uintptr_t)target, (uintptr_t)target + 6};
    uct_rkey_t keys[] = {key.rkey, twin.rkey};
    CHECK_OK(uct_ep_put_sgl_zcopy(pair->ep, buffers, lengths, NULL, addresses, keys, counts,
                                  strides, 2, NULL));
    CHECK(strcmp(target, "a.c.e.XY") == 0);

    CHECK_OK(uct_ep_invalidate(pair->ep, &(uct_ep_invalidate_params_t){0}));
    CHECK_ERROR(uct_ep_put_short(pair->ep, "!", 1, addresses[0], key.rkey));
    POLL_UNTIL(pair_progress(pair), pair->near->failures == 1);
    CHECK_OK(uct_rkey_release(pair->component, &key));
    CHECK_OK(uct_rkey_release(pair->component, &twin));
    CHECK_OK(uct_md_mem_dereg_v2(pair->md, &end));
}

CASE(registered_memory_takes_a_list_of_puts_until_the_endpoint_is_invalid)
{
    only_on_rucx();
    on_each_transport(UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_SHORT, put_a_list);
}
#else
CASE(the_header_is_there)
{
    check_skip("this tree does not install uct/api/v2/uct_v2.h");
}
#endif
