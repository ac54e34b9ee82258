/* Opens the library that it is given, and calls it after closing it, as our own threads may. */
#include <dlfcn.h>

#include "mapped.h"

int main(int argc, char **argv)
{
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    const char *(*version)(void) = library ? dlsym(library, "ucp_get_version_string") : NULL;
    if (version == NULL || dlclose(library) != 0) {
        printf("%s\n", argc == 2 ? dlerror() : "usage: opener LIBRARY");
        return 1;
    }
    printf("version: %s\n", version());
    return print_mapped();
}
