/* The adapter as a requester: doorbells, and the entries of send queues. */
#include "model.h"

/* How long a request is repeated, in seconds, to a queue that is gone and to one that is not ready.
 */
static const double PATIENCE_IF_GONE = 0.02, PATIENCE_IF_UNREADY = 6;

/* What is left of an entry. */
struct reader {
    const uint8_t *next, *end;
};

static const void *take(struct reader *reader, size_t size)
{
    const void *segment = reader->next;
    reader->next += (size + 15) & -16ul;
    bool segment_is_inside_entry = reader->next <= reader->end;
    REQUIRE(segment_is_inside_entry);
    return segment;
}

/* Reads the data segments. Returns false if a key does not allow one. */
static bool gather(const struct qp *qp, struct reader *reader, uint32_t access,
                   struct message *message)
{
    while (reader->next < reader->end) {
        uint32_t count = be32toh(((const struct mlx5_wqe_inl_data_seg *)reader->next)->byte_count);
        struct part part = {0, count & ~MLX5_INLINE_SEG};
        if (count & MLX5_INLINE_SEG) {
            REQUIRE(access == 0);
            part.address = (uint64_t)take(reader, sizeof count + part.length) + sizeof count;
        } else {
            const struct mlx5_wqe_data_seg *data = take(reader, sizeof *data);
            part = (struct part){be64toh(data->addr), count ? count : 1ul << 31};
            if (!key_allows(qp->pid, qp->pd, be32toh(data->lkey), part, access)) {
                return false;
            }
        }
        message->parts[message->count++] = (struct iovec){(void *)part.address, part.length};
        message->length += part.length;
    }
    return true;
}

static struct qp *find(uint32_t number, enum service service)
{
    uint32_t index = number - FIRST_NUMBER;
    struct qp *qp = &fabric->qps[index % MAX_OBJECTS];
    char byte;
    bool is_alive =
        qp->pid != 0 && peek(qp->pid, (uint64_t)fabric->cqs[qp->receive_cq].records, &byte, 1);
    return index < MAX_OBJECTS && is_alive && qp->service == service ? qp : NULL;
}

/* Finds the queue that an entry goes to, or says why it gets no further. */
static int address(const struct qp *qp, struct reader *reader, struct qp **to)
{
    if (qp->service == RC) {
        *to = find(qp->peer, RC);
        if (*to && (*to)->state == IBV_QPS_INIT) {
            return NOT_READY;
        }
        if (!*to || (*to)->peer != number_of(qp) || (*to)->receive_psn != qp->send_psn) {
            return NO_ANSWER;
        }
    } else {
        const struct mlx5_wqe_av *vector = take(reader, sizeof *vector);
        REQUIRE(be32toh(vector->dqp_dct) & MLX5_EXTENDED_UD_AV);
        *to = find(be32toh(vector->dqp_dct) & 0xffffff, qp->service == UD ? UD : DCT);
        bool is_here = is_roce() ? !memcmp(vector->rgid, own_gid.raw, 16) && vector->rmac[0] == 2
                                 : be16toh(vector->rlid) == LID;
        uint64_t key =
            qp->service == UD ? be32toh(vector->key.qkey.qkey) : be64toh(vector->key.dc_key);
        if (!*to || !is_here) {
            return NO_ANSWER;
        }
        if (key != (*to)->key) {
            return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
        }
    }
    return (*to)->state == IBV_QPS_RTR || (*to)->state == IBV_QPS_RTS ? 0 : NO_ANSWER;
}

/* The operands of every kind of atomic, in the order of a masked compare-and-swap. */
struct atomic {
    size_t width;
    bool adds;
    uint64_t data, compare, mask, compare_mask;
};

static struct atomic read_atomic(struct reader *reader, uint8_t opcode, uint8_t modifier)
{
    bool adds = opcode == MLX5_OPCODE_ATOMIC_FA || opcode == MLX5_OPCODE_ATOMIC_MASKED_FA;
    if (opcode == MLX5_OPCODE_ATOMIC_FA || opcode == MLX5_OPCODE_ATOMIC_CS) {
        const struct mlx5_wqe_atomic_seg *plain = take(reader, sizeof *plain);
        REQUIRE(modifier == 0);
        return (struct atomic){
            8, adds, be64toh(plain->swap_add), be64toh(plain->compare), adds ? 0 : ~0ul, ~0ul};
    }
    /* The modifier is 8, plus the logarithm of the width in words of 4 bytes. */
    REQUIRE(modifier == 8 || modifier == 9);
    size_t width = 4 << (modifier - 8), count = adds ? 2 : 4;
    const uint8_t *bytes = take(reader, count * width);
    uint64_t fields[4] = {0};
    for (size_t i = 0; i < count * width; i++) {
        fields[i / width] = fields[i / width] << 8 | bytes[i];
    }
    return (struct atomic){width, adds, fields[0], fields[1], fields[adds ? 1 : 2], fields[3]};
}

