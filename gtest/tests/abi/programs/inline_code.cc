/* Prints what the hand-written macros and inline functions do, for comparison between headers. */
#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

#include <iostream>
#include <tuple>

#define SHOW(...) (std::cout << #__VA_ARGS__ " = " << +(__VA_ARGS__) << '\n')

static void statuses()
{
    for (intptr_t code = -102; code <= 4; code++) {
        void *pointer = UCS_STATUS_PTR(code);
        SHOW(pointer);
        SHOW(UCS_PTR_IS_ERR(pointer));
        SHOW(UCS_PTR_IS_PTR(pointer));
        SHOW(UCS_PTR_STATUS(pointer));
        SHOW(UCS_STATUS_IS_ERR(code));
        SHOW(UCS_IS_LINK_ERROR(code));
        SHOW(UCS_IS_ENDPOINT_ERROR(code));
    }
    uct_completion_t completion = {};
    for (ucs_status_t status : {UCS_OK, UCS_ERR_BUSY, UCS_OK, UCS_ERR_CANCELED}) {
        uct_completion_update_status(&completion, status);
        SHOW(completion.status);
    }
}

static void numbers()
{
    SHOW(ucp_dt_make_contig(1u << 31));
    SHOW(ucp_dt_make_iov());
    SHOW(ucp_dt_make_sgl());
    SHOW(UCP_VERSION(1, 13));
    SHOW(UCT_VERSION(1, 13));
    for (unsigned count : {0, 1, 63, 64}) {
        SHOW(UCS_MASK(count));
    }
    for (auto setting : {UCS_NO, UCS_YES, UCS_TRY, UCS_AUTO}) {
        SHOW(ucs_ternary_auto_value_is_yes_or_no(setting));
        SHOW(ucs_ternary_auto_value_is_yes_or_try(setting));
    }
}

static void cpu_sets()
{
    for (int cpu : {0, 63, 64, 1023, 1024}) {
        ucs_cpu_set_t set;
        UCS_CPU_ZERO(&set);
        UCS_CPU_SET(cpu, &set);
        SHOW(ucs_cpu_set_is_empty(&set));
        UCS_CPU_SET(700, &set);
        SHOW(ucs_cpu_is_set(cpu, &set));
        SHOW(ucs_cpu_set_find_lcs(&set));
        UCS_CPU_CLR(cpu, &set);
        SHOW(ucs_cpu_set_find_lcs(&set));
    }
}

static void linear_functions()
{
    ucs_linear_func_t f = ucs_linear_func_make(2, 3), g = ucs_linear_func_make(7, 5), h = f;
    ucs_linear_func_add_inplace(&h, g);
    ucs_linear_func_add_value_at(&h, f, 11);
    for (auto other : {f, h, UCS_LINEAR_FUNC_ZERO, ucs_linear_func_sub(f, g),
                       ucs_linear_func_add3(f, g, h), ucs_linear_func_compose(f, g)}) {
        double x = 0;
        SHOW(ucs_linear_func_apply(other, 100));
        SHOW(ucs_linear_func_intersect(f, other, &x));
        SHOW(x);
        SHOW(ucs_linear_func_is_equal(f, other, 0.5));
        SHOW(ucs_linear_func_is_zero(other, 2));
    }
}

static void lists()
{
    struct member {
        int number;
        ucs_list_link_t link;
    } members[6], *item, *following;
    UCS_LIST_HEAD(front);
    UCS_LIST_HEAD(back);
    for (int number = 0; number < 6; number++) {
        members[number].number = number;
    }
    ucs_list_add_tail(&front, &members[0].link);
    SHOW(ucs_list_is_only(&front, &members[0].link));
    ucs_list_add_head(&front, &members[1].link);
    ucs_list_add_tail(&back, &members[2].link);
    ucs_list_insert_before(&members[2].link, &members[3].link);
    ucs_list_insert_after(&members[3].link, &members[4].link);
    ucs_list_replace(&members[0].link, &members[5].link);
    ucs_list_splice_tail(&front, &back);
    ucs_list_for_each(item, &front, link) {
        SHOW(item->number);
        SHOW(ucs_list_is_first(&front, &item->link) + 2 * ucs_list_is_last(&front, &item->link));
    }
    SHOW(ucs_list_extract_head(&front, member, link)->number);
    SHOW(ucs_list_tail(&front, member, link)->number);
    ucs_list_for_each_safe(item, following, &front, link) {
        ucs_list_del(&item->link);
        SHOW(ucs_list_length(&front));
        SHOW(ucs_list_is_empty(&front));
    }
}

