/* Errors that --check catches. */
#include "place.h"

static long data[4], result[4], lock;
static long psync[SHMEM_SYNC_SIZE];
static shmem_ctx_t context;

#define ERROR(name)                                                                                                    \
    static void name(void);                                                                                            \
    SCENARIO(name) {                                                                                                   \
        start();                                                                                                       \
        name();                                                                                                        \
        shmem_finalize();                                                                                              \
    }                                                                                                                  \
    static void name(void)

ERROR(long_put) {
    long *block = shmem_malloc(3 * sizeof *block);
    if (me == 0) AT(shmem_long_put(block, data, 4, right));
}

ERROR(index_past_the_end) {
    long *block = shmem_malloc(8 * sizeof *block), *next = shmem_malloc(8 * sizeof *next);
    if (me == 0) AT(shmem_long_p(&block[8], -7, right));
}

ERROR(index_before_the_start) {
    long *block = shmem_malloc(8 * sizeof *block);
    if (me == 0) AT(shmem_long_p(block - 1, 7, right));
}

ERROR(wide_stride) {
    long *block = shmem_malloc(8 * sizeof *block);
    if (me == 0) AT(shmem_long_iget(result, block, 1, 3, 4, right));
}

ERROR(long_get_of_a_variable) {
    long copy[5];
    if (me == 0) AT(shmem_long_get(copy, data, 5, right));
}

ERROR(far_outside) {
    long *block = shmem_malloc(sizeof *block);
    if (me == 0) AT(shmem_long_atomic_inc(block + 5000, right));
}

ERROR(use_after_free) {
    long *block = shmem_malloc(64);
    shmem_long_p(block, 1, right);
    shmem_free(block);
    CHECK(shmem_malloc(64));
    if (me == 0) AT(shmem_long_p(block, 1, right));
}

ERROR(use_after_realloc) {
    long *block = shmem_malloc(64);
    CHECK(shmem_malloc(64) && shmem_realloc(block, 4096) != block);
    if (me == 0) AT(shmem_long_g(block, right));
}

ERROR(double_free) {
    long *block = shmem_malloc(64);
    shmem_free(block);
    AT(shmem_free(block));
}

ERROR(short_collect) { AT(shmem_long_fcollect(SHMEM_TEAM_WORLD, result, data, 3)); }

ERROR(misaligned) {
    if (me == 0) AT(shmem_long_atomic_add((long *)((char *)data + 4), 1, right));
}

ERROR(other_collective) {
    if (me == 1)
        AT(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, result, data, 1));
    else
        shmem_barrier_all();
}

ERROR(other_root) { AT(shmem_long_broadcast(SHMEM_TEAM_WORLD, result, data, 1, me == 1)); }

ERROR(other_count) { AT(shmem_long_max_reduce(SHMEM_TEAM_WORLD, result, data, me == 1 ? 2 : 1)); }

ERROR(other_type) {
    if (me == 1)
        AT(shmem_double_sum_reduce(SHMEM_TEAM_WORLD, (double *)result, (double *)data, 1));
    else
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, result, data, 1);
}

ERROR(other_stride) { AT(shmem_long_alltoalls(SHMEM_TEAM_WORLD, result, data, 1, me == 1 ? 2 : 1, 1)); }

ERROR(dirty_psync) {
    psync[5] = 9;
    AT(shmem_barrier(0, 0, n_pes, psync));
}

ERROR(changed_source) {
    long source[4] = {1, 2, 3, 4};
    if (me == 0) AT(shmem_long_put_nbi(data, source, 4, right));
    shmem_fence();
    source[2]++;
    shmem_quiet();
}

ERROR(freed_source) {
    char *block = shmem_malloc(MIB), *source = calloc(MIB, 1);
    if (me == 0) AT(shmem_putmem_nbi(block, source, MIB, right));
    source[0]++;
    free(source);
    shmem_barrier_all();
}

ERROR(foreign_lock) {
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 1) AT(shmem_clear_lock(&lock));
}

static void use_context(int thread) {
    if (thread == 1) AT(shmem_ctx_long_p(context, data, 1, right));
}

ERROR(foreign_context) {
    CHECK_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context), 0);
    shmem_ctx_long_p(context, data, 1, right);
    if (me == 0) in_threads(2, use_context);
}

