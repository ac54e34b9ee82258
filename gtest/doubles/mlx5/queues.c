/* libibverbs: making queues, with the sizes and the rules of the real ones. */
#include "model.h"

#include <fcntl.h>

#define UNLINK(list, item)                                               \
    for (__typeof__(item) *link = &(list); *link; link = &(*link)->next) \
        if (*link == (item)) {                                           \
            *link = (item)->next;                                        \
            break;                                                       \
        }

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return NULL;
    }
    struct ibv_comp_channel *channel = malloc(sizeof *channel);
    *channel = (struct ibv_comp_channel){context, ends[0], ends[1]};
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    close(channel->fd), close(channel->refcnt);
    free(channel);
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
    *context = NULL;
    return read(channel->fd, cq, sizeof *cq) == sizeof *cq ? 0 : -1;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
    __atomic_add_fetch(&cq->comp_events_completed, count, __ATOMIC_RELAXED);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *cookie,
                             struct ibv_comp_channel *channel, int vector)
{
    struct local_cq *local = calloc(1, sizeof *local);
    uint32_t count = round_up(size + 1);
    struct mlx5_cqe64 *entries = new_pages(count * sizeof *entries);
    REQUIRE(size > 0 && vector == 0);
    for (uint32_t i = 0; i < count; i++) {
        entries[i].op_own = MLX5_CQE_INVALID << 4;
    }
    lock_fabric();
    struct cq *cq = local->shared = CLAIM(fabric->cqs, fabric->last_cq);
    REQUIRE(cq);
    cq->count = count, cq->entries = entries, cq->records = local->records;
    local->cq = (struct ibv_cq){.context = context,
                                .channel = channel,
                                .cq_context = cookie,
                                .handle = 1 + (cq - fabric->cqs),
                                .cqe = count - 1};
    local->next = local_cqs, local_cqs = local;
    unlock_fabric();
    return &local->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    struct local_cq *local = (void *)cq;
    lock_fabric();
    for (struct local_qp *qp = local_qps; qp; qp = qp->next) {
        REQUIRE(qp->qp.send_cq != cq && qp->qp.recv_cq != cq);
    }
    UNLINK(local_cqs, local);
    void *entries = local->shared->entries;
    local->shared->pid = 0;
    unlock_fabric();
    free(entries), free(local);
    return 0;
}

static struct receives create_receives(struct ibv_pd *pd, uint32_t size, bool is_shared,
                                       __be32 *record)
{
    uint32_t count = round_up(size + is_shared), stride = is_shared ? 32 : 16;
    uint8_t *entries = new_pages(count * stride);
    for (uint32_t i = 0; is_shared && i + 1 < count; i++) {
        ((struct mlx5_wqe_srq_next_seg *)(entries + i * stride))->next_wqe_index = htobe16(i + 1);
    }
    lock_fabric();
    struct rq *rq = CLAIM(fabric->rqs, fabric->last_rq);
    REQUIRE(rq);
    *rq = (struct rq){rq->pid, pd->handle, count, stride, is_shared, 0, 0, entries, record};
    unlock_fabric();
    return (struct receives){rq, calloc(count, sizeof(uint64_t)), 0, 0, count - 1};
}

static void destroy_receives(struct receives *receives)
{
    free(receives->shared->entries), free(receives->ids);
    __atomic_store_n(&receives->shared->pid, 0, __ATOMIC_RELEASE);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct local_srq *local = calloc(1, sizeof *local);
    REQUIRE(attr->attr.max_sge == 1 && attr->attr.max_wr <= 32767);
    local->srq = (struct ibv_srq){.context = pd->context, .pd = pd};
    local->receives = create_receives(pd, attr->attr.max_wr, true, &local->record);
    return &local->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    lock_fabric();
    for (struct local_qp *qp = local_qps; qp; qp = qp->next) {
        REQUIRE(qp->qp.srq != srq);
    }
    unlock_fabric();
    destroy_receives(&((struct local_srq *)srq)->receives);
    free(srq);
    return 0;
}

struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, enum service service)
{
    /* libmlx5 leaves room in each entry for the longest request of its service. */
    static const uint32_t overheads[] = {[RC] = 192, [UD] = 64, [DCI] = 240, [DCT] = 0};
    struct ibv_qp_cap *cap = &attr->cap;
    uint32_t data = cap->max_inline_data ? cap->max_inline_data + 4 : 0,
             list = cap->max_send_sge * 16;
    uint32_t entry = (overheads[service] + (data > list ? data : list) + BLOCK - 1) & -BLOCK;
    if (entry > MAX_ENTRY || attr->sq_sig_all || (service == DCT && !attr->srq)) {
        return errno = EINVAL, NULL;
    }

    struct local_qp *local = calloc(1, sizeof *local);
    if (service != DCT) {
        local->block_count = round_up(cap->max_send_wr * entry) / BLOCK;
        local->blocks = new_pages(local->block_count * BLOCK);
        local->doorbell = memset(aligned_alloc(2 * BUFFER, 2 * BUFFER), 0, 2 * BUFFER);
        local->ids = calloc(local->block_count, sizeof *local->ids);
        local->max_inline = cap->max_inline_data = entry - overheads[service] - 4;
    }
    if (!attr->srq && cap->max_recv_wr > 0) {
        local->receives =
            create_receives(pd, cap->max_recv_wr, false, &local->records[MLX5_RCV_DBR]);
    }
    struct rq *rq =
        attr->srq ? ((struct local_srq *)attr->srq)->receives.shared : local->receives.shared;
    REQUIRE(rq || service == DCI);

    lock_fabric();
    struct qp *qp = local->shared = CLAIM(fabric->qps, fabric->last_qp);
    REQUIRE(qp);
    qp->service = service, qp->pd = pd->handle, qp->rq = rq ? rq - fabric->rqs : -1;
    qp->send_cq = attr->send_cq->handle - 1, qp->receive_cq = attr->recv_cq->handle - 1;
    /* A target gets its number only when it is ready to receive. */
    local->qp = (struct ibv_qp){.context = pd->context,
                                .pd = pd,
                                .send_cq = attr->send_cq,
                                .recv_cq = attr->recv_cq,
                                .srq = attr->srq,
                                .qp_type = attr->qp_type,
                                .qp_num = service == DCT ? 0 : number_of(qp)};
    local->next = local_qps, local_qps = local;
    unlock_fabric();
    return &local->qp;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    REQUIRE(attr->qp_type == IBV_QPT_RC || attr->qp_type == IBV_QPT_UD);
    return create_qp(pd, attr, attr->qp_type == IBV_QPT_RC ? RC : UD);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct local_qp *local = (void *)qp;
    lock_fabric();
    UNLINK(local_qps, local);
    local->shared->pid = 0;
    unlock_fabric();
    if (local->receives.shared) {
        destroy_receives(&local->receives);
    }
    free(local->blocks), free(local->doorbell), free(local->ids), free(local);
    return 0;
}

/* The attributes that the kernel wants for each step, or -1 if there is no such step. */
static int attributes_for(enum service service, enum ibv_qp_state state)
{
    enum {
        PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
        PATH = IBV_QP_AV | IBV_QP_PATH_MTU,
        PEER = IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC,
        SENDING = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
            IBV_QP_MAX_QP_RD_ATOMIC,
    };
    static const int steps[][3] = {
        [RC] = {PLACE | IBV_QP_ACCESS_FLAGS, PATH | PEER | IBV_QP_MIN_RNR_TIMER, SENDING},
        [UD] = {PLACE | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
        [DCI] = {PLACE, PATH, SENDING},
        [DCT] = {PLACE | IBV_QP_ACCESS_FLAGS, PATH | IBV_QP_MIN_RNR_TIMER, -1},
    };
    return state >= IBV_QPS_INIT && state <= IBV_QPS_RTS ? steps[service][state - IBV_QPS_INIT]
                                                         : -1;
}

static int modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
    bool stops = attr->qp_state == IBV_QPS_ERR && mask == IBV_QP_STATE && qp->service != DCT;
    bool steps = attr->qp_state == qp->state + 1 &&
                 mask == (IBV_QP_STATE | attributes_for(qp->service, attr->qp_state));
    if (!stops && !steps) {
        return EINVAL;
    }
    if (mask & IBV_QP_ACCESS_FLAGS) {
        if (qp->service == DCT && (attr->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC) &&
            is_fault("no-dc-atomics")) {
            return EOPNOTSUPP;
        }
        qp->access = attr->qp_access_flags;
    }
    if (mask & IBV_QP_AV) {
        REQUIRE(attr->ah_attr.port_num == 1 && (attr->ah_attr.is_global || !is_roce()));
    }
    if (mask & IBV_QP_DEST_QPN) {
        bool is_here =
            is_roce() ? !memcmp(&attr->ah_attr.grh.dgid, &own_gid, 16) : attr->ah_attr.dlid == LID;
        qp->peer = is_here ? attr->dest_qp_num : 0, qp->receive_psn = attr->rq_psn;
    }
    if (mask & IBV_QP_QKEY) {
        qp->key = attr->qkey;
    }
    if (mask & IBV_QP_RNR_RETRY) {
        qp->send_psn = attr->sq_psn, qp->rnr_retries = attr->rnr_retry;
    }
    qp->state = attr->qp_state;
    return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    struct qp *shared = ((struct local_qp *)qp)->shared;
    lock_fabric();
    int error = modify(shared, attr, mask);
    if (shared->state >= IBV_QPS_RTR) {
        qp->qp_num = number_of(shared);
    }
    unlock_fabric();
    return error;
}
