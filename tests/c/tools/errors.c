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
