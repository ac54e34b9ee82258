/* Pools, page tables, classes and locks. */
#include "check.h"

#include <limits.h>
#include <ucs/datastruct/mpool.h>
#include <ucs/datastruct/pgtable.h>
#include <ucs/type/class.h>
#include <ucs/type/spinlock.h>

static int live_objects;

static void count_in(ucs_mpool_t *pool UNUSED, void *object UNUSED, void *chunk UNUSED)
{
    live_objects++;
}

static void count_out(ucs_mpool_t *pool UNUSED, void *object UNUSED)
{
    live_objects--;
}

static const ucs_mpool_ops_t allocators[] = {
    {ucs_mpool_chunk_malloc, ucs_mpool_chunk_free, count_in, count_out, NULL},
    {ucs_mpool_chunk_mmap, ucs_mpool_chunk_munmap, count_in, count_out, NULL},
    {ucs_mpool_hugetlb_malloc, ucs_mpool_hugetlb_free, count_in, count_out, NULL}};

static ucs_mpool_params_t pool_of(size_t size, unsigned limit, const ucs_mpool_ops_t *ops)
{
    ucs_mpool_params_t params;
    ucs_mpool_params_reset(&params);
    params.elem_size = size;
    params.align_offset = 24;
    params.alignment = 128;
    params.elems_per_chunk = 3;
    params.grow_factor = 2;
    params.max_elems = limit;
    params.priv_size = 100;
    params.ops = ops;
    params.name = "test";
    return params;
}

static void fill_pool(size_t size, const ucs_mpool_ops_t *ops)
{
    void *objects[20];
    ucs_mpool_t pool;
    ucs_mpool_params_t params = pool_of(size, COUNT_OF(objects), ops);
    CHECK_OK(ucs_mpool_init(&params, &pool));
    pattern_fill(ucs_mpool_priv(&pool), params.priv_size, 99);
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        CHECK(!ucs_mpool_is_empty(&pool));
        objects[i] = ucs_mpool_get(&pool);
        CHECK_EQ(((uintptr_t)objects[i] + params.align_offset) % params.alignment, 0);
        pattern_fill(objects[i], size, i);
    }
    CHECK(ucs_mpool_is_empty(&pool) && !ucs_mpool_get(&pool));
    CHECK_EQ(live_objects, COUNT_OF(objects));
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        CHECK_PATTERN(objects[i], size, i);
        ucs_mpool_put(objects[i]);
    }
    CHECK_PATTERN(ucs_mpool_priv(&pool), params.priv_size, 99);
    CHECK_CONTAINS(ucs_mpool_name(&pool), "test");
    CHECK(pool.data->ops == ops); /* UCC frees them through this. */
    ucs_mpool_cleanup(&pool, 1);
    CHECK_EQ(live_objects, 0);
}

CASE(a_pool_gives_separate_aligned_objects_up_to_its_limit)
{
    for (size_t i = 0; i < COUNT_OF(allocators); i++) {
        fill_pool(121, &allocators[i]);
        fill_pool(400 * 1000, &allocators[i]);
    }
}

CASE(a_pool_refuses_a_bad_shape)
{
    ucs_mpool_t pool;
    ucs_mpool_params_t params = pool_of(64, UINT_MAX, allocators);
    check_expect_log("memory pool");
    params.alignment = 3;
    CHECK_STATUS(ucs_mpool_init(&params, &pool), UCS_ERR_INVALID_PARAM);
    params = pool_of(0, UINT_MAX, allocators);
    CHECK_STATUS(ucs_mpool_init(&params, &pool), UCS_ERR_INVALID_PARAM);
}

static ucs_pgt_dir_t *new_directory(const ucs_pgtable_t *table UNUSED)
{
    return check_alloc(sizeof(ucs_pgt_dir_t));
}

static void free_directory(const ucs_pgtable_t *table UNUSED, ucs_pgt_dir_t *directory)
{
    free(directory);
}

static void add_start(const ucs_pgtable_t *table UNUSED, ucs_pgt_region_t *region, void *sum)
{
    *(ucs_pgt_addr_t *)sum += region->start;
}

static ucs_pgt_addr_t starts_within(ucs_pgtable_t *table, ucs_pgt_addr_t from, ucs_pgt_addr_t to)
{
    ucs_pgt_addr_t sum = 0;
    ucs_pgtable_search_range(table, from, to, add_start, &sum);
    return sum;
}

