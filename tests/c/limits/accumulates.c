/* Accumulates into one PE wait for each other only where they meet. */
#include "../cases.h"

#include <shmemx.h>
#include <signal.h>
#include <sys/mman.h>

enum { PART = 2048, PARTS = 300 };
static long is_held_up, may_go_on, *source;

/* PE 1 is in the middle of its accumulate. */
static void hold_up(int signal) {
    (void)signal;
    shmem_long_atomic_set(&is_held_up, 1, 2);
    poll_until(&may_go_on, 1);
    mprotect(source, PART * sizeof *source, PROT_READ);
}

SCENARIO(an_accumulate_is_held_up) {
    start();
    long *parts = shmem_align(64 * KIB, PARTS * PART * sizeof *parts);
    memset(parts, 0, PARTS * PART * sizeof *parts);
    source = mmap(NULL, PART * sizeof *source, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < PART; i++) source[i] = i;
    shmem_barrier_all();
    if (me == 1) {
        signal(SIGSEGV, hold_up);
        mprotect(source, PART * sizeof *source, PROT_NONE);
        shmemx_long_acc(parts + PART, source, 1, PART, 0);
    } else if (me == 2) {
        shmem_long_wait_until(&is_held_up, SHMEM_CMP_EQ, 1);
        for (int part = 0; part < PARTS; part++)
            if (part != 1) shmemx_long_acc(parts + part * PART, source, 1, PART, 0);
        shmem_quiet();
        shmem_long_atomic_set(&may_go_on, 1, 1);
    }
    shmem_barrier_all();
    for (int i = 0; me == 0 && i < PARTS * PART; i++) CHECK_EQUAL(parts[i], i % PART);
    shmem_finalize();
}
