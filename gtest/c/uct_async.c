/* Handlers of descriptors and timers. */
#include "fixture.h"

#include <sys/eventfd.h>
#include <ucs/async/async_fwd.h>

static _Atomic unsigned calls;

static void drain(int fd, ucs_event_set_types_t events, void *arg)
{
    eventfd_t count;
    CHECK(arg == &calls && events == UCS_EVENT_SET_EVREAD);
    calls += eventfd_read(fd, &count) == 0;
}

static void run_once(int id, ucs_event_set_types_t events UNUSED, void *arg UNUSED)
{
    CHECK_OK(ucs_async_remove_handler(id, 1));
    calls++;
}

static void serve_a_descriptor(ucs_async_mode_t mode)
{
    ucs_async_context_t *async;
    int fd = eventfd(0, EFD_NONBLOCK);
    CHECK_OK(ucs_async_context_create(mode, &async));
    CHECK_OK(ucs_async_set_event_handler(mode, fd, UCS_EVENT_SET_EVERR, drain, &calls, async));
    CHECK_OK(ucs_async_modify_handler(fd, UCS_EVENT_SET_EVREAD));
    for (unsigned round = 1; round <= 3; round++) {
        eventfd_write(fd, 1);
        POLL_UNTIL((mode == UCS_ASYNC_MODE_POLL ? ucs_async_poll(async) : (void)0, 0),
                   calls == round);
    }
    CHECK_OK(ucs_async_remove_handler(fd, 1));
    CHECK_STATUS(ucs_async_remove_handler(fd, 1), UCS_ERR_NO_ELEM);
    ucs_async_context_destroy(async);
}

CASE(the_background_thread_serves_a_descriptor)
{
    serve_a_descriptor(UCS_ASYNC_MODE_THREAD_MUTEX);
}

static void take_a_while(int fd, ucs_event_set_types_t events, void *arg)
{
    drain(fd, events, arg);
    usleep(50000);
    calls++;
}

CASE(removal_waits_for_a_callback_that_began_before_a_change)
{
    only_on_rucx();
    int fd = eventfd(1, EFD_NONBLOCK);
    CHECK_OK(ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_MUTEX, fd, UCS_EVENT_SET_EVREAD,
                                         take_a_while, &calls, NULL));
    POLL_UNTIL(0, calls > 0);
    CHECK_OK(ucs_async_modify_handler(fd, UCS_EVENT_SET_EVERR));
    CHECK_OK(ucs_async_modify_handler(fd, UCS_EVENT_SET_EVREAD));
    CHECK_OK(ucs_async_remove_handler(fd, 1));
    CHECK_EQ(calls, 2);
}

CASE(polling_serves_a_descriptor)
{
    serve_a_descriptor(UCS_ASYNC_MODE_POLL);
}

CASE(a_timer_can_remove_itself)
{
    int id;
    CHECK_OK(ucs_async_add_timer(UCS_ASYNC_MODE_THREAD, 1000000, run_once, NULL, NULL, &id));
    POLL_UNTIL(0, calls == 1);
    CHECK_STATUS(ucs_async_remove_handler(id, 1), UCS_ERR_NO_ELEM);
}
