/*
 * What the C examples share: a worker, waiting, and a second process to talk to. Build one with
 *
 *   cc tag.c $(pkg-config --cflags --libs ucx)
 */
#ifndef COMMON_H
#define COMMON_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

static const ucp_request_param_t DEFAULTS = {0};

static ucp_context_h context;
static ucp_worker_h worker;

static inline void must(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        fprintf(stderr, "%s: %s\n", what, ucs_status_string(status));
        exit(EXIT_FAILURE);
    }
}

/* An operation returns null if it is done, an error, or a request that progress completes. */
static inline ucs_status_t wait_for(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        ucp_worker_progress(worker);
    }
    ucp_request_free(request);
    return status;
}

static inline void open_worker(uint64_t features)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    must(ucp_init(&params, NULL, &context), "ucp_init");
    must(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker), "ucp_worker_create");
}

static inline void close_worker(void)
{
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

/* Addresses and keys travel outside the library: here by a socket, in MPI by the launcher. */
struct peer {
    pid_t child; /* 0 in the child */
    int socket;
    ucp_ep_h ep;
};

static inline void tell(const struct peer *peer, const void *bytes, size_t size)
{
    must(send(peer->socket, bytes, size, 0) < 0 ? UCS_ERR_IO_ERROR : UCS_OK, "send");
}

/* Keeps the worker going while it waits. The bytes last until the next call. */
static inline const void *hear(const struct peer *peer)
{
    static char bytes[65536];
    ssize_t size;
    while ((size = recv(peer->socket, bytes, sizeof(bytes), MSG_DONTWAIT)) < 0) {
        ucp_worker_progress(worker);
    }
    must(size == 0 ? UCS_ERR_CONNECTION_RESET : UCS_OK, "recv");
    return bytes;
}

static inline void meet(const struct peer *peer)
{
    tell(peer, "", 1);
    hear(peer);
}

/* Forks. Each of the two processes returns with a worker, and an endpoint to the other. */
static inline struct peer start_pair(uint64_t features)
{
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) ? UCS_ERR_IO_ERROR : UCS_OK, "socketpair");
    struct peer peer = {.child = fork()};
    must(peer.child < 0 ? UCS_ERR_NO_RESOURCE : UCS_OK, "fork");
    peer.socket = ends[peer.child == 0];
    close(ends[peer.child != 0]);

    open_worker(features);
    ucp_worker_attr_t mine = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    must(ucp_worker_query(worker, &mine), "ucp_worker_query");
    tell(&peer, mine.address, mine.address_length);
    ucp_worker_release_address(worker, mine.address);

    ucp_ep_params_t theirs = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = hear(&peer)};
    must(ucp_ep_create(worker, &theirs, &peer.ep), "ucp_ep_create");
    return peer;
}

/* Returns the exit status. A worker stays until the other side has no more need of it. */
static inline int finish_pair(const struct peer *peer)
{
    meet(peer);
    must(wait_for(ucp_ep_close_nbx(peer->ep, &DEFAULTS)), "close");
    meet(peer);
    close_worker();
    int child_status = 0;
    if (peer->child != 0) {
        wait(&child_status);
    }
    return child_status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#endif
