#include <stdio.h>
#include <string.h>

/* Lists the mappings of UCX's and rucx's libraries. Returns nonzero if it cannot. */
static int print_mapped(void)
{
    char line[4096];
    FILE *maps = fopen("/proc/self/maps", "r");
    if (maps == NULL) {
        return 1;
    }
    while (fgets(line, sizeof(line), maps) != NULL) {
        if (strstr(line, "/libuc") != NULL || strstr(line, "/librucx") != NULL) {
            printf("mapped: %s", strchr(line, '/'));
        }
    }
    return fclose(maps);
}
