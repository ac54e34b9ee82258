/* Uses functions and data of the libraries, as C or as C++. A filter's own copies trap or are 0. */
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

#include "mapped.h"

#if defined(NEED_RUCX_HEADERS) && !defined(RUCX_UCP_API_UCP_H)
#error "the build found another ucp.h"
#endif

int main(void)
{
    unsigned major, minor, release;
    ucp_get_version(&major, &minor, &release);
    printf("version: %u.%u.%u\n", major, minor, release);

    return strcmp(ucs_status_string(UCS_OK), "Success") != 0 ||
           strcmp(ucs_thread_mode_names[UCS_THREAD_MODE_MULTI], "multi") != 0 ||
           strcmp(uct_alloc_method_names[UCT_ALLOC_METHOD_HEAP], "heap") != 0 || print_mapped();
}
