/* The transport API: direct use of one transport on one device. */
#ifndef RUCX_UCT_API_UCT_H
#define RUCX_UCT_API_UCT_H

#include <uct/api/tl.h>
#include <uct/api/uct_def.h>
#include <uct/api/version.h>
#include <sched.h>
#include <stdio.h>

BEGIN_C_DECLS

#pragma rucx symbols uct_

END_C_DECLS

#endif
