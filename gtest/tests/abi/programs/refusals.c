/* Calls the functions that it is given with zeros, and names those that are unsupported. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <ucs/type/status.h>

/* As many arguments as the longest has. A callee ignores those beyond its own. */
typedef ucs_status_t (*function_t)(long, long, long, long, long, long, long, long, long, long);

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        function_t function = dlsym(RTLD_DEFAULT, argv[i]);
        if (function == NULL) {
            printf("%s\n", dlerror());
            return 1;
        }
        if (function(0, 0, 0, 0, 0, 0, 0, 0, 0, 0) == UCS_ERR_UNSUPPORTED) {
            printf("unsupported: %s\n", argv[i]);
        }
    }
    return 0;
}
