/* Programs whose profiles have known shares, callers and pauses. */
#include "place.h"

#include <alloca.h>
#include <pthread.h>

static long table[128];
static volatile long sink;

static __attribute__((noinline)) void inner_get(int index) { sink = shmem_long_g(&table[index % 128], me); }

static __attribute__((noinline)) void outer_get(int index) {
    inner_get(index);
    sink = 0;
}

static __attribute__((noinline)) void put_from_varying_frame(int index) {
    volatile char *room = alloca(1 + index % 7 * 64);
    *room = 0;
    shmem_long_p(&table[0], *room, me);
    sink = 0;
}

SCENARIO(wrappers) {
    start();
    for (int i = 0; i < 3000; i++) {
        outer_get(i);
        if (i % 3 == 0) outer_get(i);
        if (i % 10 == 0) inner_get(i);
        put_from_varying_frame(i);
    }
    shmem_finalize();
}

static void *only_gets(void *unused) {
    for (int i = 0; i < 1000000; i++) sink = shmem_long_g(&table[i % 128], me);
    return unused;
}

static void *only_waits(void *unused) {
    shmem_long_wait_until(&table[1], SHMEM_CMP_EQ, 1);
    return unused;
}

SCENARIO(busy_threads) {
    start();
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, i ? only_waits : only_gets, NULL);
    pthread_join(threads[0], NULL);
    CHECK_EQUAL(usleep(200000), 0);
    shmem_long_p(&table[1], 1, me);
    for (int i = 1; i < 3; i++) pthread_join(threads[i], NULL);
    shmem_finalize();
}

SCENARIO(pauses) {
    shmem_pcontrol(0);
    start();
    for (int level = 0; level < 4; level++) {
        shmem_pcontrol(level % 2 ? level : -level);
        for (int i = 0; i < 1000; i++) shmem_long_p(&table[0], i, me);
        shmem_barrier_all();
        if (level == 2) CHECK_EQUAL(usleep(500000), 0);
    }
    shmem_finalize();
}
