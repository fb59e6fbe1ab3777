/* What fence, quiet and signals promise, across operations that take different routes. */
#include "../cases.h"

/* Writes `count` words in one of several ways, which may travel in a batch, on their own or as an atomic. */
static void write_words(shmem_ctx_t ctx, uint64_t *dest, const uint64_t *source, size_t count, int way) {
    static uint64_t ignored;
    if (count == 1 && way < 2) shmem_ctx_uint64_p(ctx, dest, *source, right);
    else if (count == 1) shmem_ctx_uint64_atomic_set(ctx, dest, *source, right);
    else if (way == 0) shmem_ctx_uint64_put(ctx, dest, source, count, right);
    else if (way == 1) shmem_ctx_uint64_put_nbi(ctx, dest, source, count, right);
    else if (way == 2) shmem_ctx_uint64_iput(ctx, dest, source, 1, 1, count, right);
    else shmem_ctx_uint64_put_signal_nbi(ctx, dest, source, count, &ignored, 1, SHMEM_SIGNAL_SET, right);
}

static void raise_flag(shmem_ctx_t ctx, uint64_t *flag, uint64_t value, int way) {
    if (way == 0) shmem_ctx_uint64_p(ctx, flag, value, right);
    if (way == 1) shmem_ctx_uint64_atomic_inc(ctx, flag, right);
    if (way == 2) shmem_ctx_signal_set(ctx, flag, value, right);
}

/* Overlapping writes with fences between them, then a flag: its reader must find the last write on top. */
static void overwrite_in_order(shmem_ctx_t ctx) {
    enum { WRITES = 6 };
    size_t most = largest() / 32;
    uint64_t *dest = symmetric(most * 8), *flag = symmetric(8), *checked = symmetric(8);
    uint64_t *expected = calloc(most, 8), *mine = malloc((most + 1024) * 8), *theirs = malloc((most + 1024) * 8);
    fill(mine, (most + 1024) * 8, me);
    fill(theirs, (most + 1024) * 8, left);
    for (uint64_t round = 1; round <= (uint64_t)rounds(100); round++) {
        size_t span = 0;
        for (int write = 0; write < WRITES; write++) {
            size_t count = draw(3) ? 1 + draw_length(most - 5) : 1, at = draw(4), from = draw(1024);
            write_words(ctx, dest + at, mine + from, count, draw(4));
            shmem_ctx_fence(ctx);
            memcpy(expected + at, theirs + from, count * 8);
            if (at + count > span) span = at + count;
        }
        raise_flag(ctx, flag, round, draw(3));
        shmem_uint64_wait_until(flag, SHMEM_CMP_EQ, round);
        doing("round %d", (int)round);
        CHECK_SAME(dest, expected, span * 8);
        shmem_uint64_atomic_set(checked, round, left);
        shmem_uint64_wait_until(checked, SHMEM_CMP_GE, round);
    }
    shmem_ctx_quiet(ctx);
    free(expected);
    free(mine);
    free(theirs);
}

CASE(fence_orders_mixed_writes) { overwrite_in_order(SHMEM_CTX_DEFAULT); }

CASE(fence_orders_mixed_writes_on_a_private_context) {
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx), 0);
    overwrite_in_order(ctx);
    shmem_ctx_destroy(ctx);
}

CASE(a_signal_follows_its_payload) {
    enum { SLOTS = 8 };
    size_t most = largest() / SLOTS;
    char *dest = symmetric(SLOTS * most), *source = malloc(SLOTS * most);
    uint64_t *flags = symmetric(SLOTS * sizeof *flags);
    for (int round = 1; round <= rounds(25); round++) {
        size_t lengths[SLOTS];
        for (int i = 0; i < SLOTS; i++) {
            fill(source + i * most, lengths[i] = draw_length(most), mix(round * SLOTS + i, me));
            bool adds = draw(2);
            (draw(2) ? shmem_putmem_signal
                     : shmem_putmem_signal_nbi)(dest + i * most, source + i * most, lengths[i], &flags[i],
                                                adds ? 1 : round, adds ? SHMEM_SIGNAL_ADD : SHMEM_SIGNAL_SET, right);
        }
        /* The last first: a signal says nothing of the others. */
        for (int i = SLOTS; i--;) {
            CHECK_EQUAL(shmem_signal_wait_until(&flags[i], SHMEM_CMP_GE, round), round);
            CHECK_FILLED(dest + i * most, lengths[i], mix(round * SLOTS + i, left));
        }
        shmem_barrier_all();
    }
    free(source);
}

