/* Lays out segments and completions with nothing but the helpers and structs of rdma-core. */
#include <infiniband/mlx5dv.h>
#include <string.h>

enum { SEND, WRITE, READ, ADD, COMPARE_SWAP, DATAGRAM, GATHER };

struct request {
    uint64_t local, remote, operand, expected;
    const uint8_t *bytes, *vector;
    uint32_t kind, queue, index, signal, fence, label, is_inline, length, local_key, remote_key;
};

/* Writes an entry without wrapping it, and returns how many of its bytes count. */
size_t oracle_entry(const struct request *request, uint8_t *entry)
{
    static const uint8_t opcodes[] = {MLX5_OPCODE_SEND_IMM,  MLX5_OPCODE_RDMA_WRITE,
                                      MLX5_OPCODE_RDMA_READ, MLX5_OPCODE_ATOMIC_FA,
                                      MLX5_OPCODE_ATOMIC_CS, MLX5_OPCODE_SEND,
                                      MLX5_OPCODE_SEND_IMM};
    uint8_t *next = entry + sizeof(struct mlx5_wqe_ctrl_seg);
    if (request->vector) {
        memcpy(next, request->vector, sizeof(struct mlx5_wqe_datagram_seg));
        next += sizeof(struct mlx5_wqe_datagram_seg);
    }
    if (request->kind == GATHER) {
        /* Its header is in the fields that a send does not use. */
        mlx5dv_set_data_seg((void *)next, request->operand, request->remote_key, request->remote);
        next += sizeof(struct mlx5_wqe_data_seg);
    } else if (request->kind != SEND && request->kind != DATAGRAM) {
        *(struct mlx5_wqe_raddr_seg *)next = (struct mlx5_wqe_raddr_seg){
            .raddr = htobe64(request->remote), .rkey = htobe32(request->remote_key)};
        next += sizeof(struct mlx5_wqe_raddr_seg);
    }
    if (request->kind == ADD || request->kind == COMPARE_SWAP) {
        *(struct mlx5_wqe_atomic_seg *)next = (struct mlx5_wqe_atomic_seg){
            .swap_add = htobe64(request->operand),
            .compare = request->kind == ADD ? 0 : htobe64(request->expected)};
        next += sizeof(struct mlx5_wqe_atomic_seg);
    }
    if (request->length > 0 && request->is_inline) {
        struct mlx5_wqe_inl_data_seg *header = (void *)next;
        header->byte_count = htobe32(request->length | MLX5_INLINE_SEG);
        next = (uint8_t *)memcpy(header + 1, request->bytes, request->length) + request->length;
    } else if (request->length > 0) {
        mlx5dv_set_data_seg((void *)next, request->length, request->local_key, request->local);
        next += sizeof(struct mlx5_wqe_data_seg);
    }
    uint8_t mode = (request->signal ? MLX5_WQE_CTRL_CQ_UPDATE : 0) |
                   (request->fence ? MLX5_WQE_CTRL_FENCE : 0);
    mlx5dv_set_ctrl_seg((void *)entry, request->index, opcodes[request->kind], 0, request->queue,
                        mode, (next - entry + 15) / 16, 0,
                        request->kind == SEND || request->kind == GATHER ? htobe32(request->label) : 0);
    return next - entry;
}

/* Addresses `vector`, and keeps the path that it has. */
void oracle_vector(struct mlx5_wqe_datagram_seg *vector, uint64_t key, uint32_t queue, bool is_ud)
{
    struct mlx5_wqe_av path = vector->av;
    mlx5dv_set_dgram_seg(vector, is_ud ? 0 : key, queue, 1, path.stat_rate_sl, path.fl_mlid,
                         be16toh(path.rlid), path.rmac, path.tclass, path.hop_limit,
                         be32toh(path.grh_gid_fl), path.rgid);
    if (is_ud) {
        vector->av.key.qkey.qkey = htobe32(key);
    }
}

struct completion {
    uint32_t is_receive, syndrome, vendor_code, queue, index, length, label, scattered, owner;
};

/* Sets the fields that mean something, and leaves the others as they are. */
void oracle_completion(const struct completion *done, struct mlx5_cqe64 *entry)
{
    struct mlx5_err_cqe *failure = (void *)entry;
    uint32_t opcode_and_queue = htobe32(MLX5_OPCODE_SEND_IMM << 24 | done->queue);
    if (done->syndrome) {
        failure->syndrome = done->syndrome;
        failure->vendor_err_synd = done->vendor_code;
        failure->s_wqe_opcode_qpn = opcode_and_queue;
        failure->wqe_counter = htobe16(done->index);
        failure->op_own = (done->is_receive ? MLX5_CQE_RESP_ERR : MLX5_CQE_REQ_ERR) << 4;
    } else {
        entry->sop_drop_qpn = opcode_and_queue;
        entry->wqe_counter = htobe16(done->index);
        entry->byte_cnt = htobe32(done->length);
        entry->imm_inval_pkey = htobe32(done->label);
        entry->op_own = (done->is_receive ? MLX5_CQE_RESP_SEND_IMM : MLX5_CQE_REQ) << 4 |
                        (done->scattered == 32 ? MLX5_INLINE_SCATTER_32 : 0) |
                        (done->scattered == 64 ? MLX5_INLINE_SCATTER_64 : 0);
    }
    mlx5dv_set_cqe_owner(entry, done->owner);
}

void oracle_unused_completion(struct mlx5_cqe64 *entry)
{
    entry->op_own = MLX5_CQE_INVALID << 4;
}

/* Each syndrome, and its name in verbs. */
const uint32_t oracle_syndromes[12][2] = {
    {MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, IBV_WC_LOC_LEN_ERR},
    {MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, IBV_WC_LOC_QP_OP_ERR},
    {MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, IBV_WC_LOC_PROT_ERR},
    {MLX5_CQE_SYNDROME_WR_FLUSH_ERR, IBV_WC_WR_FLUSH_ERR},
    {MLX5_CQE_SYNDROME_BAD_RESP_ERR, IBV_WC_BAD_RESP_ERR},
    {MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR, IBV_WC_LOC_ACCESS_ERR},
    {MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, IBV_WC_REM_INV_REQ_ERR},
    {MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR},
    {MLX5_CQE_SYNDROME_REMOTE_OP_ERR, IBV_WC_REM_OP_ERR},
    {MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, IBV_WC_RETRY_EXC_ERR},
    {MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR},
    {MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR, IBV_WC_REM_ABORT_ERR},
};

const uint32_t oracle_arming[2] = {MLX5_CQ_DOORBELL, MLX5_CQ_DB_REQ_NOT_SOL};

void oracle_set_link(struct mlx5_wqe_srq_next_seg *entry, uint16_t next)
{
    entry->next_wqe_index = htobe16(next);
}

uint16_t oracle_link(const struct mlx5_wqe_srq_next_seg *entry)
{
    return be16toh(entry->next_wqe_index);
}

/* The buffer of a receive entry that has `room` for so many, or 0 if it is not as expected. */
uint64_t oracle_buffer(const struct mlx5_wqe_data_seg *list, size_t room, uint32_t length,
                       uint32_t key)
{
    bool is_ended =
        room == 1 || (be32toh(list[1].lkey) == MLX5_INVALID_LKEY && !list[1].byte_count);
    bool fits = be32toh(list->byte_count) == length && be32toh(list->lkey) == key;
    return is_ended && fits ? be64toh(list->addr) : 0;
}
