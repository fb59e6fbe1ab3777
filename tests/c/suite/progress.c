/* Operations complete while their target, or their origin, makes no call into the library. A fault here is a hang. */
#include "../cases.h"

#include <sys/resource.h>

/* PE 0 works on every other PE, which meanwhile runs `pastime` until its flag is raised. */
static void serve_while(void (*pastime)(void)) {
    static long lock;
    size_t length = largest() / 4;
    char *remote = symmetric(length), *local = malloc(length);
    long *counter = symmetric(sizeof *counter), *released = symmetric(sizeof *released);
    if (me == 0) {
        for (int pe = 1; pe < n_pes; pe++) {
            fill(local, length, pe);
            shmem_putmem(remote, local, length, pe);
            shmem_long_atomic_add(counter, 5, pe);
            shmem_quiet();
            memset(local, 0, length);
            shmem_getmem(local, remote, length, pe);
            CHECK_FILLED(local, length, pe);
            CHECK_EQUAL(shmem_long_atomic_fetch_inc(counter, pe), 5);
            shmem_long_iget((long *)local, counter, 1, 1, 1, pe);
            CHECK_EQUAL(*(long *)local, 6);
        }
        shmem_set_lock(&lock);
        shmem_clear_lock(&lock);
        for (int pe = 0; pe < n_pes; pe++) shmem_long_p(released, 1, pe);
    }
    while (!__atomic_load_n(released, __ATOMIC_ACQUIRE)) pastime();
    free(local);
}

static void compute(void) {}
static void doze(void) { usleep(20000); }

CASE(the_target_computes) { serve_while(compute); }
CASE(the_target_sleeps) { serve_while(doze); }

/* A token goes round the ring. After sending it, a PE only polls: nothing prompts the library to send what it holds. */
static void pass_token(shmem_ctx_t ctx) {
    enum { BURST = 100 };
    size_t length = largest() / 4;
    long *token = symmetric(sizeof *token), *burst = symmetric(BURST * sizeof *burst);
    char *payload = symmetric(length), *source = symmetric(length);
    for (long round = 1; round <= 10; round++) {
        int way = round % 5;
        if (me != 0) poll_until(token, round);
        if (way == 0) {
            for (int i = 0; i < BURST; i++) shmem_ctx_long_p(ctx, &burst[i], round, right);
            shmem_ctx_fence(ctx);
        }
        if (way <= 1) shmem_ctx_long_p(ctx, token, round, right);
        if (way == 2) shmem_ctx_long_atomic_inc(ctx, token, right);
        if (way >= 3)
            shmem_ctx_putmem_signal_nbi(ctx, payload, source, way == 3 ? 8 : length, (uint64_t *)token, round,
                                        SHMEM_SIGNAL_SET, right);
        if (me == 0) poll_until(token, round);
        if (way == 0)
            for (int i = 0; i < BURST; i++) CHECK(__atomic_load_n(&burst[i], __ATOMIC_RELAXED) >= round);
    }
}

CASE(puts_leave_unprompted) { pass_token(SHMEM_CTX_DEFAULT); }

CASE(puts_leave_a_private_context_unprompted) {
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), 0);
    pass_token(ctx);
    shmem_ctx_destroy(ctx);
}

/* After many bursts that end in a wait, the library expects the next to, and holds it back. */
CASE(a_burst_that_breaks_a_habit_leaves_unprompted) {
    enum { HABIT = 300 };
    long *data = symmetric(sizeof *data), *flag = symmetric(sizeof *flag);
    for (long round = 1; round <= HABIT + 2; round++) {
        if (me != 0) round < HABIT ? shmem_long_wait_until(flag, SHMEM_CMP_EQ, round) : poll_until(flag, round);
        CHECK(me == 0 || *data == round);
        shmem_long_p(data, round, right);
        shmem_fence();
        shmem_long_p(flag, round, right);
        if (me == 0) round < HABIT ? shmem_long_wait_until(flag, SHMEM_CMP_EQ, round) : poll_until(flag, round);
    }
}

/* A long stream takes a short cut into its batch. However it ends or pauses, its last operations must leave. */
CASE(the_end_of_a_stream_leaves_unprompted) {
    /* Two puts to one word would have no order without a fence. */
    enum { WORDS = 9000 };
    static long sum;
    long *words = symmetric(WORDS * sizeof *words), *token = symmetric(sizeof *token), expected = sum;
    shmem_barrier_all();
    for (long round = 1; round <= 8; round++) {
        long count = 1000 + draw(WORDS - 1000), pause_at = draw(count), pause = draw(1500);
        if (me != 0) poll_until(token, round);
        for (long i = 0; i < count; i++) {
            shmem_long_p(&words[i], i + round, right);
            shmem_long_atomic_add(&sum, i, right);
            if (i == pause_at) usleep(pause);
        }
        shmem_fence();
        shmem_long_p(token, round, right);
        if (me == 0) poll_until(token, round);
        expected += count * (count - 1) / 2;
        if (me == 0) CHECK(sum == expected && words[count - 1] == count - 1 + round);
    }
    shmem_barrier_all();
    CHECK_EQUAL(sum, expected);
}

static long processor_microseconds(void) {
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 + used.ru_utime.tv_usec + used.ru_stime.tv_usec;
}

/* The bound is far above what an idle PE should use, and far below what a spinning thread does. */
SCENARIO(idle_pes_do_not_spin) {
    static long word;
    start();
    shmem_long_atomic_fetch_inc(&word, right);
    shmem_barrier_all();
    long before = processor_microseconds();
    sleep(1);
    long used = processor_microseconds() - before;
    printf("PE %d used %ld us in an idle second\n", me, used);
    CHECK(used < 50000);
    shmem_finalize();
}
