/* The level of the protocol API that these headers declare. */
#ifndef RUCX_UCP_API_UCP_VERSION_H
#define RUCX_UCP_API_UCP_VERSION_H

#pragma rucx types ucp/version

#define UCP_VERSION_MAJOR_SHIFT 24
#define UCP_VERSION_MINOR_SHIFT 16

/** A level as one number, which `#if` can compare. */
#define UCP_VERSION(major, minor) \
    ((major) << UCP_VERSION_MAJOR_SHIFT | (minor) << UCP_VERSION_MINOR_SHIFT)
#define UCP_API_VERSION UCP_VERSION(UCP_API_MAJOR, UCP_API_MINOR)

#endif
