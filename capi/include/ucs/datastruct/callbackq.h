/* The queue that the inline uct_worker_progress walks. */
#ifndef RUCX_UCS_DATASTRUCT_CALLBACKQ_H
#define RUCX_UCS_DATASTRUCT_CALLBACKQ_H

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

#pragma rucx types base/callbackq

/** Calls each callback once, and adds up their results. A callback may change the queue. */
static inline unsigned ucs_callbackq_dispatch(ucs_callbackq_t *queue)
{
    unsigned events = 0;
    size_t slot = 0;
    ucs_callback_t callback;
    while ((callback = queue->fast_elems[slot].cb) != NULL) {
        events += callback(queue->fast_elems[slot++].arg);
    }
    return events;
}

END_C_DECLS

#endif
