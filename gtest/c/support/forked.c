#include "fixture.h"

#include <poll.h>
#include <sys/socket.h>

enum { MAX_RECORD = 64 * KIB, SLEEP_LIMIT_MS = 60000 };

static int channel = -1;

pid_t forked_start(void)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
    pid_t child = check_fork();
    close(channel);
    channel = ends[child == 0];
    close(ends[child != 0]);
    return child;
}

void forked_connect(uint64_t features)
{
    here = node_open(features);
    void *theirs = channel_swap_addresses();
    here->ep = node_connect_with(here, theirs, (ucp_ep_params_t){0});
    free(theirs);
}

void forked_close(void)
{
    channel_barrier();
    node_hang_up(here);
    channel_barrier();
    node_close(here);
}

void forked_run(uint64_t features, void (*parent)(void), void (*child)(void))
{
    pid_t pid = forked_start();
    forked_connect(features);
    pid == 0 ? child() : parent();
    forked_close();
    if (pid == 0) {
        exit(EXIT_SUCCESS);
    }
    check_join(pid);
}

static bool is_readable(int milliseconds)
{
    return poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, milliseconds) == 1;
}

void channel_write(const void *bytes, size_t size)
{
    CHECK(size <= MAX_RECORD);
    CHECK_EQ(send(channel, bytes, size, MSG_NOSIGNAL), size);
}

void *channel_read(void)
{
    PROGRESS_UNTIL(is_readable(0));
    void *record = check_alloc(MAX_RECORD);
    if (recv(channel, record, MAX_RECORD, 0) <= 0) {
        FAIL("the other process has ended");
    }
    return record;
}

bool channel_has_record(void)
{
    return is_readable(0);
}

void *channel_swap_addresses(void)
{
    size_t size;
    void *mine = node_address(here, &size);
    channel_write(mine, size);
    free(mine);
    return channel_read();
}

void channel_barrier(void)
{
    channel_write("", 1);
    free(channel_read());
}

void channel_sleep(void)
{
    CHECK(is_readable(SLEEP_LIMIT_MS));
}

void region_give(const struct region *region)
{
    void *key;
    size_t key_size;
    CHECK_OK(ucp_rkey_pack(here->context, region->memh, &key, &key_size));
    channel_write((uint64_t[]){region->address, region->size}, 2 * sizeof(uint64_t));
    channel_write(key, key_size);
    ucp_rkey_buffer_release(key);
}

struct region region_take(void)
{
    uint64_t *bounds = channel_read();
    void *key = channel_read();
    struct region region = {.address = bounds[0], .size = bounds[1]};
    CHECK_OK(ucp_ep_rkey_unpack(here->ep, key, &region.key));
    free(bounds);
    free(key);
    return region;
}
