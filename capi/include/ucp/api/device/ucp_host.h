/* Describing buffers and counters to GPU kernels. */
#ifndef RUCX_UCP_API_DEVICE_UCP_HOST_H
#define RUCX_UCP_API_DEVICE_UCP_HOST_H

#include <ucp/api/ucp_def.h>
#include <sys/types.h>

BEGIN_C_DECLS

#pragma rucx types ucp/types/device

#pragma rucx symbols ucp_device_

END_C_DECLS

#endif
