/* Bad arguments. */
#include "model.h"

static long words[8];

#define REFUSED(handle, call) CHECK((call) != 0 && handle == NULL)

/* Each of these calls fails on every PE, though often only the last errs, and the job goes on. For 6 PEs. */
SCENARIO(refusals) {
    start();
    const bool last = me == n_pes - 1;
    const shmem_team_t world = SHMEM_TEAM_WORLD;
    shmemx_grid_t grid, other;
    shmemx_halo_t halo;
    CHECK(shmemx_grid_pick_dims(7, 2, (size_t[]){8, 8}, (int[]){0, 0}) != 0);
    REFUSED(grid, shmemx_grid_create(world, 2, (int[]){last ? 4 : 3, 0}, NULL, NULL, &grid));
    REFUSED(grid, shmemx_grid_create(world, 2, (int[]){last ? 2 : 3, 0}, NULL, NULL, &grid));
    REFUSED(grid, shmemx_grid_create(world, 0, NULL, NULL, NULL, &grid));
    REFUSED(grid, shmemx_grid_create(world, 2, (int[]){3, 2}, NULL, (int[]){2, 2}, &grid));
    CHECK_EQUAL(shmemx_grid_create(world, 2, (int[]){3, 2}, (int[]){1, 1}, NULL, &grid), 0);
    REFUSED(other, shmemx_grid_split(grid, (int[]){last ? 0 : 1, 2}, &other));

    const shmemx_face_t good = {
        .shift = {1}, .dest = words, .source = words + 4, .size = 8, .ndims = 1, .counts = {2}, .dst = {1}, .sst = {1}};
    shmemx_face_t bad[] = {good, good, good, good};
    bad[0].counts[0] = 3, bad[1].shift[0] = -1, bad[2].dest = NULL, bad[3].counts[0] = SIZE_MAX;
    for (size_t i = 0; i < LENGTH(bad); i++) REFUSED(halo, shmemx_halo_create(grid, last ? &bad[i] : &good, 1, &halo));
    CHECK_EQUAL(shmemx_halo_create(grid, &good, 1, &halo), 0);
    shmemx_halo_start(halo);
    shmemx_halo_destroy(halo);
    shmem_finalize();
}

#define MISTAKE(name, ...)                                                                                             \
    if (strcmp(argument, name) == 0) (void)(__VA_ARGS__)

/* The last PE errs, which ends the job. The argument names the mistake. */
SCENARIO(fatal) {
    start();
    long local[8] = {0}, *block = symmetric(64);
    const size_t two[] = {2, 2};
    const ptrdiff_t dense[] = {1, 2};
    shmemx_grid_t grid;
    shmemx_halo_t halo;
    CHECK_EQUAL(shmemx_grid_create(SHMEM_TEAM_WORLD, 1, &n_pes, NULL, NULL, &grid), 0);
    CHECK_EQUAL(shmemx_halo_create(grid, &(shmemx_face_t){.shift = {1}}, 1, &halo), 0);
    if (me == n_pes - 1) {
        MISTAKE("dimensions", shmemx_long_put_nd(words, local, 17, two, dense, dense, 0));
        MISTAKE("no_strides", shmemx_long_put_nd(words, local, 2, two, NULL, dense, 0));
        MISTAKE("overflow", shmemx_long_get_nd(local, words, 2, two, dense, (ptrdiff_t[]){1, PTRDIFF_MAX}, 0));
        MISTAKE("below", shmemx_long_put_nd(block, local, 2, two, (ptrdiff_t[]){1, -(1L << 40)}, dense, 0));
        MISTAKE("index", shmemx_long_put_indexed(block, local, (size_t[]){0, SIZE_MAX}, 1, 2, 0));
        MISTAKE("private", shmemx_long_acc(local, words, 1, 8, 0));
        MISTAKE("no_source", shmemx_long_acc(words, NULL, 1, 8, 0));
        MISTAKE("pe", shmemx_long_acc(words, local, 1, 8, 77));
        MISTAKE("negative", shmemx_grid_pick_dims(4, 2, NULL, (int[]){-2, 0}));
        MISTAKE("invalid", shmemx_halo_start(SHMEMX_HALO_INVALID));
        MISTAKE("twice", shmemx_halo_start(halo), shmemx_halo_start(halo));
        MISTAKE("unequal", shmemx_halo_start(halo));
    }
    if (me == n_pes - 1 || strcmp(argument, "unequal") == 0) shmemx_halo_destroy(halo);
    shmem_finalize();
}
