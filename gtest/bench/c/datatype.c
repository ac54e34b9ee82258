/* The same bytes as an iov of a few parts, or through a generic datatype that copies them. */
#include "bench.h"

enum { PARTS = 4 };

struct packing {
    char *bytes;
    size_t size;
};

static void *start_unpack(void *context, void *buffer, size_t count)
{
    (void)context;
    struct packing *state = malloc(sizeof(*state));
    require(state != NULL, "malloc");
    *state = (struct packing){buffer, count};
    return state;
}

static void *start_pack(void *context, const void *buffer, size_t count)
{
    return start_unpack(context, (void *)buffer, count);
}

static size_t packed_size(void *state)
{
    return ((struct packing *)state)->size;
}

static size_t pack(void *state, size_t offset, void *room, size_t length)
{
    const struct packing *from = state;
    length = length < from->size - offset ? length : from->size - offset;
    memcpy(room, from->bytes + offset, length);
    return length;
}

static ucs_status_t unpack(void *state, size_t offset, const void *bytes, size_t length)
{
    memcpy(((struct packing *)state)->bytes + offset, bytes, length);
    return UCS_OK;
}

void datatype_open(struct side *side, enum shape shape)
{
    static const ucp_generic_dt_ops_t COPYING = {start_pack, start_unpack, packed_size,
                                                 pack,       unpack,       free};
    side->shape = shape;
    side->typed.op_attr_mask = shape == CONTIGUOUS ? 0 : UCP_OP_ATTR_FIELD_DATATYPE;
    side->typed.datatype = ucp_dt_make_iov();
    if (shape == GENERIC) {
        require_ok(ucp_dt_create_generic(&COPYING, NULL, &side->typed.datatype), "a datatype");
    }
}

struct span datatype_parts(const struct side *side, const char *buffer, bool sends, unsigned slot)
{
    static ucp_dt_iov_t lists[2][WINDOW][PARTS];
    ucp_dt_iov_t *list = lists[sends][slot];
    for (size_t part = 0; part < PARTS; part++) {
        size_t start = side->size * part / PARTS, end = side->size * (part + 1) / PARTS;
        list[part] = (ucp_dt_iov_t){(char *)buffer + start, end - start};
    }
    return (struct span){list, PARTS};
}
