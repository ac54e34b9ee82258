/* The messages: ordinary heap memory, whose words count up from a value that names the message. */
#include "bench.h"

static uint64_t first_word(uint64_t number)
{
    return (number + 1) * 0x9e3779b97f4a7c15;
}

void payload_write(char *buffer, size_t size, uint64_t number)
{
    uint64_t first = first_word(number);
    size_t words = size / sizeof(first);
    for (size_t i = 0; i < words; i++) {
        uint64_t word = first + i;
        memcpy(buffer + i * sizeof(word), &word, sizeof(word));
    }
    for (size_t at = words * sizeof(first); at < size; at++) {
        buffer[at] = (char)(first + at);
    }
}

void payload_verify(const char *buffer, size_t size, uint64_t number)
{
    /* No early exit, so that the compiler can use vectors. */
    uint64_t first = first_word(number), difference = 0;
    size_t words = size / sizeof(first);
    for (size_t i = 0; i < words; i++) {
        uint64_t word;
        memcpy(&word, buffer + i * sizeof(word), sizeof(word));
        difference |= word ^ (first + i);
    }
    for (size_t at = words * sizeof(first); at < size; at++) {
        difference |= buffer[at] != (char)(first + at);
    }
    if (difference != 0) {
        die("a message of %zu bytes arrived corrupt", size);
    }
}

static void verify_and_wipe(char *buffer, size_t size)
{
    payload_verify(buffer, size, 0);
    memset(buffer, 0, size);
}

static void verify_on_gpu(const struct side *side)
{
    char *copy = malloc(side->size + 1);
    require(copy != NULL, "malloc");
    gpu_copy(copy, side->inbox, side->size);
    verify_and_wipe(copy, side->size);
    gpu_copy(side->inbox, copy, side->size);
    free(copy);
}

static char *move_to_gpu(const struct side *side, char *buffer)
{
    char *moved = gpu_allocate(side->memory, side->size + LINE_PAIR);
    gpu_copy(moved, buffer, side->size);
    free(buffer);
    return moved;
}

/* Checks untouched messages off the clock, and wipes them so that the next check can fail too. */
void payload_verify_batch(struct side *side)
{
    if (!side->touch && side->received > 0) {
        side->memory == HOST ? verify_and_wipe(side->inbox, side->size) : verify_on_gpu(side);
        side->received = 0;
    }
}

void payload_open(struct side *side)
{
    size_t bytes = side->size * (side->touch ? side->window : 1);
    /* The spare bytes keep the two apart, and give an empty message an address. */
    side->outbox = malloc(bytes + LINE_PAIR);
    side->inbox = malloc(bytes + LINE_PAIR);
    require(side->outbox != NULL && side->inbox != NULL, "malloc");
    payload_write(side->outbox, bytes, 0);
    memset(side->inbox, 0, bytes);
    if (side->memory != HOST) {
        side->outbox = move_to_gpu(side, side->outbox);
        side->inbox = move_to_gpu(side, side->inbox);
    }
    side->sent = side->received = 0;
}

void payload_close(struct side *side)
{
    side->memory == HOST ? free(side->outbox) : gpu_free(side->outbox);
    side->memory == HOST ? free(side->inbox) : gpu_free(side->inbox);
}