CASE(a_page_table_finds_regions)
{
    ucs_pgt_region_t low = {0x1000, 0x2000}, high = {0x4000, 0x4010};
    ucs_pgt_region_t across = {0x1ff0, 0x3000}, crooked = {0x8001, 0x9000};
    ucs_pgtable_t table;
    CHECK_OK(ucs_pgtable_init(&table, new_directory, free_directory));
    CHECK_OK(ucs_pgtable_insert(&table, &low));
    CHECK_OK(ucs_pgtable_insert(&table, &high));
    CHECK_STATUS(ucs_pgtable_insert(&table, &across), UCS_ERR_ALREADY_EXISTS);
    CHECK_STATUS(ucs_pgtable_insert(&table, &crooked), UCS_ERR_INVALID_PARAM);
    CHECK_STATUS(ucs_pgtable_remove(&table, &across), UCS_ERR_NO_ELEM);
    CHECK_EQ(ucs_pgtable_num_regions(&table), 2);
    CHECK(ucs_pgtable_lookup(&table, 0x1fff) == &low && !ucs_pgtable_lookup(&table, 0x2000));
    CHECK_EQ(starts_within(&table, 0x1fff, 0x4000), 0x5000);
    CHECK_EQ(starts_within(&table, 0x2000, 0x3fff), 0);
    CHECK_OK(ucs_pgtable_remove(&table, &low));

    ucs_pgt_addr_t purged = 0;
    ucs_pgtable_purge(&table, add_start, &purged);
    CHECK_EQ(purged, 0x4000);
    CHECK_EQ(ucs_pgtable_num_regions(&table), 0);
    ucs_pgtable_cleanup(&table);
}

typedef struct {
    char *trace;
} parent_t;

typedef struct {
    parent_t super;
} child_t;

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wcast-function-type"

static UCS_CLASS_INIT_FUNC(parent_t, char *trace, int failing)
{
    self->trace = strcat(trace, "P");
    return failing == 1 ? UCS_ERR_BUSY : UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(parent_t)
{
    strcat(self->trace, "p");
}

UCS_CLASS_DEFINE(parent_t, void)

static UCS_CLASS_INIT_FUNC(child_t, char *trace, int failing)
{
    UCS_CLASS_CALL_SUPER_INIT(parent_t, trace, failing)
    strcat(trace, "C");
    return failing == 2 ? UCS_ERR_BUSY : UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(child_t)
{
    strcat(self->super.trace, "c");
}

UCS_CLASS_DEFINE(child_t, parent_t)
UCS_CLASS_DEFINE_NEW_FUNC(child_t, parent_t, char *, int)
UCS_CLASS_DEFINE_DELETE_FUNC(child_t, parent_t)

CASE(a_class_undoes_exactly_what_was_set_up)
{
    const char *expected[] = {"PCcp", "P", "PCp"};
    for (int failing = 0; failing < 3; failing++) {
        char trace[8] = "";
        parent_t *object;
        CHECK_STATUS(child_t_new(trace, failing, &object), failing ? UCS_ERR_BUSY : UCS_OK);
        if (object) {
            child_t_delete(object);
        }
        CHECK(strcmp(trace, expected[failing]) == 0);
    }
}

static void *try_lock(void *lock)
{
    return ucs_recursive_spin_trylock(lock) ? lock : NULL;
}

CASE(a_recursive_lock_admits_only_its_holder)
{
    ucs_recursive_spinlock_t lock;
    pthread_t other;
    void *taken;
    CHECK_OK(ucs_recursive_spinlock_init(&lock, 0));
    ucs_recursive_spin_lock(&lock);
    ucs_recursive_spin_lock(&lock);
    ucs_recursive_spin_unlock(&lock);
    CHECK_EQ(pthread_create(&other, NULL, try_lock, &lock), 0);
    CHECK(pthread_join(other, &taken) == 0 && !taken);
    CHECK(ucs_recursive_spinlock_is_held(&lock) && ucs_spinlock_is_held(&lock.super));
    ucs_recursive_spin_unlock(&lock);
    CHECK(!ucs_recursive_spinlock_is_held(&lock) && !ucs_spinlock_is_held(&lock.super));
    ucs_recursive_spinlock_destroy(&lock);
}
