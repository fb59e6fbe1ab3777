/* measure.h for an OpenSHMEM program. */
#define _POSIX_C_SOURCE 200809L
#include <shmem.h>

#include "measure.h"

static long longest(long time) {
    static long shown;
    shown = time;
    shmem_barrier_all();
    for (int pe = 0; pe < npes; pe++) {
        const long theirs = shmem_long_g(&shown, pe);
        if (theirs > time) time = theirs;
    }
    shmem_barrier_all();
    return time;
}

static void end_job(void) { shmem_global_exit(1); }

void barrier_all(void) { shmem_barrier_all(); }

/* `far`, the last PE, is the target of PE 0. `next` is half the job away. */
static int far, next;

void after_init(void) {
    me = shmem_my_pe(), npes = shmem_n_pes(), next = (me + npes / 2) % npes, far = npes - 1;
    check(npes >= 2, "needs two PEs or more");
}

void start(void) {
    shmem_init();
    after_init();
}

void *symmetric(size_t bytes) {
    void *block = shmem_align(4 * KIB, bytes);
    check(block != NULL, "the symmetric heap is too small");
    return block;
}

void finish(void) { shmem_finalize(); }

/* Runs the body n times between two barriers; `took` includes remote completion. */
#define TIMED_IF(active, ...)                         \
    shmem_barrier_all();                              \
    double took = now();                              \
    if (active)                                       \
        for (long i = 0; i < n; i++) { __VA_ARGS__; } \
    shmem_quiet();                                    \
    took = now() - took;                              \
    shmem_barrier_all()

#define TIMED(...) TIMED_IF(1, __VA_ARGS__)
/* The others wait in the closing barrier. */
#define TIMED_ON_ZERO(...) TIMED_IF(me == 0, __VA_ARGS__)
