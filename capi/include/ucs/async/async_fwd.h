/* Events that are handled between calls to progress. */
#ifndef RUCX_UCS_ASYNC_ASYNC_FWD_H
#define RUCX_UCS_ASYNC_ASYNC_FWD_H

#include <ucs/config/types.h>
#include <ucs/sys/event_set.h>
#include <ucs/time/time_def.h>

BEGIN_C_DECLS

#pragma rucx types base/async_context

#pragma rucx symbols ucs_async_

#pragma rucx symbols __ucs_async_

END_C_DECLS

#endif