static uint64_t apply(struct atomic atomic, uint64_t old)
{
    if (!atomic.adds) {
        return (old ^ atomic.compare) & atomic.compare_mask
                   ? old
                   : (old & ~atomic.mask) | (atomic.data & atomic.mask);
    }
    uint64_t sum = 0, carry = 0;
    for (int bit = 0; bit < 64; bit++) {
        uint64_t column = (old >> bit & 1) + (atomic.data >> bit & 1) + carry;
        sum |= (column & 1) << bit;
        carry = atomic.mask >> bit & 1 ? 0 : column >> 1;
    }
    return sum;
}

static int access_memory(const struct qp *qp, struct qp *to, struct reader *reader,
                         uint32_t operation)
{
    uint8_t opcode = operation;
    bool writes = opcode == MLX5_OPCODE_RDMA_WRITE,
         is_atomic = !writes && opcode != MLX5_OPCODE_RDMA_READ;
    const struct mlx5_wqe_raddr_seg *remote = take(reader, sizeof *remote);
    struct atomic atomic =
        is_atomic ? read_atomic(reader, opcode, operation >> 24) : (struct atomic){0};
    struct message local = {0};
    if (!gather(qp, reader, writes ? 0 : IBV_ACCESS_LOCAL_WRITE, &local)) {
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    }
    struct part part = {be64toh(remote->raddr), local.length};
    uint32_t access = is_atomic ? IBV_ACCESS_REMOTE_ATOMIC
                      : writes  ? IBV_ACCESS_REMOTE_WRITE
                                : IBV_ACCESS_REMOTE_READ;
    REQUIRE(!is_atomic || local.length == atomic.width);
    if (!(to->access & access) || (is_atomic && part.address % atomic.width)) {
        return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
    }
    if (part.length > 0 && !key_allows(to->pid, to->pd, be32toh(remote->rkey), part, access)) {
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    }
    if (!is_atomic) {
        return move(to->pid, part.address, &local, writes) ? 0 : MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
    }

    uint64_t old = 0;
    if (!peek(to->pid, part.address, &old, atomic.width)) {
        return MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
    }
    uint64_t result = apply(atomic, old), answer = atomic.width == 4 ? htobe32(old) : old;
    if (result != old) {
        poke(to->pid, part.address, &result, atomic.width);
    }
    return move(qp->pid, (uint64_t)&answer, &local, false) ? 0 : MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
}

static int carry_out(struct local_qp *local, const struct mlx5_wqe_ctrl_seg *control,
                     struct reader *reader)
{
    static unsigned datagrams;
    struct qp *qp = local->shared, *to;
    uint32_t operation = be32toh(control->opmod_idx_opcode);
    uint8_t opcode = operation;
    int outcome = address(qp, reader, &to);
    if (qp->service != UD && outcome == 0) {
        outcome = __atomic_exchange_n(&mlx5_model_next_syndrome, 0, __ATOMIC_RELAXED);
    }
    if (outcome != 0) {
        return qp->service == UD ? 0 : outcome;
    }

    if (opcode == MLX5_OPCODE_SEND || opcode == MLX5_OPCODE_SEND_IMM) {
        struct message message = {0};
        REQUIRE(operation >> 24 == 0);
        if (!gather(qp, reader, 0, &message)) {
            return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
        }
        if (local->is_direct && is_fault("garble") && message.count > 0) {
            struct iovec *last = &message.parts[message.count - 1];
            ((uint8_t *)last->iov_base)[last->iov_len - 1] ^= 1;
        }
        if (qp->service == UD) {
            if (message.length > MTU) {
                return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
            }
            if (!is_fault("lossy") || ++datagrams % 37 != 0) {
                deliver(to, &message, opcode, control->imm, number_of(qp));
            }
            return 0;
        }
        outcome = deliver(to, &message, opcode, control->imm, number_of(qp));
    } else {
        REQUIRE(qp->service != UD);
        REQUIRE(opcode == MLX5_OPCODE_RDMA_WRITE || opcode == MLX5_OPCODE_RDMA_READ ||
                opcode == MLX5_OPCODE_ATOMIC_CS || opcode == MLX5_OPCODE_ATOMIC_FA ||
                opcode == MLX5_OPCODE_ATOMIC_MASKED_CS || opcode == MLX5_OPCODE_ATOMIC_MASKED_FA);
        outcome = access_memory(qp, to, reader, operation);
    }
    /* A connected responder stops when it refuses a request. A target goes on. */
    if (qp->service == RC && outcome >= MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR) {
        to->state = IBV_QPS_ERR;
    }
    if (qp->service == RC && outcome == 0) {
        to->receive_psn = qp->send_psn = (qp->send_psn + 1) & 0xffffff;
    }
    return outcome;
}

