/* Preloaded into a client, this prints at exit which libraries of rucx or UCX the process maps. */
#include "../../abi/programs/mapped.h"

__attribute__((destructor)) static void report_libraries(void)
{
    print_mapped();
}
