/* Checksums. */
#ifndef RUCX_UCS_ALGORITHM_CRC_H
#define RUCX_UCS_ALGORITHM_CRC_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#pragma rucx symbols ucs_crc

END_C_DECLS

#endif
