/* The flags that were declared here are now with the queue. */
#ifndef RUCX_UCS_DATASTRUCT_CALLBACKQ_COMPAT_H
#define RUCX_UCS_DATASTRUCT_CALLBACKQ_COMPAT_H

#include <ucs/datastruct/callbackq.h>

#endif
