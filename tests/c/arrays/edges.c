/* What a halo, an exact product and a placed lock do at the edges: on one PE, out of range, and past their end. */
#include "../cases.h"
#include <float.h>
#include <shmemx.h>

static shmemx_halo_t swapping_halo(long *pair) {
    shmemx_grid_t ring;
    shmemx_halo_t halo;
    shmemx_face_t faces[] = {
        {.shift = {1}, .source = &pair[0], .dest = &pair[1], .size = sizeof *pair},
        {.shift = {-1}, .source = &pair[1], .dest = &pair[0], .size = sizeof *pair},
    };
    CHECK_EQUAL(shmemx_grid_create(SHMEM_TEAM_WORLD, 1, (int[]){0}, (int[]){1}, NULL, &ring), 0);
    CHECK_EQUAL(shmemx_halo_create(ring, faces, 2, &halo), 0);
    shmemx_grid_destroy(ring);
    return halo;
}

CASE(a_halo_stores_nothing_before_its_wait) {
    long pair[] = {1, 2};
    shmemx_halo_t halo = swapping_halo(pair);
    shmemx_halo_start(halo);
    shmem_barrier_all();
    CHECK(pair[0] == 1 && pair[1] == 2);
    shmemx_halo_wait(halo);
    CHECK(pair[0] == 2 && pair[1] == 1);
    shmemx_halo_destroy(halo);
}

CASE(products_beyond_the_range_of_doubles_are_exact) {
    double total, x[] = {1e200, -1e200, 1}, y[] = {1e200, 1e200, 1};
    CHECK_EQUAL(shmemx_double_exact_dot(SHMEM_TEAM_WORLD, &total, x, y, 3), 0);
    CHECK(total == n_pes);
    double least[] = {DBL_TRUE_MIN, DBL_TRUE_MIN}, halves[] = {0.5, 0.5};
    CHECK_EQUAL(shmemx_double_exact_dot(SHMEM_TEAM_WORLD, &total, least, halves, 2), 0);
    CHECK(total == n_pes * DBL_TRUE_MIN);
}

/* More rounds than a PE has nodes for. */
CASE(a_lock_that_is_freed_while_held_leaves_nothing_behind) {
    for (int round = 0; round < 17000; round++) {
        long *lock = shmemx_local_malloc(sizeof *lock);
        *lock = 0;
        if (round % 2) shmemx_set_lock_at(lock, me);
        else CHECK_EQUAL(shmemx_test_lock_at(lock, me), 0);
        shmemx_local_free(lock);
    }
}

SCENARIO(halo_after_finalize) {
    start();
    long pair[] = {1, 2};
    shmemx_halo_t halo = swapping_halo(pair);
    shmem_finalize();
    start();
    shmemx_halo_start(halo);
}
