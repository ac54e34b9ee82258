/* Preloaded into a client, this prints at exit which libraries of rucx or UCX the process maps. */
#include <stdio.h>
#include <string.h>

static int is_ucx_or_rucx(const char *name)
{
    static const char *const prefixes[] = {"/librucx", "/libucp", "/libuct", "/libucs", "/libucm"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0) {
            return 1;
        }
    }
    return 0;
}

__attribute__((destructor)) static void report_libraries(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (maps == NULL) {
        return;
    }
    char line[4096], previous[sizeof line] = "";
    fflush(stdout);
    while (fgets(line, sizeof line, maps) != NULL) {
        const char *path = strchr(line, '/');
        if (path != NULL && is_ucx_or_rucx(strrchr(path, '/')) && strcmp(path, previous) != 0) {
            printf("mapped: %s", path);
            fflush(stdout);
            strcpy(previous, path);
        }
    }
    fclose(maps);
}
