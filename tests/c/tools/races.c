/* Uses of data whose transfer is not complete, on three PEs. --check must name every place that is printed. With the
 * argument "fixed", each program is correct. */
#include "place.h"

enum { ROUNDS = 8, WORDS = 16 };

static long (*messages)[WORDS], flags[ROUNDS], lock, sum;
static uint64_t signal_word;
static const long source[WORDS] = {7, [WORDS - 1] = 7};
static volatile long sink;
static shmem_ctx_t context;
/* What this round uses. */
static long *data, *flag;
static bool fixed;

#define RACE(name)                                                                                                     \
    static void name(void);                                                                                            \
    SCENARIO(name) {                                                                                                   \
        start();                                                                                                       \
        fixed = argument != NULL;                                                                                      \
        messages = shmem_calloc(ROUNDS, sizeof *messages);                                                             \
        CHECK_EQUAL(shmem_ctx_create(0, &context), 0);                                                                 \
        for (int round = 0; round < ROUNDS; round++) {                                                                 \
            data = messages[round], flag = &flags[round], signal_word = 0;                                             \
            shmem_barrier_all();                                                                                       \
            name();                                                                                                    \
            shmem_barrier_all();                                                                                       \
        }                                                                                                              \
        shmem_finalize();                                                                                              \
    }                                                                                                                  \
    static void name(void)

static void await_flag(void) {
    shmem_long_wait_until(flag, SHMEM_CMP_EQ, 1);
}

RACE(load_after_flag) {
    if (me == 0) {
        AT(shmem_long_put(data, source, WORDS, 1));
        if (fixed) shmem_fence();
        AT(shmem_long_atomic_set(flag, 1, 1));
    } else if (me == 1) {
        await_flag();
        AT(sink = data[0]);
    }
}

/* All PEs pause in their quiets, and must not all read too late. */
RACE(quiet_after_flag) {
    AT(shmem_long_p(data, 7, right));
    if (fixed) shmem_quiet();
    AT(shmem_long_p(flag, 1, right));
    shmem_quiet();
    await_flag();
    AT(sink = data[0]);
}

RACE(signal_of_another_put) {
    if (me == 0) {
        AT(shmem_long_put_nbi(data, source, 8, 1));
        if (fixed) shmem_fence();
        AT(shmem_long_put_signal(data + 8, source, 8, &signal_word, 1, SHMEM_SIGNAL_SET, 1));
    } else if (me == 1) {
        shmem_signal_wait_until(&signal_word, SHMEM_CMP_EQ, 1);
        sink = data[8];
        AT(sink = data[7]);
    }
}

RACE(fence_on_another_context) {
    if (me == 0) {
        AT(shmem_ctx_long_p(context, data, 7, 1));
        fixed ? shmem_ctx_fence(context) : shmem_fence();
        AT(shmem_ctx_long_atomic_inc(context, flag, 1));
    } else if (me == 1) {
        while (shmem_long_atomic_fetch(flag, me) == 0) sched_yield();
        AT(sink = data[0]);
    }
}

RACE(load_after_sync) {
    AT(shmem_long_atomic_add(data, 7, right));
    AT(fixed ? shmem_barrier_all() : shmem_sync_all());
    AT(sink = data[0]);
}

static void load_in_last_thread(int thread) {
    if (thread == 2) AT(sink = data[0]);
}

RACE(load_by_another_thread) {
    AT(shmem_ctx_long_p(context, data, 7, right));
    fixed ? shmem_ctx_quiet(context) : shmem_quiet();
    AT(shmem_barrier_all());
    in_threads(3, load_in_last_thread);
}

RACE(last_word_as_flag) {
    if (me == 0 && fixed) shmem_long_put_signal(data, source, 1, (uint64_t *)&data[WORDS - 1], 7, SHMEM_SIGNAL_SET, 1);
    if (me == 0 && !fixed) AT(shmem_long_put(data, source, WORDS, 1));
    if (me == 1) {
        shmem_long_wait_until(&data[WORDS - 1], SHMEM_CMP_EQ, 7);
        AT(sink = data[0]);
    }
}

RACE(load_of_a_result) {
    long copy[WORDS];
    AT(shmem_long_get_nbi(copy, data, WORDS, right));
    fixed ? shmem_quiet() : shmem_fence();
    AT(sink = copy[0]);
    shmem_quiet();
}

