/* Waiting for descriptors. */
#include "check.h"

#include <sys/eventfd.h>
#include <ucs/sys/event_set.h>

static void note(void *seen, ucs_event_set_types_t events, void *arg UNUSED)
{
    *(int *)seen |= events;
}

static unsigned handle_up_to(ucs_sys_event_set_t *set, unsigned count)
{
    CHECK_OK(ucs_event_set_wait(set, &count, 0, note, NULL));
    return count;
}

CASE(ready_descriptors_reach_the_handler)
{
    int ready = eventfd(1, 0), idle = eventfd(0, 0), seen_ready = 0, seen_idle = 0;
    ucs_sys_event_set_t *set;
    CHECK_OK(ucs_event_set_create(&set));
    CHECK_OK(ucs_event_set_add(set, ready, UCS_EVENT_SET_EVREAD, &seen_ready));
    CHECK_OK(ucs_event_set_add(set, idle, UCS_EVENT_SET_EVREAD, &seen_idle));
    CHECK_EQ(handle_up_to(set, 8), 1);
    CHECK(seen_ready == UCS_EVENT_SET_EVREAD && seen_idle == 0);

    CHECK_OK(ucs_event_set_mod(set, idle, UCS_EVENT_SET_EVWRITE, &seen_idle));
    CHECK_EQ(handle_up_to(set, 1), 1);
    CHECK_EQ(handle_up_to(set, 8), 2);
    CHECK_EQ(seen_idle, UCS_EVENT_SET_EVWRITE);

    CHECK_OK(ucs_event_set_del(set, ready));
    CHECK_OK(ucs_event_set_del(set, idle));
    CHECK_EQ(handle_up_to(set, 8), 0);
    ucs_event_set_cleanup(set);
}
