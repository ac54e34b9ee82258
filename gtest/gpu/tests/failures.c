/* Resets, drivers that do not work, IPC that is refused, and what the library leaves behind. */
#include "gpu.h"

enum { SIZE = 2 * MIB + 4099 };

static void carry_in(enum place place)
{
    struct buffer buffer = buffer_new(place, SIZE);
    carry_every_way(buffer);
    buffer_free(buffer);
}

static bool has_a_context(void)
{
    int any = 0;
    for (int device = 0, active; device < gpu_count(); device++, any |= active) {
        CHECK_CUDA(cu.DevicePrimaryCtxGetState(device, &(unsigned){0}, &active));
    }
    return any;
}

/* Not even for a peer that has device memory. */
static void stay_off_the_gpu(void)
{
    carry_in(PAGEABLE);
    CHECK(!has_a_context());
    bool is_on_gpu = sends;
    if (is_on_gpu) {
        gpu_use(0);
    }
    for (int turn = 0; turn < 2; turn++) {
        carry_in(is_on_gpu ? DEVICE : PAGEABLE);
        CHECK_EQ(has_a_context(), is_on_gpu);
        sends = !sends;
        receives = !receives;
    }
}

CASE(host_memory_needs_no_context)
{
    between_bare_processes(EVERYTHING, stay_off_the_gpu);
}

/* Both sides reset, then each alone, and at the end both again. Nothing is freed first. */
GPU_CASE(device_resets)
{
    for (int round = 0; round < 4; round++) {
        gpu_use(0);
        carry_every_way(buffer_new(DEVICE, SIZE));
        carry_in(sends ? PINNED : MANAGED);
        meet();
        if (round == 0 || round == 3 || sends == (round == 1)) {
            gpu_reset();
        }
        carry_in(PAGEABLE);
    }
    CHECK(!has_a_context());
}

/* Host transports work in silence, and whoever insists on CUDA is told the cause. */
static void check_goes_on_without_cuda(const char *cause)
{
    setenv("UCX_TLS", "^gdr_copy", true);
    struct node *node = node_open(EVERYTHING);
    pair_join(node, node_open(EVERYTHING));
    check_delivery(here->ep, there, 8);
    check_delivery(here->ep, there, MIB);
    pair_close();

    setenv("UCX_TLS", "cuda_copy", true);
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = TAG};
    capture_start();
    ucs_status_t status = ucp_init(&params, NULL, &(ucp_context_h){0});
    CHECK_CONTAINS(capture_end(), cause);
    CHECK_STATUS(status, UCS_ERR_NO_DEVICE);
}

CASE(no_visible_device)
{
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    check_goes_on_without_cuda("CUDA_VISIBLE_DEVICES");
}

CASE(stub_library)
{
    only_on_the_double();
    setenv("CUDA_DOUBLE_FAULT", "stub", true);
    check_goes_on_without_cuda("stub");
}

CASE(driver_mismatch)
{
    only_on_the_double();
    setenv("CUDA_DOUBLE_FAULT", "mismatch", true);
    check_goes_on_without_cuda("mismatch");
}

static void carry_on_device(void)
{
    carry_in(DEVICE);
    carry_in(DEVICE);
}

static void carry_across_gpus(void)
{
    gpu_use(sends);
    carry_on_device();
    CHECK_EQ(cu.calls("cuIpcOpenMemHandle_v2"), 0);
}

static void run_with_fault(const char *fault, void (*body)(void))
{
    only_on_the_double();
    setenv("CUDA_DOUBLE_FAULT", fault, true);
    between_processes(EVERYTHING, body);
}

CASE(ipc_is_refused)
{
    run_with_fault("no_ipc", carry_on_device);
}

CASE(no_handle_is_given)
{
    run_with_fault("cuIpcGetMemHandle=801", carry_on_device);
}

CASE(no_peer_access)
{
    run_with_fault("no_peer", carry_across_gpus);
}

CASE(nothing_can_be_pinned)
{
    run_with_fault("no_ipc,cuMemHostRegister_v2=2", carry_on_device);
}

