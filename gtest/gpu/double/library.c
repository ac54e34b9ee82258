/* Starting the driver, its devices, its faults, and finding its functions. */
#include "double.h"

enum { DRIVER_VERSION = 13000 };
enum { UNIFIED_ADDRESSING = 41, MEMORY_POOLS = 115, GPUDIRECT_RDMA = 116, DMA_BUF = 124 };

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
int device_count;
int device_numbers[MAX_DEVICES];
struct census live;

static struct tally *tallies;
static bool forked;

void misuse(const char *what)
{
    fprintf(stderr, "CUDA double: %s\n", what);
    abort();
}

void *new_zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (memory == NULL) {
        misuse("the host has no memory left");
    }
    return memory;
}

/* What follows `word` in the list of faults, which is read each time so that a test can set it. */
static const char *find_fault(const char *word)
{
    size_t length = strlen(word);
    for (const char *at = getenv("CUDA_DOUBLE_FAULT"); at != NULL; at = strchr(at, ',')) {
        at += *at == ',';
        if (strncmp(at, word, length) == 0 && strchr(",=", at[length]) != NULL) {
            return at + length;
        }
    }
    return NULL;
}

bool has_fault(const char *word)
{
    return find_fault(word) != NULL;
}

CUresult enter(struct tally *tally, bool needs_init)
{
    pthread_mutex_lock(&driver_lock);
    if (tally->calls++ == 0) {
        tally->next = tallies;
        tallies = tally;
    }
    REQUIRE(!has_fault("stub"), STUB_LIBRARY);
    REQUIRE(!forked && (device_count > 0 || !needs_init), NOT_INITIALIZED);
    const char *result = find_fault(tally->symbol);
    return result != NULL && *result == '=' ? (CUresult)atoi(result + 1) : CUDA_SUCCESS;
}

void leave(const CUresult *unused)
{
    (void)unused;
    pthread_mutex_unlock(&driver_lock);
}

static void disown(void)
{
    forked = true;
    pthread_mutex_init(&driver_lock, NULL);
}

static void find_devices(void)
{
    const char *wanted = getenv("CUDA_DOUBLE_DEVICES"), *visible = getenv("CUDA_VISIBLE_DEVICES");
    int present = wanted != NULL ? atoi(wanted) : 2;
    while (device_count < present && device_count < MAX_DEVICES) {
        long number = device_count;
        if (visible != NULL) {
            char *end;
            number = strtol(visible, &end, 10);
            if (end == visible || number < 0 || number >= present) {
                return;
            }
            visible = end + (*end == ',');
        }
        device_numbers[device_count++] = (int)number;
    }
}

CUresult cuInit(unsigned flags)
{
    ENTER_IF(false);
    REQUIRE(flags == 0, INVALID_VALUE);
    REQUIRE(!has_fault("mismatch"), SYSTEM_DRIVER_MISMATCH);
    if (device_count == 0) {
        find_devices();
        REQUIRE(device_count > 0, NO_DEVICE);
        pthread_atfork(NULL, NULL, disown);
    }
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    ENTER_IF(false);
    *version = DRIVER_VERSION;
    return CUDA_SUCCESS;
}

static CUresult name_of(CUresult result, const char **name)
{
#define NAME_CASE(known, value)                                                                    \
    case value:                                                                                    \
        *name = "CUDA_" #known;                                                                    \
        return CUDA_SUCCESS;
    switch (result) {
        CUDA_RESULTS(NAME_CASE)
    }
    *name = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult result, const char **name)
{
    ENTER_IF(false);
    return name_of(result, name);
}

CUresult cuGetErrorString(CUresult result, const char **text)
{
    ENTER_IF(false);
    return name_of(result, text);
}

static void *find_function(const char *wanted)
{
#define MATCH(name, suffix, ...)                                                                   \
    if (strcmp(wanted, "cu" #name) == 0) {                                                         \
        return (void *)cu##name##suffix;                                                           \
    }
    CUDA_FUNCTIONS(MATCH)
    return NULL;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status)
{
    ENTER_IF(false);
    REQUIRE(version <= DRIVER_VERSION && flags <= 2, INVALID_VALUE);
    *function = find_function(name);
    if (status != NULL) {
        *status = *function == NULL;
    }
    return CUDA_SUCCESS;
}

/* As CUDA 11 has it. */
CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    ENTER_IF(false);
    REQUIRE(version <= DRIVER_VERSION && flags <= 2, INVALID_VALUE);
    *function = find_function(name);
    return *function != NULL ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(int *device, int ordinal)
{
    ENTER();
    REQUIRE_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, int device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    snprintf(name, room, "Test double %d", device_numbers[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(char uuid[16], int device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    memset(uuid, 'a' + device_numbers[device], 16);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int room, int device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    snprintf(text, room, "0000:%02X:00.0", 0xb0 + device_numbers[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, int device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    *value = attribute == UNIFIED_ADDRESSING || attribute == MEMORY_POOLS ||
             attribute == GPUDIRECT_RDMA || attribute == DMA_BUF;
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, int device, int peer)
{
    ENTER();
    REQUIRE_DEVICE(device);
    REQUIRE_DEVICE(peer);
    *can = device != peer && !has_fault("no_peer");
    return CUDA_SUCCESS;
}

unsigned long cuda_double_calls(const char *symbol)
{
    unsigned long calls = 0;
    pthread_mutex_lock(&driver_lock);
    for (const struct tally *tally = tallies; tally != NULL; tally = tally->next) {
        calls += strcmp(tally->symbol, symbol) == 0 ? tally->calls : 0;
    }
    pthread_mutex_unlock(&driver_lock);
    return calls;
}

unsigned long cuda_double_live(const char *what)
{
#define COUNT(field)                                                                               \
    if (strcmp(what, #field) == 0) {                                                               \
        return live.field;                                                                         \
    }
    COUNT(contexts) COUNT(streams) COUNT(events) COUNT(allocations) COUNT(imports) COUNT(pins)
    misuse("there is no such count");
}
