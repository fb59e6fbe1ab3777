/* Whole kernels in plain OpenSHMEM 1.4, written as their usual versions are. A time includes the kernel's own
 * arithmetic, but neither its set-up nor the check of its answer.
 */
#include "with_shmem.h"

#ifdef FLOOR
#include "kernels_floor.h"
#else
/* The number of the call picks the work array, so that calls need no barrier between them. */
static long psync[2][SHMEM_SYNC_SIZE];
static long calls;

static long sum_over_pes(long mine) {
    static long terms[2], sums[2], pwork[2][SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    const int k = calls++ % 2;
    terms[k] = mine;
    shmem_long_sum_to_all(&sums[k], &terms[k], 1, 0, 0, npes, pwork[k], psync[k]);
    return sums[k];
}

static void swap_blocks(double *dest, const double *source, size_t count) {
    shmem_alltoall64(dest, source, count, 0, 0, npes, psync[calls++ % 2]);
}

static void set_up_collectives(void) {
    for (int i = 0; i < 2 * SHMEM_SYNC_SIZE; i++) psync[i % 2][i / 2] = SHMEM_SYNC_VALUE;
}
#endif

#include "kernels/graph_search.h"
#include "kernels/integer_sort.h"
#include "kernels/random_access.h"
#include "kernels/stencil.h"
#include "kernels/transpose.h"

static const struct timed_case cases[] = {
    {"random-access", random_access, 0, {4 * KIB, 4 * MIB, 32}},
    {"integer-sort", integer_sort, 0, {1000, 900000, 30}},
    {"stencil", stencil, 0, {20, 720, 6}},
    {"transpose", transpose, 0, {48, 1728, 6}},
    {"graph-search", graph_search, 0, {100, 6400, 8}},
};

static void set_up(void) {
    start();
    set_up_collectives();
    barrier_all();
}

MAIN(cases, set_up, finish)
