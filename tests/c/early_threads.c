/* A library that starts threads as it is loaded, as OpenBLAS does, and with PROGRAM a program that uses it. */
#define _GNU_SOURCE
#define SHMEMX_NO_LINK_CHECK
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <shmem.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

extern atomic_long counted, stop;
void join_threads(void);

#ifndef PROGRAM
static pthread_t threads[3];

static void *nothing(void *unused) { return unused; }

/* No store to a variable of the program may be lost. */
static void *count(void *unused) {
    for (long expected = 0; !stop; expected++) {
        assert(counted++ == expected);
        if (expected % 1000 == 0) sched_yield();
    }
    return unused;
}

static void *come_and_go(void *unused) {
    for (pthread_t thread; !stop; usleep(300)) {
        assert(pthread_create(&thread, NULL, nothing, NULL) == 0);
        pthread_join(thread, NULL);
    }
    return unused;
}

static void *doze(void *unused) {
    while (!stop) usleep(5000);
    return unused;
}

__attribute__((constructor)) static void start_threads(void) {
    void *(*bodies[])(void *) = {count, come_and_go, doze};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (int i = 0; i < 3; i++) assert(pthread_create(&threads[i], NULL, bodies[i], NULL) == 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    while (!counted) sched_yield();
}

void join_threads(void) {
    stop = 1;
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}
#else
atomic_long counted, stop;
static long word, ballast[1 << 17] = {1};

int main(void) {
    /* The C library has its signal back, or this would wait for ever. */
    assert(setuid(getuid()) == 0);
    shmem_init();
    join_threads();
    int me = shmem_my_pe(), n_pes = shmem_n_pes();
    long *theirs = shmem_ptr(&word, (me + 1) % n_pes);
    assert(theirs && shmem_long_g(ballast, 0) == 1);
    *theirs = 1 + me;
    shmem_barrier_all();
    assert(word == 1 + (me + n_pes - 1) % n_pes);
    shmem_finalize();
    if (me == 0) puts("passed");
}
#endif
