/* What ucx_info --pid says of a process. It asks about itself, and so calls no
 * progress meanwhile. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>

static char said[1 << 20];

/* Returns whether the tool succeeded. */
static bool ask(const char *options)
{
    char command[256];
    snprintf(command, sizeof(command),
             "\"${LD_LIBRARY_PATH%%%%:*}/../bin/ucx_info\" --pid %d %s 2>&1", getpid(), options);
    FILE *tool = popen(command, "r");
    CHECK(tool != NULL);
    said[fread(said, 1, sizeof(said) - 1, tool)] = '\0';
    bool has_succeeded = pclose(tool) == 0;
    if (!has_succeeded) {
        fputs(said, stderr);
    }
    return has_succeeded;
}

static struct node *named_node(const char *name)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_NAME, .name = name};
    return node_open_with((ucp_params_t){.features = EVERYTHING}, params);
}

CASE(a_hung_job_shows_what_waits_for_what)
{
    only_on_rucx();
    pair_join(named_node("left"), named_node("ri\"ght"));
    check_delivery(here->ep, there, 8);
    struct message receive = receive_start(there, 0xabc, 0xfff, 100);
    struct message large = send_start(here->ep, 0xdef, MIB, 1);
    await_unexpected(there, 0xdef);

    CHECK(ask(""));
    CHECK_CONTAINS(said, "tagged receive, 100 bytes, tag 0xabc, mask 0xfff: for a message");
    CHECK_CONTAINS(said, "tagged send, 1048576 bytes, tag 0xdef, peer ri\\\"ght (");
    CHECK_CONTAINS(said, "unexpected message, 1048576 bytes, tag 0xdef, peer left (");
    CHECK_CONTAINS(said, "rendezvous: 1 messages, 1048576 bytes");
    CHECK_CONTAINS(said, "received tagged: 2 messages, 1048584 bytes");
    CHECK_CONTAINS(said, "1 posted receives");
    CHECK(ask("--json"));
    CHECK_CONTAINS(said, "\"tag\": \"0xabc\"");
    CHECK_CONTAINS(said, "\"name\": \"ri\\\"ght\"");

    receive_finish(receive_start(there, 0xdef, EXACT, MIB), 0xdef, MIB, 1);
    send_finish(large);
    send_finish(send_start(here->ep, 0xabc, 100, 2));
    receive_finish(receive, 0xabc, 100, 2);
    CHECK(ask("") && strstr(said, "waiting:") == NULL);
    pair_close();
    CHECK(!ask(""));
    CHECK_CONTAINS(said, "has no rucx worker");
}

static atomic_bool is_done;

static void *keep_asking(UNUSED void *unused)
{
    for (int i = 0; i < 10; i++) {
        CHECK(ask("") && strstr(said, "is stuck") == NULL);
    }
    is_done = true;
    return NULL;
}

PAIR_CASE(TAG, a_busy_worker_loses_nothing_while_it_is_asked)
{
    only_on_rucx();
    pthread_t asker;
    CHECK_EQ(pthread_create(&asker, NULL, keep_asking, NULL), 0);
    for (uint64_t random = 1; !is_done;) {
        check_delivery(here->ep, there, random_size(&random, 100 * KIB));
    }
    pthread_join(asker, NULL);
}

static ucs_status_t ask_from_inside(UNUSED void *arg, UNUSED const void *header,
                                    UNUSED size_t header_length, UNUSED void *data,
                                    UNUSED size_t length, UNUSED const ucp_am_recv_param_t *param)
{
    is_done = ask("");
    return UCS_OK;
}

PAIR_CASE(AM, a_callback_that_waits_is_named)
{
    only_on_rucx();
    node_listen_am(there, 1, 0, ask_from_inside, NULL);
    COMPLETE(ucp_am_send_nbx(here->ep, 1, NULL, 0, NULL, 0, PLAIN));
    PROGRESS_UNTIL(said[0] != '\0');
    CHECK(is_done);
    CHECK_CONTAINS(said, "is stuck inside one call");
    CHECK_CONTAINS(said, "1 messages, 0 bytes");
}

CASE(it_can_be_turned_off)
{
    only_on_rucx();
    setenv("UCX_VFS_ENABLE", "n", 1);
    struct node *node = node_open(TAG);
    CHECK(!ask(""));
    CHECK_CONTAINS(said, "UCX_VFS_ENABLE");
    node_close(node);
}
