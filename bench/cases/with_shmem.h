/* measure.h for an OpenSHMEM program. */
#define _POSIX_C_SOURCE 200809L
#include <shmem.h>

#include "measure.h"

static long from_zero(long value) {
    static long agreed;
    agreed = value;
    shmem_barrier_all();
    value = shmem_long_g(&agreed, 0);
    shmem_barrier_all();
    return value;
}

static void end_job(void) { shmem_global_exit(1); }

void barrier_all(void) { shmem_barrier_all(); }

void start(void) {
    shmem_init();
    me = shmem_my_pe(), npes = shmem_n_pes();
}

void finish(void) { shmem_finalize(); }
