/* The data path of verbs, on the same queues, for the transports that take over from the direct
 * ones. */
#include "model.h"

static int post_send(struct ibv_qp *ibv, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    static const uint8_t opcodes[] = {[IBV_WR_RDMA_WRITE] = MLX5_OPCODE_RDMA_WRITE,
                                      [IBV_WR_SEND] = MLX5_OPCODE_SEND,
                                      [IBV_WR_SEND_WITH_IMM] = MLX5_OPCODE_SEND_IMM,
                                      [IBV_WR_RDMA_READ] = MLX5_OPCODE_RDMA_READ,
                                      [IBV_WR_ATOMIC_CMP_AND_SWP] = MLX5_OPCODE_ATOMIC_CS,
                                      [IBV_WR_ATOMIC_FETCH_AND_ADD] = MLX5_OPCODE_ATOMIC_FA};
    struct local_qp *qp = (void *)ibv;
    for (*refused = NULL; request; request = request->next) {
        _Alignas(16) uint8_t entry[MAX_ENTRY] = {0};
        uint8_t *next = entry + 16, opcode = opcodes[request->opcode];
        if (ibv->qp_type == IBV_QPT_UD) {
            struct mlx5_wqe_av *vector = (void *)next;
            *vector = ((struct local_ah *)request->wr.ud.ah)->vector;
            vector->dqp_dct = htobe32(request->wr.ud.remote_qpn | MLX5_EXTENDED_UD_AV);
            vector->key.qkey.qkey = htobe32(request->wr.ud.remote_qkey);
            next += sizeof *vector;
        } else if (opcode == MLX5_OPCODE_ATOMIC_CS || opcode == MLX5_OPCODE_ATOMIC_FA) {
            __typeof__(request->wr.atomic) atomic = request->wr.atomic;
            *(struct mlx5_wqe_raddr_seg *)next =
                (struct mlx5_wqe_raddr_seg){htobe64(atomic.remote_addr), htobe32(atomic.rkey), 0};
            *(struct mlx5_wqe_atomic_seg *)(next + 16) = (struct mlx5_wqe_atomic_seg){
                htobe64(opcode == MLX5_OPCODE_ATOMIC_CS ? atomic.swap : atomic.compare_add),
                htobe64(atomic.compare_add)};
            next += 32;
        } else if (opcode == MLX5_OPCODE_RDMA_WRITE || opcode == MLX5_OPCODE_RDMA_READ) {
            *(struct mlx5_wqe_raddr_seg *)next = (struct mlx5_wqe_raddr_seg){
                htobe64(request->wr.rdma.remote_addr), htobe32(request->wr.rdma.rkey), 0};
            next += 16;
        }
        uint32_t inlined = 0;
        for (struct ibv_sge *part = request->sg_list; part < request->sg_list + request->num_sge;
             part++) {
            if (request->send_flags & IBV_SEND_INLINE) {
                REQUIRE(inlined + part->length <= qp->max_inline);
                memcpy(next + 4 + inlined, (void *)part->addr, part->length);
                inlined += part->length;
            } else {
                mlx5dv_set_data_seg((void *)next, part->length, part->lkey, part->addr);
                next += 16;
            }
        }
        if (inlined > 0) {
            ((struct mlx5_wqe_inl_data_seg *)next)->byte_count = htobe32(inlined | MLX5_INLINE_SEG);
            next += 4 + inlined;
        }
        uint8_t mode = (request->send_flags & IBV_SEND_SIGNALED ? MLX5_WQE_CTRL_CQ_UPDATE : 0) |
                       (request->send_flags & IBV_SEND_FENCE ? MLX5_WQE_CTRL_FENCE : 0);
        mlx5dv_set_ctrl_seg((void *)entry, qp->posted, opcode, 0, ibv->qp_num, mode,
                            (next - entry + 15) / 16, 0, request->imm_data);
        qp->ids[qp->posted % qp->block_count] = request->wr_id;
        for (uint8_t *block = entry; block < next; block += BLOCK) {
            memcpy(qp->blocks + qp->posted++ % qp->block_count * BLOCK, block, BLOCK);
        }
        __atomic_store_n(&qp->records[MLX5_SND_DBR], htobe32(qp->posted), __ATOMIC_RELEASE);
        __atomic_store_n((uint64_t *)qp->doorbell, *(uint64_t *)entry, __ATOMIC_RELEASE);
    }
    return 0;
}

