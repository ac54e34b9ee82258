/* The older forms of the protocol API, which ucp.h declares with the rest. */
#ifndef RUCX_UCP_API_UCP_COMPAT_H
#define RUCX_UCP_API_UCP_COMPAT_H

#include <ucp/api/ucp.h>

#endif
