/* Contexts and threads. A sweep's size is the number of threads on PE 0, and times are for one operation of any. */
#include "with_shmem.h"

#include <pthread.h>

enum { MAX_THREADS = 4, WINDOW = 1024 };
/* A variant is an operation, and OWN if each thread has a context to itself. */
enum { PUT, GET, FETCH_ADD, PUT_QUIET, OWN };

static long (*windows)[WINDOW];
static shmem_ctx_t own[MAX_THREADS];
static pthread_barrier_t gate;
static long repeats;

static void *work(void *window) {
    long *words = window, sum = 0;
    const int thread = (words - windows[0]) / WINDOW, operation = variant % OWN;
    const shmem_ctx_t ctx = variant & OWN ? own[thread] : SHMEM_CTX_DEFAULT;
    pthread_barrier_wait(&gate);
    for (long i = 0; i < repeats; i++) {
        if (operation == GET) sum += shmem_ctx_long_g(ctx, &words[i % WINDOW], far);
        else if (operation == FETCH_ADD) sum += shmem_ctx_long_atomic_fetch_add(ctx, words, 1, far) - i;
        else shmem_ctx_long_p(ctx, &words[i % WINDOW], -i, far);
        if (operation == PUT_QUIET) shmem_ctx_quiet(ctx);
    }
    shmem_ctx_quiet(ctx);
    check(sum == (operation == GET || operation == FETCH_ADD ? far * repeats : 0), "what a thread fetched");
    return NULL;
}

static double in_threads(long n, size_t count) {
    pthread_t threads[MAX_THREADS];
    for (size_t i = 0; i < count * WINDOW; i++) windows[i / WINDOW][i % WINDOW] = me;
    repeats = n;
    shmem_barrier_all();
    double took = 0;
    if (me == 0) {
        pthread_barrier_init(&gate, NULL, count);
        for (size_t t = 1; t < count; t++) pthread_create(&threads[t], NULL, work, windows[t]);
        took = now();
        work(windows[0]);
        for (size_t t = 1; t < count; t++) pthread_join(threads[t], NULL);
        took = now() - took;
        pthread_barrier_destroy(&gate);
    }
    shmem_barrier_all();
    for (size_t t = 0; me == far && t < count && (variant % OWN == PUT || variant % OWN == PUT_QUIET); t++)
        check(windows[t][(n - 1) % WINDOW] == 1 - n, "what a thread put");
    return took / count;
}

static double short_lived_context(long n, size_t unused) {
    shmem_ctx_t ctx;
    windows[0][0] = unused;
    TIMED_ON_ZERO(check(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), "a context");
                  shmem_ctx_long_p(ctx, windows[0], i + 1, far); shmem_ctx_destroy(ctx));
    check(me != far || windows[0][0] == n, "a put on a context");
    return took;
}

#define BOTH(NAME, OPERATION)                                      \
    {NAME "-shared", in_threads, OPERATION, {1, MAX_THREADS, 4}}, \
    {NAME "-own", in_threads, OPERATION + OWN, {1, MAX_THREADS, 4}}

static const struct timed_case cases[] = {
    BOTH("p", PUT), BOTH("g", GET), BOTH("fetch-add", FETCH_ADD), BOTH("p-quiet", PUT_QUIET),
    {"context-create", short_lived_context},
};

static void set_up(void) {
    int provided;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
    check(provided == SHMEM_THREAD_MULTIPLE, "the library has no threads");
    windows = symmetric(MAX_THREADS * sizeof *windows);
    for (int t = 0; t < MAX_THREADS; t++) check(!shmem_ctx_create(0, &own[t]), "a context");
    after_init();
}

MAIN(cases, set_up, finish)
