/* libibverbs: the device, its port, protection domains, keys and address handles. */
#include "model.h"

#include <sys/eventfd.h>

#undef ibv_query_port
#undef ibv_reg_mr

static struct ibv_device device = {
    .node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB, .name = "mlx5_0"};

struct ibv_device **ibv_get_device_list(int *count)
{
    static struct ibv_device *list[] = {&device, NULL};
    *count = 1;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    REQUIRE(list[0] == &device);
}

int ibv_fork_init(void)
{
    return 0;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
    struct ibv_td *td = malloc(sizeof *td);
    REQUIRE(attr->comp_mask == 0);
    td->context = context;
    return td;
}

static int dealloc_td(struct ibv_td *td)
{
    free(td);
    return 0;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
                                          struct ibv_parent_domain_init_attr *attr)
{
    struct ibv_pd *pd = malloc(sizeof *pd);
    REQUIRE(attr->comp_mask == 0 && attr->pd->context == context && attr->td->context == context);
    *pd = *attr->pd;
    return pd;
}

struct ibv_context *ibv_open_device(struct ibv_device *opened)
{
    struct verbs_context *extended = malloc(sizeof *extended);
    start_adapter();
    *extended = (struct verbs_context){.alloc_td = alloc_td,
                                       .dealloc_td = dealloc_td,
                                       .alloc_parent_domain = alloc_parent_domain,
                                       .sz = sizeof *extended,
                                       .context = {.device = opened,
                                                   .ops = provider,
                                                   .async_fd = eventfd(0, EFD_CLOEXEC),
                                                   .abi_compat = __VERBS_ABI_IS_EXTENDED}};
    return &extended->context;
}

int ibv_close_device(struct ibv_context *context)
{
    close(context->async_fd);
    free(verbs_get_ctx(context));
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    REQUIRE(context->device == &device);
    *attr = (struct ibv_device_attr){.max_mr_size = ~0ul,
                                     .vendor_id = 0x2c9,
                                     .max_qp = MAX_OBJECTS,
                                     .max_qp_wr = 8192,
                                     .max_cqe = (1 << 22) - 1,
                                     .max_qp_rd_atom = 16,
                                     .max_qp_init_rd_atom = 16,
                                     .atomic_cap = IBV_ATOMIC_HCA,
                                     .max_srq = MAX_OBJECTS,
                                     .max_srq_wr = 32767,
                                     .phys_port_cnt = 1};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
    struct ibv_port_attr ours = {.state = IBV_PORT_ACTIVE,
                                 .max_mtu = IBV_MTU_4096,
                                 .active_mtu = IBV_MTU_4096,
                                 .gid_tbl_len = 1,
                                 .max_msg_sz = 1 << 30,
                                 .pkey_tbl_len = 1,
                                 .lid = is_roce() ? 0 : LID,
                                 .active_width = 2,
                                 .active_speed = 64,
                                 .link_layer = is_roce() ? IBV_LINK_LAYER_ETHERNET
                                                         : IBV_LINK_LAYER_INFINIBAND};
    REQUIRE(context->device == &device && port == 1);
    memcpy(attr, &ours, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *table, size_t count,
                             uint32_t flags, size_t size)
{
    REQUIRE(context->device == &device && count >= 1 && flags == 0 && size == sizeof *table);
    *table = (struct ibv_gid_entry){.gid = own_gid,
                                    .port_num = 1,
                                    .gid_type = is_roce() ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB};
    return 1;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
    REQUIRE(context->device == &device && port == 1 && index == 0);
    *pkey = 0xffff;
    return 0;
}

/* The model has no asynchronous events. */
int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    (void)context, (void)event;
    return fail(EAGAIN);
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    REQUIRE(!event);
}

const char *ibv_event_type_str(enum ibv_event_type type)
{
    (void)type;
    return "unknown";
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = malloc(sizeof *pd);
    *pd = (struct ibv_pd){context, __atomic_add_fetch(&fabric->last_pd, 1, __ATOMIC_RELAXED)};
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    lock_fabric();
    for (struct local_qp *qp = local_qps; qp; qp = qp->next) {
        REQUIRE(qp->qp.pd != pd);
    }
    unlock_fabric();
    free(pd);
    return 0;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    bool writes = access & IBV_ACCESS_LOCAL_WRITE;
    size_t slack = (uint64_t)address % getpagesize();
    if (length == 0 ||
        (!writes && (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)))) {
        return errno = EINVAL, NULL;
    }
    if (madvise((char *)address - slack, length + slack,
                writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ)) {
        return errno = EFAULT, NULL;
    }
    lock_fabric();
    struct key *key = CLAIM(fabric->keys, fabric->last_key);
    REQUIRE(key);
    uint32_t value = (key - fabric->keys) << 8 | (1 + fabric->last_key / MAX_KEYS % 255);
    *key = (struct key){key->pid, value, pd->handle, access, (uint64_t)address, length};
    unlock_fabric();
    struct ibv_mr *region = malloc(sizeof *region);
    *region = (struct ibv_mr){pd->context, pd, address, length, value >> 8, value, value};
    return region;
}

int ibv_dereg_mr(struct ibv_mr *region)
{
    lock_fabric();
    fabric->keys[region->handle].pid = 0;
    unlock_fabric();
    free(region);
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    if (attr->port_num != 1 || (is_roce() && !attr->is_global)) {
        return errno = EINVAL, NULL;
    }
    struct local_ah *handle = malloc(sizeof *handle);
    *handle = (struct local_ah){{pd->context, pd, 0},
                                {.stat_rate_sl = attr->sl, .rlid = htobe16(attr->dlid)}};
    if (attr->is_global) {
        memcpy(handle->vector.rgid, attr->grh.dgid.raw, sizeof attr->grh.dgid);
    }
    handle->vector.rmac[0] = is_roce() ? 2 : 0;
    return &handle->ah;
}

int ibv_destroy_ah(struct ibv_ah *handle)
{
    free(handle);
    return 0;
}
