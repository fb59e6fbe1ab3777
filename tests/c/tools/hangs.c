/* Jobs that never end. */
#include "place.h"

#include <signal.h>

static long ready = 3, slots[256], lock;
static volatile int never;

/* On eight PEs, each of which prints one place. */
SCENARIO(many_ways) {
    start();
    if (me == 3) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 0) AT(shmem_long_wait_until(&ready, SHMEM_CMP_GE, 10));
    if (me == 1 || me == 2) AT(shmem_set_lock(&lock));
    if (me == 3) AT(({ while (!never) continue; }));
    if (me == 4) AT(({ while (!shmem_long_test(&slots[2], SHMEM_CMP_NE, 0)) continue; }));
    if (me == 5) AT(pause());
    if (me >= 6) AT(shmem_barrier_all());
}

SCENARIO(crowd) {
    start();
    if (me == 0) puts("started");
    if (me % 2) shmem_long_wait_until(&slots[me], SHMEM_CMP_EQ, me);
    shmem_barrier_all();
    shmem_finalize();
}

/* Ends when the file that the argument names exists. */
SCENARIO(held_up) {
    start();
    if (me == 0) puts("started");
    while (me == 1 && access(argument, F_OK) != 0) CHECK_EQUAL(usleep(10000), 0);
    shmem_barrier_all();
    shmem_finalize();
}

SCENARIO(stopped) {
    start();
    shmem_barrier_all();
    if (me == 0) raise(SIGSTOP);
    shmem_barrier_all();
    shmem_finalize();
}
