/* Devices, and how far apart they are. */
#ifndef RUCX_UCS_SYS_TOPO_BASE_TOPO_H
#define RUCX_UCS_SYS_TOPO_BASE_TOPO_H

#include <ucs/datastruct/list.h>
#include <ucs/memory/numa.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/status.h>
#include <limits.h>
#include <stdio.h>

BEGIN_C_DECLS

#pragma rucx types base/topology

#define UCS_SYS_DEVICE_USER_VALUE_EMPTY UINTPTR_MAX

END_C_DECLS

#endif
