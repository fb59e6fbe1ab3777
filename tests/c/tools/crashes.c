/* PEs that crash, and a call of the library from inside wrappers. */
#include "place.h"

#include <assert.h>
#include <signal.h>
#include <unistd.h>

static long *volatile nowhere = (long *)0x18;

static void store(volatile long *place) {
    *place = 1;
}

static long descend(volatile long depth) { return depth < 0 ? 0 : descend(depth + 1) + descend(depth + 2); }

static void leave(int signal) { _exit(signal + 50); }

SCENARIO(bad_store) {
    start();
    if (me == 1) store(nowhere);
    shmem_barrier_all();
}

SCENARIO(failed_assertion) {
    start();
    assert(me != 1);
    shmem_barrier_all();
}

SCENARIO(stack_overflow) {
    start();
    if (me == 1) descend(0);
    shmem_barrier_all();
}

SCENARIO(own_handler) {
    start();
    signal(SIGSEGV, leave);
    if (me == 1) store(nowhere);
    shmem_barrier_all();
}

static inline __attribute__((always_inline)) void inlined_put(long *word, int pe) { shmem_long_p(word, 1, pe); }

static void outer_put(long *word, int pe) { inlined_put(word, pe); }

SCENARIO(wrapped_put) {
    start();
    static long word;
    outer_put(&word, n_pes);
}

static void (*volatile no_function)(void);

SCENARIO(null_call) {
    start();
    if (me == 1) AT(no_function());
    shmem_barrier_all();
}

SCENARIO(handler_put_back) {
    start();
    signal(SIGSEGV, signal(SIGSEGV, leave));
    if (me == 1) AT(store(nowhere));
    shmem_barrier_all();
}

static __attribute__((noinline, optimize("no-omit-frame-pointer"))) void smash_and_abort(void) {
    volatile long *frame = __builtin_frame_address(0);
    frame[0] = frame[1] = 0x10;
    AT(abort());
}

SCENARIO(broken_stack) {
    start();
    if (me == 1) smash_and_abort();
    shmem_barrier_all();
}

SCENARIO(crash_after_finalize) {
    start();
    shmem_finalize();
    if (me == 1) store(nowhere);
}

#include <pthread.h>
#include <sys/mman.h>

static long *page;

static void *mend(void *unused) {
    /* The main thread has a signal blocked while its crash is reported. */
    while (!figure_in("/proc/self/status", "SigBlk")) continue;
    mprotect(page, 1, PROT_READ | PROT_WRITE);
    return unused;
}

SCENARIO(fault_that_would_not_recur) {
    start();
    pthread_t thread;
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_create(&thread, NULL, mend, NULL);
    store(page);
    _exit(0);
}
