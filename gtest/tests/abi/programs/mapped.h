#include <stdio.h>
#include <string.h>

/* Lists the libraries of UCX and rucx that are mapped. Returns nonzero if it cannot. */
static int print_mapped(void)
{
    char line[4096], previous[sizeof(line)] = "";
    FILE *maps = fopen("/proc/self/maps", "re");
    if (maps == NULL) {
        return 1;
    }
    while (fgets(line, sizeof(line), maps) != NULL) {
        const char *path = strchr(line, '/'), *name = path != NULL ? strrchr(path, '/') : "";
        int is_ours = strncmp(name, "/librucx", 8) == 0 ||
                      (strncmp(name, "/libuc", 6) == 0 && strspn(name + 6, "ptsm") > 0);
        if (is_ours && strcmp(path, previous) != 0) {
            /* Each line is one write, which the lines of other processes do not cut. */
            fflush(stdout);
            printf("mapped: %s", strcpy(previous, path));
            fflush(stdout);
        }
    }
    return fclose(maps);
}