/* A PE writes to its right, completes that, and tells its left, which reads the data from where it went. */
CASE(completion_is_seen_by_a_third_pe) {
    size_t most = largest() / 4;
    char *dest = symmetric(most), *local = malloc(most);
    long *told = symmetric(sizeof *told);
    for (int round = 1; round <= rounds(60); round++) {
        size_t length = draw_length(most);
        int way = round % 4;
        doing("%zu bytes, way %d", length, way);
        shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
        if (way >= 2) CHECK_EQUAL(shmem_ctx_create(0, &ctx), 0);
        fill(local, length, mix(round, me));
        shmem_ctx_putmem_nbi(ctx, dest, local, length, right);
        if (way == 0) shmem_quiet();
        if (way == 1) shmem_pe_quiet((int[]){me, right}, 2);
        if (way == 2) shmem_ctx_pe_quiet(ctx, &right, 1);
        if (way == 3) shmem_ctx_destroy(ctx);
        shmem_long_atomic_set(told, round, left);
        shmem_long_wait_until(told, SHMEM_CMP_EQ, round);
        shmem_getmem(local, dest, length, (right + 1) % n_pes);
        CHECK_FILLED(local, length, mix(round, right));
        if (way == 2) shmem_ctx_destroy(ctx);
        shmem_sync_all();
    }
    free(local);
}

CASE(pe_quiet_completes_fetches_and_counts_within_the_team) {
    long *word = symmetric(sizeof *word), got = -1, fetched = -1;
    int pe = n_pes - 1 - right;
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_team_create_ctx(reversed_team(), 0, &ctx), 0);
    *word = me;
    shmem_barrier_all();
    shmem_ctx_long_get_nbi(ctx, &got, word, 1, pe);
    shmem_ctx_long_atomic_fetch_nbi(ctx, &fetched, word, pe);
    shmem_ctx_pe_quiet(ctx, &pe, 1);
    CHECK(got == right && fetched == right);
}

static long lone_words[2], *lone_block;

/* Writes one word in several ways, mostly with nothing else open, and reads it back. */
static void write_alone(int thread) {
    long *word = thread == 0 ? lone_block : &lone_words[thread - 1];
    for (long value = 1; value <= rounds(2000); value++) {
        uint64_t choice = mix(value, thread);
        if (choice % 8 == 0) shmem_long_atomic_set(word, value, right);
        else shmem_long_p(word, value, right);
        int next = choice / 8 % 4;
        if (next == 0) shmem_fence();
        else if (next == 1) shmem_pe_quiet(&right, 1);
        else shmem_quiet();
        if (next != 0) CHECK_EQUAL(shmem_long_g(word, right), value);
    }
    shmem_quiet();
}

CASE(lone_operations_keep_their_order) {
    lone_block = symmetric(sizeof *lone_block);
    write_alone(0);
    in_threads(3, write_alone);
}

/* Where a large block is registered whole, no key of a freed block may be used again. */
CASE(large_blocks_come_and_go) {
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_ctx_create(0, &ctx), 0);
    for (long round = 1; round <= 3; round++) {
        size_t count = (16 + round) * MIB / sizeof(long);
        long *block = shmem_malloc(count * sizeof *block), *last = &block[count - 1];
        for (int step = 0; step < 2; step++) {
            for (long value = 1; value <= 3; value++) {
                shmem_long_p(last, round * value, right);
                shmem_quiet();
                CHECK_EQUAL(shmem_long_g(last, right), round * value);
            }
            if (step == 1) break;
            count = round == 2 ? count / 2 : count + MIB / sizeof(long);
            block = shmem_realloc(block, count * sizeof *block), last = &block[count - 1];
        }
        /* This put is seen to arrive, and is completed only after the free. */
        shmem_ctx_long_p(ctx, last, -round, right);
        shmem_long_wait_until(last, SHMEM_CMP_EQ, -round);
        shmem_free(block);
        shmem_ctx_quiet(ctx);
    }
    shmem_ctx_destroy(ctx);
}

CASE(words_arrive_whole) {
    long *word = symmetric(sizeof *word), last = 0x0101010101010101;
    for (int i = 0; i < rounds(50000); i++) {
        long value = -(i % 2), seen = __atomic_load_n(word, __ATOMIC_RELAXED);
        if (i % 4 < 2) shmem_long_p(word, value, right);
        else shmem_putmem(word, &value, sizeof value, right);
        CHECK(seen == 0 || seen == -1 || seen == last);
    }
    shmem_fence();
    shmem_long_p(word, last, right);
    shmem_long_wait_until(word, SHMEM_CMP_EQ, last);
}