static int post_receives(struct receives *receives, struct ibv_recv_wr *request,
                         struct ibv_recv_wr **refused)
{
    struct rq *rq = receives->shared;
    for (*refused = NULL; request; request = request->next) {
        uint16_t index = rq->is_shared ? receives->head : receives->posted % rq->count;
        struct mlx5_wqe_srq_next_seg *entry = (void *)(rq->entries + index * rq->stride);
        struct ibv_sge *buffer = request->sg_list;
        REQUIRE(request->num_sge == 1 && (!rq->is_shared || index != receives->tail));
        receives->head = rq->is_shared ? be16toh(entry->next_wqe_index) : 0;
        receives->ids[index] = request->wr_id;
        mlx5dv_set_data_seg((void *)(entry + rq->is_shared), buffer->length, buffer->lkey,
                            buffer->addr);
        __atomic_store_n(rq->record, htobe32(++receives->posted), __ATOMIC_RELEASE);
    }
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    return post_receives(&((struct local_qp *)qp)->receives, request, refused);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request,
                         struct ibv_recv_wr **refused)
{
    return post_receives(&((struct local_srq *)srq)->receives, request, refused);
}

static enum ibv_wc_status status_of(uint8_t syndrome)
{
    switch (syndrome) {
    case MLX5_CQE_SYNDROME_WR_FLUSH_ERR:
        return IBV_WC_WR_FLUSH_ERR;
    case MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR:
        return IBV_WC_REM_ACCESS_ERR;
    case MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR:
        return IBV_WC_RETRY_EXC_ERR;
    default:
        return IBV_WC_GENERAL_ERR;
    }
}

/* Returns false for the completion of a queue pair that is gone. */
static bool translate(struct mlx5_cqe64 *entry, struct ibv_wc *out)
{
    uint8_t kind = mlx5dv_get_cqe_opcode(entry);
    uint32_t number = be32toh(entry->sop_drop_qpn) & 0xffffff;
    uint16_t index = be16toh(entry->wqe_counter);
    lock_fabric();
    struct local_qp *qp = local_qps;
    while (qp && qp->qp.qp_num != number) {
        qp = qp->next;
    }
    unlock_fabric();
    if (!qp) {
        return false;
    }
    *out = (struct ibv_wc){
        .byte_len = be32toh(entry->byte_cnt), .imm_data = entry->imm_inval_pkey, .qp_num = number};
    if (kind >= MLX5_CQE_REQ_ERR) {
        out->status = status_of(((struct mlx5_err_cqe *)entry)->syndrome);
    }
    if (kind == MLX5_CQE_REQ || kind == MLX5_CQE_REQ_ERR) {
        out->wr_id = qp->ids[index % qp->block_count];
        return true;
    }
    struct receives *receives =
        qp->qp.srq ? &((struct local_srq *)qp->qp.srq)->receives : &qp->receives;
    struct rq *rq = receives->shared;
    out->wr_id = receives->ids[index % rq->count];
    if (entry->op_own & MLX5_INLINE_SCATTER_32) {
        struct mlx5_wqe_data_seg *buffer = (void *)(rq->entries + index * rq->stride + 16);
        memcpy((void *)be64toh(buffer->addr), entry, out->byte_len);
    }
    if (rq->is_shared) {
        ((struct mlx5_wqe_srq_next_seg *)(rq->entries + receives->tail * rq->stride))
            ->next_wqe_index = htobe16(index);
        receives->tail = index;
    }
    return true;
}

static int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *out)
{
    struct local_cq *cq = (void *)ibv;
    int count = 0;
    REQUIRE(!cq->is_direct);
    while (count < room && cq->polled != __atomic_load_n(&cq->shared->produced, __ATOMIC_ACQUIRE)) {
        count += translate(&cq->shared->entries[cq->polled++ % cq->shared->count], &out[count]);
        __atomic_store_n(&cq->records[0], htobe32(cq->polled & 0xffffff), __ATOMIC_RELEASE);
    }
    return count;
}

static int req_notify_cq(struct ibv_cq *ibv, int only_solicited)
{
    struct local_cq *cq = (void *)ibv;
    REQUIRE(!cq->is_direct);
    uint64_t request = ibv->comp_events_completed % 4 << 28 | (cq->polled & 0xffffff) |
                       (only_solicited ? MLX5_CQ_DB_REQ_NOT_SOL : MLX5_CQ_DB_REQ_NOT);
    __atomic_store_n(&cq->registers[MLX5_CQ_DOORBELL / 8], htobe64(request << 32 | ibv->handle),
                     __ATOMIC_RELEASE);
    return 0;
}

const struct ibv_context_ops provider = {.post_send = post_send,
                                         .post_recv = post_recv,
                                         .post_srq_recv = post_srq_recv,
                                         .poll_cq = poll_cq,
                                         .req_notify_cq = req_notify_cq};
