/* Sorting. */
#ifndef RUCX_UCS_ALGORITHM_QSORT_R_H
#define RUCX_UCS_ALGORITHM_QSORT_R_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef int ucs_qsort_r_compare_cb_t(const void *elem1, const void *elem2, void *arg);

#pragma rucx symbols ucs_qsort_

END_C_DECLS

#endif
