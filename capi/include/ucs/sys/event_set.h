/* Readiness of file descriptors. */
#ifndef RUCX_UCS_SYS_EVENT_SET_H
#define RUCX_UCS_SYS_EVENT_SET_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

#pragma rucx types base/event_set

#pragma rucx symbols ucs_event_set_

#pragma rucx symbols ucs_sys_event_set_

END_C_DECLS

#endif
