/* Work whose profile is known. */
#include "place.h"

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
