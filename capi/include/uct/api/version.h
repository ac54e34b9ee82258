/* The level of the transport API, which is that of the protocol API. */
#ifndef RUCX_UCT_API_VERSION_H
#define RUCX_UCT_API_VERSION_H

#include <ucp/api/ucp_version.h>

#define UCT_VERNO_MAJOR UCP_API_MAJOR
#define UCT_VERNO_MINOR UCP_API_MINOR
#define UCT_VERNO_PATCH 0
#define UCT_VERNO_EXTRA ""
#define UCT_VERNO_STRING "1.22.0"
#define UCT_SCM_VERSION "rucx"
#define UCT_SCM_BRANCH ""

#define UCT_MAJOR_BIT 24ul
#define UCT_MINOR_BIT 16ul

/** A level as one number, which `#if` can compare. */
#define UCT_VERSION(major, minor) ((major) << UCT_MAJOR_BIT | (minor) << UCT_MINOR_BIT)
#define UCT_API UCT_VERSION(UCT_VERNO_MAJOR + 0l, UCT_VERNO_MINOR)

#endif