/* A copy that fails ends its message with an error, and the next message works. */
static void fail_copies(void)
{
    static const size_t sizes[] = {100, SIZE};
    check_expect_log("CUDA_ERROR_ILLEGAL_ADDRESS");
    check_expect_log("gdr_pin_buffer");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct buffer buffer = buffer_new(sends ? PAGEABLE : DEVICE, sizes[i]);
        if (sends) {
            buffer_fill(buffer, 1);
            finish(ucp_tag_send_nbx(here->ep, buffer.base, buffer.size, 1, PLAIN));
        } else {
            /* With a handle, the sender would make the copy. */
            setenv("CUDA_DOUBLE_FAULT",
                   "cuMemcpyAsync=700,cuMemcpy2DAsync_v2=700,cuIpcGetMemHandle=700", true);
            ucs_status_t status =
                finish(ucp_tag_recv_nbx(here->worker, buffer.base, buffer.size, 1, EXACT, PLAIN));
            CHECK_ERROR(status);
            unsetenv("CUDA_DOUBLE_FAULT");
        }
        carry(TAGGED, buffer, buffer, false);
        buffer_free(buffer);
    }
}

CASE(a_failed_copy_fails_its_receive)
{
    setenv("GDR_DOUBLE_PINS", "0", true);
    run_with_fault("", fail_copies);
}

static void open_few_handles(void)
{
    enum { COUNT = 5, KEPT = 3 };
    if (!uses_transport("cuda_ipc")) {
        skip_both("needs cuda_ipc");
    }
    struct buffer buffers[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        buffers[i] = buffer_new(DEVICE, SIZE);
        for (int repeat = 0; repeat < 3; repeat++) {
            carry(TAGGED, buffers[i], buffers[i], false);
        }
    }
    CHECK_EQ(cu.calls("cuIpcOpenMemHandle_v2"), receives ? COUNT : 0);
    CHECK_EQ(cu.live("imports"), receives ? KEPT : 0);
}

CASE(handles_are_opened_once_and_few_are_kept)
{
    setenv("UCX_CUDA_IPC_CACHE_MAX_REGIONS", "3", true);
    run_with_fault("", open_few_handles);
}

static void check_nothing_is_left(void)
{
    static const char *const things[] = {"streams", "events", "allocations", "imports", "pins"};
    for (size_t i = 0; i < COUNT_OF(things); i++) {
        if (cu.live(things[i]) != 0) {
            FAIL("%lu %s are left", cu.live(things[i]), things[i]);
        }
    }
    CHECK_CUDA(cu.DevicePrimaryCtxRelease(0));
    CHECK_EQ(cu.live("contexts"), 0);
}

static void use_everything(void)
{
    carry_in(DEVICE);
    carry_in(POOLED);
    atexit(check_nothing_is_left);
}

CASE(nothing_is_left_behind)
{
    run_with_fault("", use_everything);
}

static long gdr_count(const char *name)
{
    return *(long *)dlsym(dlopen("libgdrapi.so.2", RTLD_NOW), name);
}

static void copy_by_cpu(void)
{
    if (!uses_transport("gdr_copy")) {
        skip_both("needs gdr_copy");
    }
    struct buffer whole = buffer_new(DEVICE, 9 * MIB);
    for (size_t at = 0; at < whole.size; at += MIB) {
        struct buffer part = buffer_part(whole, at, 8);
        carry(TAGGED, part, part, false);
    }
    CHECK_EQ(gdr_count("gdr_double_copies"), 9);
    CHECK_EQ(gdr_count("gdr_double_pins"), 2);
    CHECK_EQ(cu.live("streams"), 0);

    setenv("GDR_DOUBLE_PINS", "0", true);
    carry_in(DEVICE);
    CHECK_EQ(gdr_count("gdr_double_copies"), 9);
}

CASE(gdr_copy_takes_small_messages_while_it_can)
{
    setenv("UCX_GDR_COPY_MAX_WINDOWS", "2", true);
    run_with_fault("", copy_by_cpu);
}
