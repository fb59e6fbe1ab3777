/* Jobs that never end. */
#include "place.h"

#include <pthread.h>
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

/* Calls that return, for ever. */
SCENARIO(steady) {
    start();
    for (;;) {
        if (strcmp(argument, "get") == 0) shmem_long_g(&ready, 1 - me);
        else if (me == 0) CHECK_EQUAL(usleep(1000), 0), shmem_barrier_all();
        else shmem_barrier_all();
    }
}

SCENARIO(silent_peer) {
    start();
    shmem_barrier_all();
    if (me == 2) raise(SIGSTOP);
    CHECK_EQUAL(usleep(300000), 0);
    if (me == 0) AT(shmem_long_g(&ready, 2));
    shmem_long_p(&ready, 1, 2);
    AT(shmem_quiet());
}

SCENARIO(locks_crossed) {
    start();
    shmem_set_lock(&slots[me]);
    shmem_barrier_all();
    AT(shmem_set_lock(&slots[1 - me]));
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *lock_twice(void *unused) {
    AT(shmem_set_lock(&lock));
    AT(shmem_set_lock(&lock));
    return unused;
}

static void *take_mutex(void *unused) {
    AT(pthread_mutex_lock(&mutex));
    return unused;
}

SCENARIO(threads_hold_on) {
    start();
    pthread_t threads[2];
    pthread_mutex_lock(&mutex);
    if (me == 0) pthread_create(&threads[0], NULL, lock_twice, NULL);
    if (me == 0) pthread_create(&threads[1], NULL, take_mutex, NULL);
    if (me == 0) pthread_join(threads[0], NULL);
    for (;;) {
        if (shmem_test_lock(&lock)) continue;
        shmem_clear_lock(&lock);
        CHECK_EQUAL(usleep(1000), 0);
    }
}
