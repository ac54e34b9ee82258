/* What the uct_ programs share: a body that runs once on each transport that the library finds. */
#ifndef TRANSPORTS_H
#define TRANSPORTS_H

#include "fixture.h"

#include <uct/api/uct.h>

/* A worker with one interface. */
struct side {
    uct_worker_h worker;
    uct_iface_h iface;
    uct_iface_attr_t attr;
    uint8_t device_address[256], address[512];
    unsigned failures;
};

/* An endpoint from `near` to `far`. They are one side if the transport reaches only itself. */
struct pair {
    uct_component_h component;
    uct_md_h md;
    uct_md_attr_t md_attr;
    uct_tl_resource_desc_t resource;
    ucs_async_context_t *async;
    struct side sides[2], *near, *far;
    uct_ep_h ep;
    /* What `ep` is connected to, where endpoints connect to endpoints. */
    uct_ep_h counterpart;
    uint8_t counterpart_address[1024];
};

static inline ucs_status_t count_failure(void *side, uct_ep_h ep UNUSED, ucs_status_t status)
{
    CHECK_ERROR(status);
    ((struct side *)side)->failures++;
    return UCS_OK;
}

static inline ucs_status_t side_open_with(struct pair *pair, struct side *side,
                                          const uct_iface_config_t *config)
{
    uct_iface_params_t params = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER | UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {pair->resource.tl_name, pair->resource.dev_name},
        .err_handler = count_failure,
        .err_handler_arg = side,
    };
    return uct_iface_open(pair->md, side->worker, &params, config, &side->iface);
}

static inline void side_open(struct pair *pair, struct side *side)
{
    uct_iface_config_t *config;
    CHECK_OK(uct_worker_create(pair->async, UCS_THREAD_MODE_SINGLE, &side->worker));
    CHECK_OK(uct_md_iface_config_read(pair->md, pair->resource.tl_name, NULL, NULL, &config));
    CHECK_OK(side_open_with(pair, side, config));
    uct_config_release(config);
    CHECK_OK(uct_iface_query(side->iface, &side->attr));
    CHECK(side->attr.device_addr_len <= sizeof side->device_address);
    CHECK(side->attr.iface_addr_len <= sizeof side->address);
    CHECK_OK(uct_iface_get_device_address(side->iface, (void *)side->device_address));
    CHECK_OK(uct_iface_get_address(side->iface, (void *)side->address));
    uct_iface_progress_enable(side->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

static inline void side_close(struct side *side)
{
    if (side->worker != NULL) {
        uct_iface_close(side->iface);
        uct_worker_destroy(side->worker);
        side->worker = NULL;
    }
}

static inline ucs_status_t side_connect(struct side *from, struct side *to, uct_ep_h *ep)
{
    uct_ep_params_t params = {
        .field_mask =
            UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR,
        .iface = from->iface,
        .dev_addr = (void *)to->device_address,
        .iface_addr = (void *)to->address,
    };
    return uct_ep_create(&params, ep);
}

static inline bool connects_to_ep(const struct pair *pair)
{
    return pair->near->attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP &&
           !(pair->near->attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE);
}

static inline void pair_connect(struct pair *pair)
{
    if (!connects_to_ep(pair)) {
        CHECK_OK(side_connect(pair->near, pair->far, &pair->ep));
        return;
    }
    uint8_t address[sizeof pair->counterpart_address];
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = pair->near->iface};
    CHECK(pair->near->attr.ep_addr_len > 0 && pair->near->attr.ep_addr_len <= sizeof address);
    CHECK_OK(uct_ep_create(&params, &pair->ep));
    params.iface = pair->far->iface;
    CHECK_OK(uct_ep_create(&params, &pair->counterpart));
    CHECK_OK(uct_ep_get_address(pair->ep, (void *)address));
    CHECK_OK(uct_ep_get_address(pair->counterpart, (void *)pair->counterpart_address));
    CHECK_OK(uct_ep_connect_to_ep(pair->counterpart, (void *)pair->near->device_address,
                                  (void *)address));
    CHECK_OK(uct_ep_connect_to_ep(pair->ep, (void *)pair->far->device_address,
                                  (void *)pair->counterpart_address));
}

static inline unsigned pair_progress(struct pair *pair)
{
    unsigned events = uct_worker_progress(pair->near->worker);
    return events + (pair->far->worker != NULL ? uct_worker_progress(pair->far->worker) : 0);
}

/* Evaluates a send until it finds room, and gives its status or length. */
#define WITH_ROOM(pair, send)                                                                      \
    ({                                                                                             \
        ssize_t result_;                                                                           \
        POLL_UNTIL(pair_progress(pair), (result_ = (send)) != UCS_ERR_NO_RESOURCE);                \
        result_;                                                                                   \
    })

static inline void pair_flush(struct pair *pair)
{
    ucs_status_t status;
    POLL_UNTIL(pair_progress(pair),
               (status = WITH_ROOM(pair, uct_ep_flush(pair->ep, 0, NULL))) != UCS_INPROGRESS);
    CHECK_OK(status);
}

/* Returns whether the transport has all of `flags`, and so `body` ran. */
static inline bool on_resource(struct pair pair, uint64_t flags, void (*body)(struct pair *))
{
    pair.near = pair.far = &pair.sides[0];
    side_open(&pair, pair.near);
    bool is_able = (pair.near->attr.cap.flags & flags) == flags;
    if (is_able) {
        printf("on " UCT_TL_RESOURCE_DESC_FMT "\n", UCT_TL_RESOURCE_DESC_ARG(&pair.resource));
        if (pair.resource.dev_type != UCT_DEVICE_TYPE_SELF) {
            side_open(&pair, pair.far = &pair.sides[1]);
        }
        pair_connect(&pair);
        body(&pair);
        uct_ep_destroy(pair.ep);
        if (pair.counterpart != NULL && pair.far->worker != NULL) {
            uct_ep_destroy(pair.counterpart);
        }
    }
    side_close(&pair.sides[0]);
    side_close(&pair.sides[1]);
    return is_able;
}

static inline unsigned on_domain(struct pair pair, const char *name, uint64_t flags,
                                 void (*body)(struct pair *))
{
    uct_md_config_t *config;
    uct_tl_resource_desc_t *resources;
    unsigned count, runs = 0;
    CHECK_OK(uct_md_config_read(pair.component, NULL, NULL, &config));
    CHECK_OK(uct_md_open(pair.component, name, config, &pair.md));
    uct_config_release(config);
    CHECK_OK(uct_md_query(pair.md, &pair.md_attr));
    CHECK_OK(uct_md_query_tl_resources(pair.md, &resources, &count));
    for (unsigned i = 0; i < count; i++) {
        pair.resource = resources[i];
        /* The cases use host memory, which a GPU's transports do not reach. */
        bool is_for_host = pair.resource.dev_type != UCT_DEVICE_TYPE_ACC &&
                           strcmp(pair.resource.dev_name, "cuda") != 0;
        const char *only = getenv("RUCX_TEST_DEVICE");
        if (is_for_host && (only == NULL || strcmp(only, pair.resource.dev_name) == 0)) {
            runs += on_resource(pair, flags, body);
        }
    }
    uct_release_tl_resource_list(resources);
    uct_md_close(pair.md);
    return runs;
}

/*
 * Runs `body` on each transport that has all of `flags`. There must be one, unless it takes
 * hardware, or RUCX_TEST_DEVICE names the only device to use.
 */
static inline void on_each_transport(uint64_t flags, void (*body)(struct pair *))
{
    struct pair pair = {0};
    uct_component_h *components;
    unsigned count, runs = 0;
    CHECK_OK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD, &pair.async));
    CHECK_OK(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; i++) {
        uct_md_resource_desc_t domains[16];
        uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
        CHECK_OK(uct_component_query(pair.component = components[i], &attr));
        CHECK(attr.md_resource_count <= COUNT_OF(domains));
        attr.field_mask |= UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
        attr.md_resources = domains;
        CHECK_OK(uct_component_query(pair.component, &attr));
        for (unsigned j = 0; j < attr.md_resource_count; j++) {
            runs += on_domain(pair, domains[j].md_name, flags, body);
        }
    }
    uct_release_component_list(components);
    ucs_async_context_destroy(pair.async);
    bool may_lack = flags & UCT_IFACE_FLAG_ATOMIC_DEVICE || getenv("RUCX_TEST_DEVICE") != NULL;
    if (runs == 0 && flags != 0 && may_lack) {
        check_skip("no device here has a transport for this");
    }
    CHECK(runs > 0);
}

