/* The adapter as a responder: keys, receive queues, completions and their events. */
#include "model.h"

bool key_allows(pid_t pid, uint32_t pd, uint32_t value, struct part part, uint32_t access)
{
    const struct key *key = &fabric->keys[(value >> 8) % MAX_KEYS];
    uint64_t offset = part.address - key->start;
    return key->pid == pid && key->value == value && key->pd == pd && !(access & ~key->access) &&
           offset <= key->length && part.length <= key->length - offset;
}

bool move(pid_t pid, uint64_t address, const struct message *message, bool write)
{
    for (int i = 0; i < message->count; address += message->parts[i++].iov_len) {
        if (!transfer(pid, address, message->parts[i].iov_base, message->parts[i].iov_len, write)) {
            return false;
        }
    }
    return true;
}

void complete(int index, struct mlx5_cqe64 *entry)
{
    struct cq *cq = &fabric->cqs[index];
    __be32 consumed;
    if (!peek(cq->pid, (uint64_t)&cq->records[0], &consumed, sizeof consumed)) {
        return;
    }
    bool completion_queue_has_room = ((cq->produced - be32toh(consumed)) & 0xffffff) < cq->count;
    REQUIRE(completion_queue_has_room);
    mlx5dv_set_cqe_owner(entry, !!(cq->produced & cq->count));
    /* The owner bit is in the last byte, and goes last. */
    uint8_t *place = (uint8_t *)&cq->entries[cq->produced % cq->count];
    struct iovec here[] = {{entry, 63}, {&entry->op_own, 1}},
                 there[] = {{place, 63}, {place + 63, 1}};
    process_vm_writev(cq->pid, here, 2, there, 2, 0);
    if (mlx5dv_get_cqe_opcode(entry) >= MLX5_CQE_REQ_ERR) {
        __atomic_store_n(&cq->solicited_until, cq->produced + 1, __ATOMIC_RELEASE);
    }
    __atomic_store_n(&cq->produced, cq->produced + 1, __ATOMIC_RELEASE);
}

void complete_badly(int cq, uint8_t kind, uint32_t queue, uint16_t index, uint8_t syndrome)
{
    union {
        struct mlx5_err_cqe bad;
        struct mlx5_cqe64 entry;
    } done = {.bad = {.vendor_err_synd = 0x5a,
                      .syndrome = syndrome,
                      .s_wqe_opcode_qpn = htobe32(queue),
                      .wqe_counter = htobe16(index),
                      .op_own = kind << 4}};
    complete(cq, &done.entry);
}

int deliver(struct qp *to, const struct message *message, uint8_t opcode, __be32 label,
            uint32_t from)
{
    struct rq *rq = &fabric->rqs[to->rq];
    __be32 posted;
    struct {
        struct mlx5_wqe_srq_next_seg link;
        struct mlx5_wqe_data_seg buffer;
    } entry;
    if (!peek(rq->pid, (uint64_t)rq->record, &posted, sizeof posted)) {
        return NO_ANSWER;
    }
    uint16_t waiting = be32toh(posted) - rq->taken, index = rq->is_shared ? rq->next : rq->taken;
    if (waiting == 0) {
        return NO_BUFFER;
    }
    REQUIRE(waiting <= rq->count - rq->is_shared && (!rq->is_shared || index < rq->count));
    uint64_t place = (uint64_t)rq->entries + index % rq->count * rq->stride;
    if (!peek(rq->pid, place, rq->is_shared ? (void *)&entry : &entry.buffer, rq->stride)) {
        return NO_ANSWER;
    }
    rq->taken++;
    rq->next = rq->is_shared ? be16toh(entry.link.next_wqe_index) : 0;

    size_t skipped = to->service == UD ? GRH : 0, length = skipped + message->length;
    struct part buffer = {be64toh(entry.buffer.addr), be32toh(entry.buffer.byte_count)};
    REQUIRE(
        key_allows(rq->pid, rq->pd, be32toh(entry.buffer.lkey), buffer, IBV_ACCESS_LOCAL_WRITE));
    if (length > buffer.length) {
        complete_badly(to->receive_cq, MLX5_CQE_RESP_ERR, number_of(to), index,
                       MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
        return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
    }
    bool has_label = opcode == MLX5_OPCODE_SEND_IMM;
    struct mlx5_cqe64 done = {.imm_inval_pkey = has_label ? label : htobe32(0xffff),
                              .byte_cnt = htobe32(length),
                              .sop_drop_qpn = htobe32(number_of(to)),
                              .wqe_counter = htobe16(index),
                              .op_own = (has_label ? MLX5_CQE_RESP_SEND_IMM : MLX5_CQE_RESP_SEND)
                                        << 4};
    done.flags_rqpn = htobe32(from);
    if (length <= 32 && to->service != UD) {
        done.op_own |= MLX5_INLINE_SCATTER_32;
        move(getpid(), (uint64_t)&done, message, true);
    } else if (!move(rq->pid, buffer.address + skipped, message, true)) {
        return NO_ANSWER;
    }
    complete(to->receive_cq, &done);
    return 0;
}

bool raise_event(struct local_cq *cq)
{
    __be64 *doorbell = &cq->registers[MLX5_CQ_DOORBELL / sizeof *doorbell];
    uint64_t rung = be64toh(__atomic_exchange_n(doorbell, 0, __ATOMIC_ACQUIRE));
    uint32_t request = rung >> 32;
    /* A request from before the last event was taken is ignored. */
    if (rung && (request >> 28) == cq->events % 4) {
        REQUIRE((uint32_t)rung == cq->cq.handle && cq->cq.channel);
        cq->armed_at = request & 0xffffff;
        if (cq->armed != FOR_ANY) {
            cq->armed = request & MLX5_CQ_DB_REQ_NOT_SOL ? FOR_SOLICITED : FOR_ANY;
        }
    }
    uint32_t *until = cq->armed == FOR_ANY ? &cq->shared->produced : &cq->shared->solicited_until;
    uint32_t news = (__atomic_load_n(until, __ATOMIC_ACQUIRE) - cq->armed_at) & 0xffffff;
    if (cq->armed == UNARMED || news == 0 || news > 0x7fffff) {
        return rung != 0;
    }
    cq->armed = UNARMED;
    cq->events++;
    /* A channel keeps its pipe's writing end in the place of a count. */
    REQUIRE(write(cq->cq.channel->refcnt, &cq, sizeof cq) == sizeof cq);
    return true;
}
