/* SHMEM_THREAD_MULTIPLE: any calls may overlap, and one that blocks stalls no other. */
#include "../cases.h"

enum { THREADS = 3, SLOTS = 500 };

static long slots[THREADS][SLOTS], counter;
static shmem_ctx_t common;

static void exchange(shmem_ctx_t ctx, int thread) {
    for (int round = 1; round <= rounds(10); round++) {
        long back[SLOTS];
        for (int i = 0; i < SLOTS; i++) {
            shmem_ctx_long_p(ctx, &slots[thread][i], mix(round, i + thread), right);
            shmem_ctx_long_atomic_inc(ctx, &counter, i % n_pes);
        }
        shmem_ctx_quiet(ctx);
        if (round % 2) shmem_ctx_long_get(ctx, back, slots[thread], SLOTS, right);
        else
            for (int i = 0; i < SLOTS; i++) shmem_ctx_long_get_nbi(ctx, &back[i], &slots[thread][i], 1, right);
        shmem_ctx_quiet(ctx);
        for (int i = 0; i < SLOTS; i++) CHECK_EQUAL(back[i], mix(round, i + thread));
    }
}

static void exchange_in_threads(void (*body)(int)) {
    counter = 0;
    shmem_barrier_all();
    in_threads(THREADS, body);
    shmem_barrier_all();
    CHECK_EQUAL(counter, n_pes * THREADS * rounds(10) * ((SLOTS - me + n_pes - 1) / n_pes));
}

static void exchange_on_common(int thread) { exchange(common, thread); }

static void exchange_on_own(int thread) {
    static const long options[THREADS] = {SHMEM_CTX_PRIVATE, SHMEM_CTX_SERIALIZED,
                                          SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE};
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_ctx_create(options[thread], &ctx), 0);
    exchange(ctx, thread);
    shmem_ctx_destroy(ctx);
}

CASE(threads_share_the_default_context) {
    common = SHMEM_CTX_DEFAULT;
    exchange_in_threads(exchange_on_common);
}

CASE(threads_share_a_created_context) {
    CHECK_EQUAL(shmem_ctx_create(0, &common), 0);
    exchange_in_threads(exchange_on_common);
    shmem_ctx_destroy(common);
}

CASE(threads_have_contexts_of_their_own) { exchange_in_threads(exchange_on_own); }

static long stamp, fetched[THREADS];

static void leave_work_pending(int thread) {
    for (int i = 0; i < SLOTS; i++) shmem_ctx_long_p(common, &slots[thread][i], stamp, right);
    shmem_ctx_long_get_nbi(common, &fetched[thread], &counter, 1, right);
}

/* Quiet and fence act on a context, whichever threads used it, and even if those have gone. */
CASE(one_thread_completes_the_work_of_others) {
    static long flag;
    counter = me;
    for (stamp = 1; stamp <= 12; stamp++) {
        int threads = stamp % 3 == 2 ? 1 : THREADS;
        common = SHMEM_CTX_DEFAULT;
        if (stamp % 3) CHECK_EQUAL(shmem_ctx_create(threads == 1 ? SHMEM_CTX_SERIALIZED : 0, &common), 0);
        memset(fetched, FILLER, sizeof fetched);
        shmem_barrier_all();
        in_threads(threads, leave_work_pending);
        if (stamp % 2) {
            shmem_ctx_quiet(common);
            shmem_sync_all();
        } else {
            shmem_ctx_fence(common);
            shmem_ctx_long_p(common, &flag, stamp, right);
            poll_until(&flag, stamp);
        }
        doing("round %ld", stamp);
        for (int i = 0; i < threads * SLOTS; i++) CHECK_EQUAL(slots[i / SLOTS][i % SLOTS], stamp);
        shmem_ctx_quiet(common);
        for (int thread = 0; thread < threads; thread++) CHECK_EQUAL(fetched[thread], right);
        if (stamp % 3) shmem_ctx_destroy(common);
    }
}

static shmem_team_t teams[THREADS];

