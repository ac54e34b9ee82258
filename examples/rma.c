/* Remote memory access: one process puts, gets and adds in memory that the other has mapped. */
#include "common.h"

#include <inttypes.h>
#include <stddef.h>

struct board {
    uint64_t visits;
    char note[32];
};

static void lend_board(const struct peer *peer)
{
    /* Memory that the library allocates is reached by plain loads and stores within a host. */
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .length = sizeof(struct board),
                                   .flags = UCP_MEM_MAP_ALLOCATE};
    ucp_mem_h memory;
    ucp_mem_attr_t mapped = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    must(ucp_mem_map(context, &params, &memory), "ucp_mem_map");
    must(ucp_mem_query(memory, &mapped), "ucp_mem_query");
    struct board *board = mapped.address;
    *board = (struct board){.visits = 41, .note = "welcome"};

    void *key;
    size_t key_size;
    must(ucp_rkey_pack(context, memory, &key, &key_size), "ucp_rkey_pack");
    tell(peer, &board, sizeof(board));
    tell(peer, key, key_size);
    ucp_rkey_buffer_release(key);

    meet(peer);
    printf("the owner sees %" PRIu64 " visits and \"%s\"\n", board->visits, board->note);
    must(ucp_mem_unmap(context, memory), "ucp_mem_unmap");
}

static void visit_board(const struct peer *peer)
{
    uint64_t board;
    ucp_rkey_h key;
    memcpy(&board, hear(peer), sizeof(board));
    must(ucp_ep_rkey_unpack(peer->ep, hear(peer), &key), "ucp_ep_rkey_unpack");
    uint64_t note = board + offsetof(struct board, note);
    uint64_t visits = board + offsetof(struct board, visits);

    char old_note[32];
    must(wait_for(ucp_get_nbx(peer->ep, old_note, sizeof(old_note), note, key, &DEFAULTS)), "get");
    must(wait_for(ucp_put_nbx(peer->ep, "thanks", 7, note, key, &DEFAULTS)), "put");

    uint64_t one = 1, old_visits;
    ucp_request_param_t fetching = {.op_attr_mask =
                                        UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                    .datatype = ucp_dt_make_contig(sizeof(one)),
                                    .reply_buffer = &old_visits};
    must(wait_for(ucp_atomic_op_nbx(peer->ep, UCP_ATOMIC_OP_ADD, &one, 1, visits, key, &fetching)),
         "add");

    /* A completed put only frees its buffer. After a flush, the data is at the target. */
    must(wait_for(ucp_ep_flush_nbx(peer->ep, &DEFAULTS)), "flush");
    printf("the visitor found %" PRIu64 " visits and \"%s\"\n", old_visits, old_note);
    ucp_rkey_destroy(key);
    meet(peer);
}

int main(void)
{
    struct peer peer = start_pair(UCP_FEATURE_RMA | UCP_FEATURE_AMO64);
    if (peer.child == 0) {
        visit_board(&peer);
    } else {
        lend_board(&peer);
    }
    return finish_pair(&peer);
}