RACE(load_of_a_fetched_value) {
    long old;
    AT(shmem_ctx_long_atomic_fetch_inc_nbi(context, &old, data, right));
    fixed ? shmem_ctx_quiet(context) : shmem_quiet();
    AT(sink = old);
    shmem_ctx_quiet(context);
}

RACE(put_of_a_result) {
    long copy[4];
    AT(shmem_long_get_nbi(copy, data, 4, right));
    if (fixed) shmem_quiet();
    AT(shmem_long_put(data + 8, copy + 2, 2, left));
    shmem_quiet();
}

RACE(get_after_own_put) {
    AT(shmem_long_put(data, source, WORDS, right));
    fixed ? shmem_quiet() : shmem_fence();
    AT(sink = shmem_long_g(data + 3, right));
}

RACE(update_after_own_put) {
    AT(shmem_long_p(data, 0, right));
    if (fixed) shmem_fence();
    AT(shmem_long_atomic_inc(data, right));
}

RACE(get_by_a_third_pe) {
    if (me == 0) {
        AT(shmem_long_p(data, 7, 2));
        fixed ? shmem_quiet() : shmem_fence();
        AT(shmem_long_atomic_set(flag, 1, 1));
    } else if (me == 1) {
        await_flag();
        AT(sink = shmem_long_g(data, 2));
    }
}

RACE(overwrite_after_sync) {
    if (me == 0) AT(shmem_long_put(data, source, WORDS, 2));
    AT(fixed ? shmem_barrier_all() : shmem_sync_all());
    if (me == 1) AT(shmem_long_p(data + 5, 1, 2));
}

RACE(reduction_after_sync) {
    if (me == 0) AT(shmem_long_p(data, 7, 1));
    AT(fixed ? shmem_barrier_all() : shmem_sync_all());
    AT(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, data, 1));
}

RACE(context_under_a_lock) {
    if (me == 2) return;
    shmem_set_lock(&lock);
    const long before = AT(shmem_long_g(data, 2));
    AT(shmem_ctx_long_p(context, data, before + 1, 2));
    if (fixed) shmem_ctx_quiet(context);
    AT(shmem_clear_lock(&lock));
}

RACE(lock_of_atomics) {
    if (me == 2) return;
    while (shmem_long_atomic_compare_swap(flag, 0, 1, 2) != 0) sched_yield();
    const long before = AT(shmem_long_g(data, 2));
    AT(shmem_long_p(data, before + 1, 2));
    if (fixed) shmem_quiet();
    AT(shmem_long_atomic_set(flag, 0, 2));
}

/* Open puts that a correct program has. */
SCENARIO(no_races) {
    static long ping, pong, first, second, words[2];
    start();
    /* Flags that are used again with no fence, and then read. */
    for (long round = 1; round <= 40; round++) {
        shmem_long_p(&ping, round, right);
        shmem_long_wait_until(&ping, SHMEM_CMP_EQ, round);
        CHECK_EQUAL(ping, round);
        shmem_long_p(&pong, round, left);
        shmem_long_wait_until(&pong, SHMEM_CMP_GE, round);
    }
    CHECK_EQUAL(shmem_long_g(&ping, right), 40);
    /* The first flag comes too early for the data, but the reader also waits for a second one, unseen by the library. */
    shmem_long_put(words, source, 2, right);
    shmem_long_atomic_set(&first, 1, right);
    shmem_fence();
    shmem_long_atomic_set(&second, 1, right);
    shmem_long_wait_until(&first, SHMEM_CMP_EQ, 1);
    poll_until(&second, 1);
    CHECK_EQUAL(words[0], 7);
    shmem_finalize();
}

/* A program may never quiet. */
SCENARIO(endless_puts) {
    enum { COUNT = 1 << 17 };
    start();
    int *table = shmem_calloc(COUNT, sizeof *table);
    size_t early = 0;
    for (int i = 0; i < COUNT; i++) {
        if (i == COUNT / 8) early = memory_figure("RssAnon");
        shmem_int_p(&table[i], i, right);
    }
    CHECK(memory_figure("RssAnon") < early + 3 * MIB);
    shmem_finalize();
}