static void reduce_on_own_team(int thread) {
    static long values[THREADS], sums[THREADS];
    for (int round = 0; round < rounds(30); round++) {
        shmem_team_t team = teams[thread];
        if (round % 10 == 0) CHECK_EQUAL(shmem_team_split_strided(team, n_pes - 1, -1, n_pes, NULL, 0, &team), 0);
        values[thread] = round * thread + me;
        shmem_long_sum_reduce(team, &sums[thread], &values[thread], 1);
        CHECK_EQUAL(sums[thread], n_pes * round * thread + n_pes * (n_pes - 1) / 2);
        if (team != teams[thread]) shmem_team_destroy(team);
    }
}

CASE(collectives_and_splits_overlap_on_equal_teams) {
    for (int thread = 0; thread < THREADS; thread++) teams[thread] = team_of(0, 1, n_pes);
    in_threads(THREADS, reduce_on_own_team);
}

static void broadcast_on_own_work_array(int thread) {
    static long work[THREADS][SHMEM_SYNC_SIZE] = {
        [0 ... THREADS - 1] = {[0 ... SHMEM_SYNC_SIZE - 1] = SHMEM_SYNC_VALUE}};
    static long words[THREADS];
    usleep(mix(me, thread) % 3000);
    for (int round = 0; round < rounds(20); round++) {
        words[thread] = me == round % n_pes ? round * THREADS + thread : -1;
        shmem_broadcast64(&words[thread], &words[thread], 1, round % n_pes, 0, 0, n_pes, work[thread]);
        CHECK_EQUAL(words[thread], round * THREADS + thread);
    }
}

CASE(collectives_overlap_on_one_active_set) { in_threads(THREADS, broadcast_on_own_work_array); }

/* Thread 0 waits for a word, and thread 1 in a barrier, until every PE's thread 2 has done its work. */
static void block_or_work(int thread) {
    static long finished, lock;
    if (thread == 0) shmem_long_wait_until(&finished, SHMEM_CMP_EQ, n_pes);
    if (thread == 1) {
        if (me == 0) shmem_long_wait_until(&finished, SHMEM_CMP_EQ, n_pes);
        shmem_barrier_all();
        CHECK_EQUAL(shmem_long_atomic_fetch(&finished, 0), n_pes);
    }
    if (thread == 2) {
        usleep(10000);
        shmem_set_lock(&lock);
        for (int pe = 0; pe < n_pes; pe++) shmem_long_atomic_fetch_inc(&finished, pe);
        shmem_clear_lock(&lock);
    }
}

CASE(a_blocked_thread_stalls_no_other) { in_threads(THREADS, block_or_work); }

enum { STREAMED = 128 << 10 };
static char *landing, *outgoing;
static long streams_begun, streams_ended;

/* Threads 1 and 2 keep large transfers under way on the default context until thread 0 has ordered and completed it. */
static void stream_or_complete(int thread) {
    if (thread == 0) {
        poll_until(&streams_begun, THREADS - 1);
        shmem_fence();
        shmem_quiet();
        __atomic_store_n(&streams_ended, 1, __ATOMIC_RELAXED);
        return;
    }
    for (long count = 1; !__atomic_load_n(&streams_ended, __ATOMIC_RELAXED); count++) {
        if (thread == 1) shmem_putmem_nbi(landing, outgoing, STREAMED, n_pes - 1);
        else shmem_getmem_nbi(landing, outgoing, STREAMED, n_pes - 1);
        if (count == 300) __atomic_fetch_add(&streams_begun, 1, __ATOMIC_RELAXED);
    }
}

CASE(a_streaming_thread_starves_no_fence_or_quiet) {
    landing = symmetric(STREAMED), outgoing = symmetric(STREAMED);
    fill(outgoing, STREAMED, 1);
    shmem_barrier_all();
    if (me == 0) in_threads(THREADS, stream_or_complete);
    shmem_barrier_all();
    if (me == 0 || me == n_pes - 1) CHECK_FILLED(landing, STREAMED, 1);
}
