/* Finds the CUDA driver at run time, so that one binary runs on a GPU and on the double. */
#ifndef LOAD_H
#define LOAD_H

#include "driver.h"

#include <dlfcn.h>

#define CUDA_MEMBER(name, suffix, ...) CUresult (*name)(__VA_ARGS__);
struct cuda {
    CUDA_FUNCTIONS(CUDA_MEMBER)
    /* Null on a real driver. */
    unsigned long (*calls)(const char *symbol), (*live)(const char *what);
};

/* Starts the driver, and makes no context. Returns null, or why there is no GPU to use. */
static inline const char *cuda_load(struct cuda *cu)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library == NULL) {
        return "there is no CUDA driver";
    }
#define CUDA_FIND(name, suffix, ...) *(void **)&cu->name = dlsym(library, "cu" #name #suffix);
    CUDA_FUNCTIONS(CUDA_FIND)
    *(void **)&cu->calls = dlsym(library, "cuda_double_calls");
    *(void **)&cu->live = dlsym(library, "cuda_double_live");
    return cu->Init(0) == CUDA_SUCCESS ? NULL : "the CUDA driver finds no GPU";
}

#endif
