/* For ThreadSanitizer. */
#include "../tools/place.h"

enum { THREADS = 3, ROUNDS = 50 };

static long slots[THREADS], counter, baton, lock, guarded;

static void exchange(int thread) {
    shmem_ctx_t context;
    CHECK_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context), 0);
    for (long round = 0; round < ROUNDS; round++) {
        long *block = shmemx_local_malloc(sizeof *block);
        *block = round;
        shmem_ctx_long_put(context, &slots[thread], block, 1, right);
        shmem_long_atomic_inc(&counter, right);
        shmem_ctx_quiet(context);
        shmemx_local_free(block);
        /* Only the library orders the threads' turns. */
        shmem_long_wait_until(&baton, SHMEM_CMP_EQ, round * THREADS + thread);
        guarded++;
        shmem_long_atomic_inc(&baton, me);
    }
    shmem_ctx_destroy(context);
}

CASE(ordered_threads) {
    in_threads(THREADS, exchange);
    shmem_set_lock(&lock);
    shmem_clear_lock(&lock);
    shmem_barrier_all();
    CHECK(guarded == THREADS * ROUNDS && counter == guarded && slots[1] == ROUNDS - 1);
}

static void count_unguarded(int thread) {
    shmem_long_p(&slots[thread], 1, right);
    usleep(10000);
    AT(guarded++);
    usleep(10000);
}

SCENARIO(racing_threads) {
    start();
    in_threads(THREADS, count_unguarded);
    shmem_finalize();
}

static void get_into_one_buffer(int thread) {
    AT(shmem_long_get(&guarded, &slots[thread], 1, right));
    usleep(10000);
}

SCENARIO(racing_gets) {
    start();
    in_threads(THREADS, get_into_one_buffer);
    shmem_finalize();
}

SCENARIO(exit_of_all) {
    start();
    if (me == 0) shmem_global_exit(0);
    shmem_barrier_all();
}
