/* PE 1 starts an exchange and then computes, for which a stop stands in. PE 0 must finish its half alone. */
#include "measure.h"

#include <shmemx.h>

static void exchange(shmemx_grid_t grid, size_t length) {
    char *source = malloc(length), *dest = malloc(length);
    const shmemx_face_t face = {{1}, dest, source, 1, 1, {length}, {1}, {1}};
    shmemx_halo_t halo;
    CHECK_EQUAL(shmemx_halo_create(grid, &face, 1, &halo), 0);
    for (int round = -WARM_UPS; round < SAMPLES; round++) {
        fill(source, length, mix(me, round));
        /* What PE 1 has posted must leave before it stops, as the double's adapter is a thread of the PE. While the
         * double counts, all of it goes with the first barrier's message, for which PE 1 waits in the second. */
        if (me == 1) start_counting(false), shmemx_halo_start(halo);
        for (int i = 0; i < 3; i++) shmem_barrier_all();
        if (me == 0) {
            if (round >= 0) stop_others();
            start_counting(round >= 0);
            shmemx_halo_start(halo);
            shmemx_halo_wait(halo);
            stop_counting();
            if (round >= 0) report(length, filled_length(dest, length, mix(1, round)) == length);
            resume_others();
        } else {
            stop_counting();
            shmemx_halo_wait(halo);
            CHECK_FILLED(dest, length, mix(0, round));
        }
    }
    shmemx_halo_destroy(halo);
    free(source), free(dest);
}

CASE(halo) {
    shmemx_grid_t grid;
    CHECK_EQUAL(n_pes, 2);
    introduce(NULL);
    CHECK_EQUAL(shmemx_grid_create(SHMEM_TEAM_WORLD, 1, (int[]){2}, (int[]){1}, NULL, &grid), 0);
    for (size_t length = 64; length <= 256 * KIB; length *= 64) exchange(grid, length);
    shmemx_grid_destroy(grid);
}
