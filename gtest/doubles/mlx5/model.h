/*
 * A software model of an mlx5 adapter, behind stand-ins for libibverbs and libmlx5.
 *
 * A thread in each process plays the adapter. It watches the doorbells of that process's queues,
 * reads their entries through the structs of mlx5dv.h, moves the data, and writes completions, into
 * other processes too. What all adapters know is in one shared file, the fabric. A program that
 * breaks a rule of the queues is aborted.
 *
 * Keys cover ranges of addresses: unlike real ones, they do not keep pages that their owner unmaps.
 *
 * Faults: "garble" spoils what direct queues send, "no-dc" and "no-dc-atomics" lack those, and
 * "lossy" drops datagrams. MLX5_MODEL_ROCE makes the link Ethernet.
 */
#pragma once
#include "../remote.h"

#include <infiniband/mlx5dv.h>
#include <pthread.h>
#include <stddef.h>

enum { MAX_OBJECTS = 1 << 14, MAX_KEYS = 1 << 17, FIRST_NUMBER = 0x100 };
enum { LID = 7, MTU = 4096, GRH = 40, BLOCK = MLX5_SEND_WQE_BB, MAX_ENTRY = 512, BUFFER = 256 };

/* Each shared object starts with its process, which is 0 for a free one. Pointers are that
 * process's. */
struct key {
    pid_t pid;
    uint32_t value, pd, access;
    uint64_t start, length;
};

struct cq {
    pid_t pid;
    uint32_t count, produced, solicited_until;
    struct mlx5_cqe64 *entries;
    __be32 *records;
};

/* A shared receive queue, or a queue pair's own. */
struct rq {
    pid_t pid;
    uint32_t pd, count, stride;
    bool is_shared;
    uint16_t taken, next;
    uint8_t *entries;
    __be32 *record;
};

enum service { RC, UD, DCI, DCT };

struct qp {
    pid_t pid;
    enum service service;
    enum ibv_qp_state state;
    uint32_t pd, access, peer, send_psn, receive_psn, rnr_retries;
    uint64_t key;
    int send_cq, receive_cq, rq;
};

struct fabric {
    pthread_mutex_t lock;
    uint32_t last_pd, last_key, last_cq, last_rq, last_qp;
    struct key keys[MAX_KEYS];
    struct cq cqs[MAX_OBJECTS];
    struct rq rqs[MAX_OBJECTS];
    struct qp qps[MAX_OBJECTS];
};

/* What a process keeps to itself. Each starts with what its user sees. */
struct local_ah {
    struct ibv_ah ah;
    struct mlx5_wqe_av vector;
};

struct local_cq {
    struct ibv_cq cq;
    struct local_cq *next;
    struct cq *shared;
    __be32 records[2];
    __be64 registers[8];
    uint32_t events, armed_at, polled;
    enum { UNARMED, FOR_SOLICITED, FOR_ANY } armed;
    bool is_direct;
};

/* The verbs provider's side of a receive queue. */
struct receives {
    struct rq *shared;
    uint64_t *ids;
    uint16_t posted, head, tail;
};
struct local_srq {
    struct ibv_srq srq;
    struct receives receives;
    __be32 record;
};

struct local_qp {
    struct ibv_qp qp;
    struct local_qp *next;
    struct qp *shared;
    struct receives receives;
    uint8_t *blocks, *doorbell;
    __be32 records[2];
    uint32_t block_count, max_inline;
    /* In blocks: what the doorbell has announced, what is done, and what completions have covered.
     */
    uint16_t rung, done, covered;
    /* When the oldest entry was first refused, or 0. */
    double refused_at;
    bool is_direct;
    /* The verbs provider's. */
    uint16_t posted;
    uint64_t *ids;
};

/* fabric.c */
extern struct fabric *fabric;
extern struct local_qp *local_qps;
extern struct local_cq *local_cqs;
extern const union ibv_gid own_gid;
void start_adapter(void);
void lock_fabric(void);
void unlock_fabric(void);
void *claim(void *table, size_t size, uint32_t count, uint32_t *last);
#define CLAIM(table, last) claim(table, sizeof *(table), sizeof(table) / sizeof *(table), &(last))
void *new_pages(size_t size);
uint32_t round_up(uint32_t count);
double now(void);
bool is_roce(void);

/* complete.c, and execute.c: both with the fabric locked. */
struct part {
    uint64_t address, length;
};
struct message {
    struct iovec parts[MAX_ENTRY / 16];
    int count;
    size_t length;
};
bool key_allows(pid_t pid, uint32_t pd, uint32_t key, struct part part, uint32_t access);
bool move(pid_t pid, uint64_t address, const struct message *message, bool write);
void complete(int cq, struct mlx5_cqe64 *entry);
void complete_badly(int cq, uint8_t kind, uint32_t queue, uint16_t index, uint8_t syndrome);
int deliver(struct qp *to, const struct message *message, uint8_t opcode, __be32 label,
            uint32_t from);
bool raise_event(struct local_cq *cq);
bool has_work(struct local_qp *qp);
bool execute(struct local_qp *qp);
/* Besides 0 and the syndromes, what a request may meet. */
enum { NO_BUFFER = -1, NO_ANSWER = -2, NOT_READY = -3 };

static inline uint32_t number_of(const struct qp *qp)
{
    return FIRST_NUMBER + (qp - fabric->qps);
}

/* queues.c */
struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, enum service service);

/* provider.c */
extern const struct ibv_context_ops provider;

/* For tests. The syndrome that the next request of a reliable queue gets. */
extern uint8_t mlx5_model_next_syndrome;
/* Keeps the thread from starting a turn. A turn taken by the caller waits for one under way. */
extern bool mlx5_model_is_paused;
bool mlx5_model_take_turn(void);
