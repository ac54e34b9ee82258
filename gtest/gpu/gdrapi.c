/*
 * A test double of GDRCopy, built as libgdrapi.so.2, over the double of the driver. Its mappings
 * fault when they are touched, so that each copy comes here to be checked.
 *
 *   GDR_DOUBLE_PINS=N   how many pins fit in the PCI window; below 0, there is no kernel module
 */
#include "load.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { GPU_PAGE = 64 << 10 };

struct pin {
    CUdeviceptr address;
    size_t size;
    char *mapping;
    /* Of the allocation that was first copied through it. */
    unsigned long long buffer_id;
};

static struct cuda cu;
static void *(*device_bytes)(CUdeviceptr address, size_t size);
atomic_long gdr_double_pins, gdr_double_copies;

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "GDRCopy double: %s\n", what);
        abort();
    }
}

static long most_pins(void)
{
    const char *most = getenv("GDR_DOUBLE_PINS");
    return most != NULL ? atol(most) : 1000;
}

void *gdr_open(void)
{
    if (most_pins() < 0 || cuda_load(&cu) != NULL) {
        return NULL;
    }
    *(void **)&device_bytes = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuda_double_bytes");
    require(device_bytes != NULL, "the driver is not the double");
    return &cu;
}

int gdr_close(void *session)
{
    return session == &cu ? 0 : EINVAL;
}

int gdr_pin_buffer(void *session, CUdeviceptr address, size_t size, uint64_t token, uint32_t space,
                   struct pin **pin)
{
    require(session == &cu && token == 0 && space == 0, "a pin has wrong arguments");
    require(size > 0 && (address | size) % GPU_PAGE == 0, "a pin is not of whole pages");
    if (gdr_double_pins >= most_pins() || (*pin = calloc(1, sizeof(**pin))) == NULL) {
        return ENOMEM;
    }
    **pin = (struct pin){.address = address, .size = size};
    gdr_double_pins++;
    return 0;
}

int gdr_unpin_buffer(void *session, struct pin *pin)
{
    require(session == &cu && pin->mapping == NULL, "a mapped pin was ended");
    free(pin);
    gdr_double_pins--;
    return 0;
}

int gdr_map(void *session, struct pin *pin, void **mapping, size_t size)
{
    require(session == &cu && pin->mapping == NULL && size == pin->size, "a mapping is wrong");
    *mapping = pin->mapping = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(*mapping != MAP_FAILED, "there is no room for a mapping");
    return 0;
}

int gdr_unmap(void *session, struct pin *pin, void *mapping, size_t size)
{
    require(session == &cu && mapping == pin->mapping && size == pin->size, "no such mapping");
    pin->mapping = NULL;
    return munmap(mapping, size);
}

static void *behind(struct pin *pin, const char *mapped, size_t size)
{
    require(mapped >= pin->mapping && mapped + size <= pin->mapping + pin->size,
            "a copy leaves its mapping");
    CUdeviceptr address = pin->address + (mapped - pin->mapping);
    unsigned long long id = 0;
    cu.PointerGetAttribute(&id, CU_POINTER_BUFFER_ID, address);
    require(pin->buffer_id == 0 || pin->buffer_id == id, "a mapping outlived its memory");
    pin->buffer_id = id;
    void *bytes = device_bytes(address, size);
    require(bytes != NULL, "a copy leaves its allocation");
    gdr_double_copies++;
    return bytes;
}

int gdr_copy_to_mapping(struct pin *pin, void *mapped, const void *from, size_t size)
{
    memcpy(behind(pin, mapped, size), from, size);
    return 0;
}

int gdr_copy_from_mapping(struct pin *pin, void *to, const void *mapped, size_t size)
{
    memcpy(to, behind(pin, mapped, size), size);
    return 0;
}
