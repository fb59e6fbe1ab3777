/* Loads the library that the argument names into a process that already has threads, as an interpreter does. */
#define SHMEMX_NO_LINK_CHECK
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <shmem.h>
#include <stdatomic.h>
#include <stdio.h>

#define CALL(routine, ...) ((__typeof__(routine) *)dlsym(library, #routine))(__VA_ARGS__)

enum { WORDS = 100000 };
static long counter, flag, lock, mine[WORDS], theirs[WORDS];
static const long constant = 77;
static atomic_long counted, stop;

/* No store to a global may be lost while the library loads. */
static void *count(void *unused) {
    for (long expected = 0; !stop; expected++) {
        assert(counted++ == expected);
        if (expected % 1000 == 0) sched_yield();
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    assert(argc == 2 && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    assert(pthread_create(&thread, NULL, count, NULL) == 0);
    while (!counted) sched_yield();
    void *library = dlopen(argv[1], RTLD_NOW);
    assert(library);
    CALL(shmem_init);
    stop = 1;
    pthread_join(thread, NULL);

    int me = CALL(shmem_my_pe), n_pes = CALL(shmem_n_pes), right = (me + 1) % n_pes, left = (me + n_pes - 1) % n_pes;
    for (int i = 0; i < WORDS; i++) mine[i] = i + me;
    CALL(shmem_long_put, theirs, mine, WORDS, right);
    CALL(shmem_fence);
    CALL(shmem_long_p, &flag, 1, right);
    while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE)) sched_yield();
    for (int i = 0; i < WORDS; i++) assert(theirs[i] == i + left);

    /* The flag says only that the left neighbour has filled its array. */
    CALL(shmem_barrier_all);
    CALL(shmem_long_get, theirs, mine, WORDS, right);
    for (int i = 0; i < WORDS; i++) assert(theirs[i] == i + right);
    CALL(shmem_long_iget, theirs, mine, 1, 7, 100, right);
    for (int i = 0; i < 100; i++) assert(theirs[i] == 7 * i + right);
    assert(CALL(shmem_long_g, &constant, right) == 77);
    assert(CALL(shmem_ptr, &counter, me) == &counter);

    for (int i = 0; i < 100; i++) CALL(shmem_long_atomic_inc, &counter, 0);
    CALL(shmem_barrier_all);
    CALL(shmem_set_lock, &lock);
    assert(CALL(shmem_long_atomic_fetch, &counter, 0) == 100 * n_pes);
    CALL(shmem_clear_lock, &lock);

    static long work[SHMEM_SYNC_SIZE], scratch[WORDS];
    CALL(shmem_long_sum_to_all, theirs, mine, WORDS, 0, 0, n_pes, scratch, work);
    for (int i = 0; i < WORDS; i++) assert(theirs[i] == i * n_pes + n_pes * (n_pes - 1) / 2);
    CALL(shmem_barrier_all);
    CALL(shmem_broadcast64, theirs, mine, WORDS, 0, 0, 0, n_pes, work);
    for (int i = 0; me != 0 && i < WORDS; i++) assert(theirs[i] == i);

    CALL(shmem_finalize);
    dlclose(library);
    if (me == 0) puts("passed");
    return 0;
}
