/* The calls that a coarray runtime on Ferrite would make for the statements of coarrays.f90. */
#include "with_shmem.h"

#include "sections_shmemx.h"

static double time_sync_images(long n, size_t unused) {
    (void)unused;
    const int partner = npes - 1 - me;
    barrier_all();
    const double began = now();
    for (long i = 0; i < n; i++) shmemx_sync_pes(SHMEM_TEAM_WORLD, 1, &partner);
    return now() - began;
}

/* In place, on private memory. Only the ends are set and checked each time; the zeros between them stay zeros. */
static double time_co_sum(long n, size_t count) {
    double *values = calloc(count, sizeof *values);
    barrier_all();
    const double began = now();
    for (long i = 0; i < n; i++) {
        values[0] = values[count - 1] = 1;
        shmemx_double_sum_reduce_to(SHMEM_TEAM_WORLD, values, values, count, SHMEMX_ALL_PES);
    }
    const double took = now() - began;
    check(values[0] == npes && values[count - 1] == npes, "co_sum");
    free(values);
    return took;
}

static const struct timed_case cases[] = {
    SECTION_CASES("put", PUT),
    SECTION_CASES("get", GET),
    {"sync-images", time_sync_images, 0},
    {"co-sum-1", time_co_sum, 1},
    {"co-sum-1024", time_co_sum, 1024},
    {"co-sum-131072", time_co_sum, 131072},
};

MAIN(cases, start_sections, finish)
