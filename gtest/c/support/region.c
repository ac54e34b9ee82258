#include "fixture.h"

ucs_status_t map_memory(const struct node *node, void *address, size_t size, unsigned flags,
                        ucp_mem_h *memh)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .address = address,
                                   .length = size,
                                   .flags = flags};
    return ucp_mem_map(node->context, &params, memh);
}

void *mapped_address(ucp_mem_h memh)
{
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    CHECK_OK(ucp_mem_query(memh, &attr));
    return attr.address;
}

ucp_rkey_h key_for(const struct node *owner, ucp_mem_h memh, ucp_ep_h ep)
{
    void *packed;
    size_t size;
    ucp_rkey_h key;
    CHECK_OK(ucp_rkey_pack(owner->context, memh, &packed, &size));
    CHECK_OK(ucp_ep_rkey_unpack(ep, packed, &key));
    ucp_rkey_buffer_release(packed);
    return key;
}

struct region region_open(const struct node *owner, enum memory_kind kind, size_t size, ucp_ep_h ep)
{
    struct region region = {.owner = owner, .kind = kind, .size = size};
    if (kind == HEAP) {
        region.base = guarded_new(size);
        CHECK_OK(map_memory(owner, region.base, size, 0, &region.memh));
    } else {
        CHECK_OK(map_memory(owner, NULL, size, UCP_MEM_MAP_ALLOCATE, &region.memh));
        region.base = memset(mapped_address(region.memh), FILLER, size);
    }
    region.address = (uintptr_t)region.base;
    region.key = ep != NULL ? key_for(owner, region.memh, ep) : NULL;
    return region;
}

void region_close(struct region region)
{
    if (region.key != NULL) {
        ucp_rkey_destroy(region.key);
    }
    if (region.owner == NULL) {
        return;
    }
    CHECK_OK(ucp_mem_unmap(region.owner->context, region.memh));
    if (region.kind == HEAP) {
        CHECK(is_filler(region.base + region.size, GUARD));
        free(region.base);
    }
}

ucs_status_ptr_t atomic_start(ucp_ep_h ep, ucp_atomic_op_t op, const void *operand, size_t width,
                              uint64_t address, ucp_rkey_h key, void *reply)
{
    ucp_request_param_t param = *WITH_TYPE(ucp_dt_make_contig(width));
    if (reply != NULL) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param.reply_buffer = reply;
    }
    return ucp_atomic_op_nbx(ep, op, operand, 1, address, key, &param);
}