/* Turns a refusal into a syndrome, once it has been repeated for long enough. */
static int persist(struct local_qp *qp, int outcome)
{
    if (outcome >= 0 || (outcome == NO_BUFFER && qp->shared->rnr_retries == 7)) {
        qp->refused_at = 0;
        return outcome;
    }
    qp->refused_at = qp->refused_at ? qp->refused_at : now();
    if (now() - qp->refused_at < (outcome == NOT_READY ? PATIENCE_IF_UNREADY : PATIENCE_IF_GONE)) {
        return outcome;
    }
    return outcome == NO_BUFFER ? MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR
                                : MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
}

static uint8_t *block(const struct local_qp *qp, uint16_t index)
{
    return qp->blocks + index % qp->block_count * BLOCK;
}

static size_t size_of(uint64_t first_word)
{
    return (be64toh(first_word) & 0xff) * 16;
}

/* Each half of the register may hold the start of an entry, which announces all up to its end. */
bool has_work(struct local_qp *qp)
{
    for (int half = 0; half < 2 && qp->doorbell; half++) {
        uint64_t word =
            __atomic_exchange_n((uint64_t *)(qp->doorbell + half * BUFFER), 0, __ATOMIC_ACQUIRE);
        if (word == 0) {
            continue;
        }
        uint16_t end = (be64toh(word) >> 40) + (size_of(word) + BLOCK - 1) / BLOCK;
        uint16_t recorded = be32toh(__atomic_load_n(&qp->records[MLX5_SND_DBR], __ATOMIC_ACQUIRE));
        bool record_precedes_doorbell = (int16_t)(recorded - end) >= 0;
        bool no_entry_is_overwritten = (uint16_t)(recorded - qp->covered) <= qp->block_count;
        REQUIRE(record_precedes_doorbell && no_entry_is_overwritten);
        if ((int16_t)(end - qp->rung) > 0) {
            REQUIRE(memcmp(&word, block(qp, be64toh(word) >> 40), sizeof word) == 0);
            qp->rung = end;
        }
    }
    return qp->done != qp->rung;
}

bool execute(struct local_qp *local)
{
    struct qp *qp = local->shared;
    uint16_t start = local->done;
    REQUIRE(qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_ERR);
    while (local->done != local->rung) {
        _Alignas(16) uint8_t entry[MAX_ENTRY];
        uint16_t index = local->done;
        size_t size = size_of(*(uint64_t *)block(local, index)),
               blocks = (size + BLOCK - 1) / BLOCK;
        REQUIRE(size > 0 && size <= (qp->service == DCI ? 256 : MAX_ENTRY));
        for (size_t i = 0; i < blocks; i++) {
            memcpy(entry + i * BLOCK, block(local, index + i), BLOCK);
        }
        struct reader reader = {entry, entry + size};
        const struct mlx5_wqe_ctrl_seg *control = take(&reader, sizeof *control);
        uint32_t operation = be32toh(control->opmod_idx_opcode), number = number_of(qp);
        REQUIRE((uint16_t)(operation >> 8) == index && be32toh(control->qpn_ds) >> 8 == number);
        REQUIRE(!(control->fm_ce_se & ~(MLX5_WQE_CTRL_CQ_UPDATE | MLX5_WQE_CTRL_FENCE)));

        int outcome = qp->state == IBV_QPS_ERR ? MLX5_CQE_SYNDROME_WR_FLUSH_ERR
                                               : persist(local, carry_out(local, control, &reader));
        if (outcome < 0) {
            break;
        }
        local->done += blocks;
        if (outcome != 0) {
            qp->state = IBV_QPS_ERR;
            complete_badly(qp->send_cq, MLX5_CQE_REQ_ERR, operation << 24 | number, index, outcome);
        } else if (control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) {
            complete(qp->send_cq,
                     &(struct mlx5_cqe64){.sop_drop_qpn = htobe32(operation << 24 | number),
                                          .wqe_counter = htobe16(index),
                                          .op_own = MLX5_CQE_REQ << 4});
        } else {
            continue;
        }
        local->covered = local->done;
    }
    return local->done != start;
}