/* Memory that `far` offers, with the key as `near` has unpacked it. */
struct target {
    uct_allocated_memory_t memory;
    uint8_t *bytes, packed[256];
    uint64_t address;
    uct_rkey_bundle_t key;
};

static inline struct target target_open(struct pair *pair, size_t size)
{
    struct target target;
    CHECK_OK(uct_iface_mem_alloc(pair->far->iface, size, UCT_MD_MEM_ACCESS_ALL, "target",
                                 &target.memory));
    target.bytes = memset(target.memory.address, 0, size);
    target.address = (uintptr_t)target.bytes;
    CHECK(pair->md_attr.rkey_packed_size <= sizeof target.packed);
    target.key.rkey = UCT_INVALID_RKEY;
    if (pair->md_attr.cap.flags & UCT_MD_FLAG_NEED_RKEY) {
        CHECK_OK(uct_md_mkey_pack(pair->md, target.memory.memh, target.packed));
        CHECK_OK(uct_rkey_unpack(pair->component, target.packed, &target.key));
    }
    return target;
}

static inline void target_close(struct pair *pair, struct target *target)
{
    if (pair->md_attr.cap.flags & UCT_MD_FLAG_NEED_RKEY) {
        CHECK_OK(uct_rkey_release(pair->component, &target->key));
    }
    uct_iface_mem_free(&target->memory);
}

/* Packs the bytes of a `uct_iov_t`. */
static inline size_t pack_iov(void *into, void *from)
{
    const uct_iov_t *iov = from;
    memcpy(into, iov->buffer, iov->length);
    return iov->length;
}

static inline uct_iov_t iov_of(void *buffer, size_t length)
{
    return (uct_iov_t){.buffer = buffer, .length = length, .count = 1};
}

/* A part of memory that has a handle. */
static inline uct_iov_t iov_in(const uct_allocated_memory_t *memory, size_t offset, size_t length)
{
    uct_iov_t iov = iov_of((char *)memory->address + offset, length);
    iov.memh = memory->memh;
    return iov;
}

static inline size_t smaller(size_t first, size_t second)
{
    return first < second ? first : second;
}

#endif
