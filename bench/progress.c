/* What batching must not cost, and what else must stream. Run it on two PEs on two hosts.
 *
 *   output: CASE <tab> nanoseconds; for delays the median and the 90th and 99th percentiles
 *
 * The delays compare clocks, so the hosts must be one machine's network namespaces or SHMEM_SPLIT_HOSTS=1,1.
 */
#define _POSIX_C_SOURCE 200809L
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define TRIALS 200
#define STREAM 200000

static int me;
static long stamp, done, words[1024], results[1024];
static uint64_t signal_word;

static long clock_ns(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000000L + t.tv_nsec;
}

static long now(void) { return clock_ns(CLOCK_MONOTONIC); }

static void nap(long ns) { nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, NULL); }

static int ascending(const void *a, const void *b) {
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static void report(const char *name, long *times) {
    qsort(times, TRIALS, sizeof *times, ascending);
    printf("%s\t%ld\t%ld\t%ld\n", name, times[TRIALS / 2], times[TRIALS * 9 / 10], times[TRIALS * 99 / 100]);
}

/* PE 0 makes `before` puts and one more, and no further call. PE 1 polls with plain loads. */
static void arrival(const char *name, int before) {
    long times[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) {
        stamp = 0;
        shmem_barrier_all();
        if (me == 0) {
            for (int i = 0; i < before; i++) shmem_long_p(&words[i], i, 1);
            shmem_long_p(&stamp, now(), 1);
            nap(2000000);
        } else {
            while (*(volatile long *)&stamp == 0) continue;
            times[trial] = now() - stamp;
        }
        shmem_barrier_all();
    }
    if (me == 1) report(name, times);
}

/* PE 0 fetches now and then, while PE 1 computes, sleeps or waits in the library. */
static void fetch(const char *name, char state) {
    long times[TRIALS];
    done = 0;
    shmem_barrier_all();
    for (int trial = 0; me == 0 && trial < TRIALS; trial++) {
        for (long start = now(); now() - start < 500000;) continue;
        times[trial] = -now();
        shmem_long_atomic_fetch_add(words, 1, 1);
        times[trial] += now();
    }
    if (me == 0) shmem_long_atomic_set(&done, 1, 1), report(name, times);
    while (me == 1 && state != 'w' && *(volatile long *)&done == 0)
        if (state == 's') nap(50000000);
    shmem_barrier_all();
}

#define STREAMED(NAME, CALL)                                                \
    do {                                                                    \
        shmem_barrier_all();                                                \
        long start = now();                                                 \
        for (int i = 0; me == 0 && i < STREAM; i++) CALL;                   \
        shmem_quiet();                                                      \
        if (me == 0) printf("%s\t%.1f\n", NAME, (double)(now() - start) / STREAM); \
    } while (0)

/* CPU time for each second in which PE 0 sleeps and PE 1 waits for it. */
static void idle(void) {
    shmem_barrier_all();
    long cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (me == 0) nap(4000000000);
    shmem_barrier_all();
    printf("idle-%s\t%ld\n", me == 0 ? "asleep" : "in-barrier", (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu) / 4);
}

int main(void) {
    shmem_init();
    me = shmem_my_pe();
    if (shmem_n_pes() != 2) fputs("needs two PEs\n", stderr), shmem_global_exit(2);
    arrival("lone-put", 0);
    arrival("last-put-of-ten", 9);
    fetch("fetch-waiting", 'w');
    fetch("fetch-sleeping", 's');
    fetch("fetch-computing", 'c');
    STREAMED("fetch-add-nbi", shmem_long_atomic_fetch_add_nbi(&results[i % 1024], &words[i % 1024], 1, 1));
    STREAMED("put-signal-nbi-64", shmem_putmem_signal_nbi(words, results, 64, &signal_word, 1, SHMEM_SIGNAL_ADD, 1));
    STREAMED("ibput-4x2", shmem_long_ibput(words, results, 4, 2, 2, 4, 1));
    idle();
    shmem_finalize();
    return 0;
}
