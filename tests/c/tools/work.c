/* Work whose profile is known. */
#include "place.h"

#include <signal.h>

static char buffer[1024];
static long counter;

static void count(int thread) {
    for (int i = 0; i < 5000; i++) shmem_long_atomic_add(&counter, thread, 0);
}

/* Each PE puts 100 KiB to the next and makes 10,000 atomics on PE 0. The last PE is late for a barrier. */
SCENARIO(ring) {
    start();
    char *block = shmem_malloc(3 * MIB);
    for (int i = 0; i < 100; i++) AT(shmem_putmem(block, buffer, sizeof buffer, right));
    in_threads(2, count);
    shmem_barrier_all();
    if (me == n_pes - 1) usleep(700000);
    shmem_barrier_all();
    shmem_free(block);
#line 1 "<img src=x onerror=document.title='run'><!--<script>@DATA@.c"
    shmem_quiet();
#line 30 "work.c"
    if (!argument) shmem_finalize();
}

/* The profile's memory does not grow with the number of calls or of threads. */
SCENARIO(long_run) {
    start();
    size_t before = 0;
    for (int round = 0; round < 200; round++) {
        if (round == 20) before = memory_figure("VmRSS");
        in_threads(2, count);
        for (int i = 0; i < 2000; i++) shmem_barrier_all();
    }
    CHECK(memory_figure("VmRSS") < before + MIB);
    shmem_finalize();
}

/* PE 0 makes 1,000 puts. Then the others wait in a barrier, while it ends as the argument says. */
SCENARIO(cut_short) {
    start();
    for (int i = 0; me == 0 && i < 1000; i++) shmem_long_p(&counter, i, right);
    shmem_sync_all();
    if (me != 0) AT(shmem_barrier_all());
    usleep(300000);
    if (!strcmp(argument, "kill")) raise(SIGKILL);
    if (!strcmp(argument, "exit")) shmem_global_exit(7);
    if (!strcmp(argument, "misuse")) shmem_long_p(&counter, 0, -1);
    pause();
}

/* Each PE sends the next a section of 48 bytes and a halo of 80, and gives 24 bytes to a reduction. */
SCENARIO(extensions) {
    start();
    long ten[10] = {0}, ghosts[10];
    shmemx_putmem_nd(buffer, ten, 2, (size_t[]){3, 16}, (ptrdiff_t[]){32, 1}, (ptrdiff_t[]){16, 1}, right);
    shmemx_grid_t grid;
    shmemx_halo_t halo;
    CHECK_EQUAL(shmemx_grid_create(SHMEM_TEAM_WORLD, 1, &n_pes, (int[]){1}, NULL, &grid), 0);
    const shmemx_face_t face = {{1}, ghosts, ten, sizeof *ten, 1, {10}, {1}, {1}};
    CHECK_EQUAL(shmemx_halo_create(grid, &face, 1, &halo), 0);
    shmemx_halo_start(halo);
    shmemx_halo_destroy(halo);
    if (me == 1) usleep(500000);
    shmemx_long_sum_reduce_to(SHMEM_TEAM_WORLD, ten, ten, 3, SHMEMX_ALL_PES);
    shmem_finalize();
}