ERROR(destroyed_context) {
    CHECK_EQUAL(shmem_ctx_create(0, &context), 0);
    shmem_ctx_destroy(context);
    if (me == 0) AT(shmem_ctx_quiet(context));
}

ERROR(wide_section) {
    long *block = shmem_malloc(12 * sizeof *block);
    const size_t counts[] = {2, 2};
    if (me == 0) AT(shmemx_long_put_nd(block + 7, data, 2, counts, (ptrdiff_t[]){4, 1}, (ptrdiff_t[]){2, 1}, right));
}

ERROR(far_index) {
    long *block = shmem_malloc(8 * sizeof *block);
    if (me == 0) AT(shmemx_long_get_indexed(result, block, (size_t[]){0, 7}, 2, 2, right));
}

ERROR(changed_accumulate) {
    long source[4] = {1, 2, 3, 4};
    if (me == 0) AT(shmemx_long_acc_nb(data, source, 2, 4, right, NULL));
    source[2]++;
    shmem_quiet();
}

ERROR(wide_halo) {
    long *block = shmem_malloc(8 * sizeof *block), ghosts[9];
    shmemx_grid_t grid;
    shmemx_halo_t halo;
    CHECK_EQUAL(shmemx_grid_create(SHMEM_TEAM_WORLD, 1, &n_pes, (int[]){1}, NULL, &grid), 0);
    const shmemx_face_t face = {{1}, ghosts, block, sizeof *block, 1, {9}, {1}, {1}};
    AT(shmemx_halo_create(grid, &face, 1, &halo));
}

ERROR(long_wait) {
    if (me == 0) AT(shmem_long_wait_until_all(data, 5, NULL, SHMEM_CMP_EQ, 0));
}

ERROR(smaller_group_block) {
    void *blocks[n_pes];
    CHECK_EQUAL(shmemx_group_malloc(SHMEM_TEAM_WORLD, me == 0 ? 32 : 16, blocks), 0);
    if (me == 0) AT(shmemx_long_acc(blocks[1], data, 1, 4, 1));
}

ERROR(freed_team_block) {
    long *block = shmemx_team_malloc(SHMEM_TEAM_WORLD, 64);
    shmem_long_p(block, 1, right);
    shmemx_team_free(SHMEM_TEAM_WORLD, block);
    shmem_barrier_all();
    if (me == 0) AT(shmem_long_p(block, 1, right));
}

/* Returns the block of the PE to the right, which may have freed it. */
static long *foreign_block(int freed) {
    static long *own;
    own = shmemx_local_malloc(3 * sizeof *own);
    if (freed) shmemx_local_free(own);
    shmem_barrier_all();
    long *theirs;
    shmem_getmem(&theirs, &own, sizeof own, right);
    return theirs;
}

ERROR(long_put_to_a_local_block) {
    long *block = foreign_block(0);
    shmem_long_put(block, data, 3, right);
    if (me == 0) AT(shmem_long_put(block, data, 4, right));
}

ERROR(freed_local_block) {
    long *block = foreign_block(1);
    if (me == 0) AT(shmem_long_g(block + 1, right));
}

ERROR(local_double_free) {
    void *block = shmemx_local_malloc(8);
    shmemx_local_free(block);
    AT(shmemx_local_free(block));
}

ERROR(other_rooted_type) {
    if (me == 1)
        AT(shmemx_double_sum_reduce_to(SHMEM_TEAM_WORLD, (double *)result, (double *)data, 1, 0));
    else
        shmemx_long_sum_reduce_to(SHMEM_TEAM_WORLD, result, data, 1, 0);
}

ERROR(long_alltoallv) {
    size_t offsets[] = {0, 2}, counts[] = {2, 2}, more[] = {2, 3};
    AT(shmemx_long_alltoallv(SHMEM_TEAM_WORLD, result, offsets, counts, data, offsets, more));
}

/* No error: the block takes most of a small heap, where the other PEs have none. */
ERROR(large_local_block) {
    static long *block;
    if (me == 1) CHECK(block = shmemx_local_malloc(12 * MIB));
    shmem_barrier_all();
    shmem_getmem(&block, &block, me == 1 ? 0 : sizeof block, 1);
    shmem_long_p(block, 1, 1);
}
