/* Thread safety levels. */
#ifndef RUCX_UCS_TYPE_THREAD_MODE_H
#define RUCX_UCS_TYPE_THREAD_MODE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx types base/thread_mode

#pragma rucx symbols ucs_thread_mode_

END_C_DECLS

#endif
