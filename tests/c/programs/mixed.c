/* A job of two programs: this one as it stands, and built with -DSECOND. PEs 1 and 2 of every four run the second. */
#include "../cases.h"

#include <shmemx.h>

#define WORDS (80 * KIB)

/* The same variables lie at other offsets, and the second program's are large enough for huge pages. */
#ifdef SECOND
long bystander = 1, mailbox = 1;
static struct {
    char padding[3 * MIB + 24];
    long sync[SHMEM_SYNC_SIZE], lock, dest[8 * WORDS], source[8 * WORDS];
} globals;
#else
long mailbox = 1, bystander = 1;
static struct {
    long source[8 * WORDS], dest[8 * WORDS], lock, sync[SHMEM_SYNC_SIZE];
} globals;
#endif
static const long constant = 5;

static bool runs_second(int pe) { return pe % 4 == 1 || pe % 4 == 2; }

CASE(the_queries_know_the_programs) {
    long *heap = symmetric(sizeof *heap);
    for (int pe = 0; pe < n_pes; pe++) {
        doing("PE %d", pe);
        bool same = runs_second(pe) == runs_second(me);
        bool near = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0;
        CHECK_EQUAL(shmem_pe_accessible(pe), same);
        CHECK(shmem_addr_accessible(&mailbox, pe) == same && shmem_addr_accessible(&constant, pe) == same);
        CHECK(!!shmem_ptr(&mailbox, pe) == (same && near) && !!shmem_ptr(&constant, pe) == (same && near));
        CHECK(shmem_addr_accessible(heap, pe) && !!shmem_ptr(heap, pe) == near);
    }
}

CASE(all_reach_the_heap_and_their_own_programs_globals) {
    long *heap = symmetric(2 * sizeof *heap), peers = 0;
    for (int pe = 0; pe < n_pes; pe++) {
        shmem_set_lock(&heap[1]);
        shmem_long_p(heap, shmem_long_g(heap, pe) + 1, pe);
        shmem_clear_lock(&heap[1]);
        if (runs_second(pe) != runs_second(me)) continue;
        shmem_long_atomic_inc(&mailbox, pe);
        peers++;
    }
    shmem_barrier_all();
    CHECK(*heap == n_pes && mailbox == 1 + peers && bystander == 1);
}

static long value(int pe, size_t i) { return pe * 1000003L + i; }

CASE(collectives_use_each_programs_own_globals) {
    long *source = globals.source, *dest = globals.dest;
    size_t counts[] = {1, 700, WORDS};
    for (size_t i = 0; i < n_pes * WORDS; i++) source[i] = value(me, i);
    for (size_t *count = counts; count < counts + LENGTH(counts); count++) {
        size_t n = *count;
        doing("%zu words", n);
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, n);
        for (size_t i = 0; i < n; i++) CHECK_EQUAL(dest[i], value(n_pes * (n_pes - 1) / 2, n_pes * i));
        shmem_long_sum_inscan(SHMEM_TEAM_WORLD, dest, source, n);
        for (size_t i = 0; i < n; i++) CHECK_EQUAL(dest[i], value(me * (me + 1) / 2, (me + 1) * i));
        shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, source, n, 1);
        for (size_t i = 0; i < n; i++) CHECK_EQUAL(dest[i], value(1, i));
        shmem_long_fcollect(SHMEM_TEAM_WORLD, dest, source, n);
        for (size_t i = 0; i < n_pes * n; i++) CHECK_EQUAL(dest[i], value(i / n, i % n));
        shmem_long_alltoall(SHMEM_TEAM_WORLD, dest, source, n);
        for (size_t i = 0; i < n_pes * n; i++) CHECK_EQUAL(dest[i], value(i / n, me * n + i % n));
    }
}

SCENARIO(an_active_set_has_a_global_psync) {
    start();
    globals.source[0] = me;
    shmem_barrier(0, 0, n_pes, globals.sync);
    shmem_fcollect64(globals.dest, globals.source, 1, 0, 0, n_pes, globals.sync);
    for (int pe = 0; pe < n_pes; pe++) CHECK_EQUAL(globals.dest[pe], pe);
    shmem_finalize();
}

#define ACCESS(name, call)                                                                                             \
    if (strcmp(argument, name) == 0) call

/* PE 0 reaches for a global of PE 1, in the way that the argument names. */
SCENARIO(a_global_of_the_other_program) {
    long local[2] = {77, 77};
    start();
    uint64_t *flag = symmetric(sizeof *flag);
    if (me == 0) {
        ACCESS("put", shmem_long_p(&mailbox, 77, 1));
        ACCESS("get", shmem_long_get_nbi(local, &mailbox, 1, 1));
        ACCESS("constant", shmem_long_g(&constant, 1));
        ACCESS("atomic", shmem_long_atomic_add(&mailbox, 77, 1));
        ACCESS("strided", shmem_long_iput(globals.dest, local, 3, 1, 2, 1));
        ACCESS("signal", shmem_long_put_signal(&mailbox, local, 1, flag, 1, SHMEM_SIGNAL_SET, 1));
        ACCESS("section", shmemx_long_put_indexed(globals.dest, local, (size_t[]){0, 5}, 1, 2, 1));
        ACCESS("lock", shmem_set_lock(&globals.lock));
    }
    shmem_finalize();
}

SCENARIO(one_program) {
    start();
    for (int pe = 0; pe < n_pes; pe++) CHECK(shmem_pe_accessible(pe) && shmem_long_g(&mailbox, pe) == 1);
    shmem_finalize();
}