static uct_iface_t iface;
static uct_ep_t endpoint = {&iface};

template <typename Result, typename Handle, typename... Rest>
static Result record(Handle handle, Rest... rest)
{
    SHOW((void *)handle == &iface || (void *)handle == &endpoint);
    (SHOW((uintptr_t)rest), ...);
    return (Result)77;
}

/* Calls `function` with arguments that count up, when only `slot` of the table is filled. */
template <typename Slot, typename Result, typename Handle, typename... Rest>
static void dispatch(const char *name, Slot &slot, Result (*function)(Handle, Rest...))
{
    std::cout << name << '\n';
    iface.ops = {};
    slot = record;
    [[maybe_unused]] auto next = [number = 0ul]() mutable { return ++number; };
    std::tuple<Handle, Rest...> arguments{std::get<Handle>(std::tuple{&iface, &endpoint}),
                                          (Rest)next()...};
    if constexpr (std::is_void_v<Result>) {
        std::apply(function, arguments);
    } else {
        SHOW((intptr_t)std::apply(function, arguments));
    }
}

static void transport_calls()
{
#define DISPATCH(name) dispatch(#name, iface.ops.name, uct_##name)
    DISPATCH(ep_put_short);
    DISPATCH(ep_put_bcopy);
    DISPATCH(ep_put_zcopy);
    DISPATCH(ep_get_short);
    DISPATCH(ep_get_bcopy);
    DISPATCH(ep_get_zcopy);
    DISPATCH(ep_am_short);
    DISPATCH(ep_am_short_iov);
    DISPATCH(ep_am_bcopy);
    DISPATCH(ep_am_zcopy);
    DISPATCH(ep_atomic_cswap64);
    DISPATCH(ep_atomic_cswap32);
    DISPATCH(ep_atomic32_post);
    DISPATCH(ep_atomic64_post);
    DISPATCH(ep_atomic32_fetch);
    DISPATCH(ep_atomic64_fetch);
    DISPATCH(ep_tag_eager_short);
    DISPATCH(ep_tag_eager_bcopy);
    DISPATCH(ep_tag_eager_zcopy);
    DISPATCH(ep_tag_rndv_zcopy);
    DISPATCH(ep_tag_rndv_cancel);
    DISPATCH(ep_tag_rndv_request);
    DISPATCH(iface_tag_recv_zcopy);
    DISPATCH(iface_tag_recv_cancel);
    DISPATCH(ep_pending_add);
    DISPATCH(ep_pending_purge);
    DISPATCH(ep_flush);
    DISPATCH(ep_fence);
    DISPATCH(iface_flush);
    DISPATCH(iface_fence);
    DISPATCH(iface_progress_enable);
    DISPATCH(iface_progress_disable);
    DISPATCH(iface_progress);
}

static void callbacks()
{
    uct_worker_t worker = {};
    SHOW(uct_worker_progress(&worker));
    for (uintptr_t slot = 0; slot < UCS_CALLBACKQ_FAST_COUNT; slot++) {
        ucs_callback_t events = [](void *count) { return (unsigned)(uintptr_t)count; };
        worker.progress_q.fast_elems[slot] = {events, (void *)(1ul << slot)};
        SHOW(uct_worker_progress(&worker));
    }

    uct_recv_desc_t release = {[](uct_recv_desc_t *self, void *desc) {
        SHOW(((uct_recv_desc_t **)desc)[-1] == self);
    }};
    uct_recv_desc_t *kept[2] = {&release, nullptr};
    uct_iface_release_desc(&kept[1]);
}

int main()
{
    statuses();
    numbers();
    cpu_sets();
    linear_functions();
    lists();
    transport_calls();
    callbacks();
}
