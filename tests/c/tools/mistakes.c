/* Missing synchronisation, on three PEs of one host. With the argument "fixed", each program is correct.
 * Every one works by luck where a put is a plain store. */
#include "../cases.h"

#include <shmemx.h>

enum { ROUNDS = 40 };

static long data[ROUNDS], flags[ROUNDS], message[ROUNDS][2];

#define MISTAKE(name)                                                                                                  \
    static void name(int round, bool fixed);                                                                           \
    SCENARIO(name) {                                                                                                   \
        start();                                                                                                       \
        for (int round = 0; round < ROUNDS; round++) {                                                                 \
            name(round, argument != NULL);                                                                             \
            shmem_barrier_all();                                                                                       \
        }                                                                                                              \
        shmem_finalize();                                                                                              \
    }                                                                                                                  \
    static void name(int round, bool fixed)

MISTAKE(flag_without_fence) {
    if (me == 0) {
        shmem_long_p(&data[round], 7, 1);
        if (fixed) shmem_fence();
        shmem_long_atomic_set(&flags[round], 1, 1);
    } else if (me == 1) {
        shmem_long_wait_until(&flags[round], SHMEM_CMP_EQ, 1);
        CHECK_EQUAL(data[round], 7);
    }
}

/* A fence orders operations for one target only. */
MISTAKE(fence_for_quiet) {
    if (me == 0) {
        shmem_long_p(&data[round], 7, 2);
        fixed ? shmem_quiet() : shmem_fence();
        shmem_long_atomic_set(&flags[round], 1, 1);
    } else if (me == 1) {
        shmem_long_wait_until(&flags[round], SHMEM_CMP_EQ, 1);
        CHECK_EQUAL(shmem_long_g(&data[round], 2), 7);
    }
}

MISTAKE(sync_for_barrier) {
    shmem_long_p(&data[round], 7, right);
    fixed ? shmem_barrier_all() : shmem_sync_all();
    CHECK_EQUAL(data[round], 7);
}

MISTAKE(get_without_quiet) {
    data[round] = 7;
    shmem_barrier_all();
    shmem_long_get_nbi(&flags[round], &data[round], 1, right);
    if (fixed) shmem_quiet();
    CHECK_EQUAL(flags[round], 7);
}

MISTAKE(source_reused) {
    static long source;
    source = 7;
    shmem_long_put_nbi(&data[round], &source, 1, right);
    if (fixed) shmem_quiet();
    source = 8;
    shmem_barrier_all();
    CHECK_EQUAL(data[round], 7);
}

/* A barrier completes the default context only. */
MISTAKE(context_without_quiet) {
    shmem_ctx_t context;
    CHECK_EQUAL(shmem_ctx_create(0, &context), 0);
    shmem_ctx_long_p(context, &data[round], 7, right);
    if (fixed) shmem_ctx_quiet(context);
    shmem_barrier_all();
    CHECK_EQUAL(data[round], 7);
    shmem_ctx_destroy(context);
}

/* The bytes of one put arrive in any order. */
MISTAKE(flag_inside_the_put) {
    const long source[2] = {7, 1};
    if (me == 0 && fixed) {
        shmem_long_put_signal(message[round], source, 1, (uint64_t *)&message[round][1], 1, SHMEM_SIGNAL_SET, 1);
    } else if (me == 0) {
        shmem_long_put(message[round], source, 2, 1);
    } else if (me == 1) {
        shmem_long_wait_until(&message[round][1], SHMEM_CMP_EQ, 1);
        CHECK_EQUAL(message[round][0], 7);
    }
}

/* Sections and accumulates need completing like any put. */
MISTAKE(section_without_quiet) {
    const long source[2] = {7, 8};
    shmemx_long_put_nd(message[round], source + 1, 1, (size_t[]){2}, (ptrdiff_t[]){1}, (ptrdiff_t[]){-1}, right);
    fixed ? shmem_barrier_all() : shmem_sync_all();
    CHECK(message[round][0] == 8 && message[round][1] == 7);
}

MISTAKE(accumulate_without_quiet) {
    long source[2] = {1, 2};
    shmemx_long_acc(message[round], source, 10, 2, 0);
    source[1] = 0;
    fixed ? shmem_barrier_all() : shmem_sync_all();
    if (me == 0) CHECK_EQUAL(message[round][1], 20 * n_pes);
}

MISTAKE(gather_without_quiet) {
    long copy[2] = {0};
    message[round][1] = 7;
    shmem_barrier_all();
    shmemx_long_get_indexed_nb(copy, message[round], (size_t[]){1, 0}, 1, 2, right, NULL);
    if (fixed) shmem_quiet();
    const long seen = copy[0];
    shmem_quiet();
    CHECK_EQUAL(seen, 7);
}
