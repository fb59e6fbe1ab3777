/* Batches that one PE carries out for its whole host. */
#include "../cases.h"

#include <signal.h>

/* Every PE adds to random words of random PEs. The argument is how often. */
SCENARIO(random_updates) {
    enum { WORDS = 256 };
    static long table[WORDS];
    start();
    long count = atol(argument), expected[WORDS] = {0};
    /* Update i of every PE goes the same distance round the ring, so each PE can tell what it gets. */
    for (long i = 0; i < count; i++) {
        shmem_long_atomic_add(&table[mix(i, 1) % WORDS], me + i, (me + mix(i, 2) % n_pes) % n_pes);
    }
    shmem_barrier_all();
    for (long i = 0; i < count; i++) expected[mix(i, 1) % WORDS] += (me + n_pes - mix(i, 2) % n_pes) % n_pes + i;
    CHECK_SAME(table, expected, sizeof table);
    shmem_finalize();
}

enum { SENDERS = 2, BLOCK = 70 << 10 };
static long *counts;
static char *blocks;

/* Counts up on each target by swaps that only succeed in order, in phases with many targets and with few. */
static void count_in_phases(int thread) {
    long *sent = calloc(n_pes, sizeof *sent), *word = &counts[me * SENDERS + thread], ignored;
    char *block = &blocks[thread * BLOCK], *source = malloc(BLOCK), last;
    for (int phase = 0; phase < 6; phase++) {
        for (int i = 0; i < 600; i++) {
            int pe = phase % 2 ? 1 + i % 3 : (int)(mix(phase, i) % n_pes);
            shmem_long_atomic_compare_swap_nbi(&ignored, word, sent[pe], sent[pe] + 1, pe);
            sent[pe]++;
            if (phase % 2 || i % 50 == 0) CHECK_EQUAL(shmem_long_atomic_fetch(word, pe), sent[pe]);
            if (i % 40 != 0 || me != n_pes - 1) continue;
            /* RMA goes to the PE itself, and a fence must order it with messages that go through a neighbour. */
            memset(source, 1, BLOCK);
            shmem_char_p(&block[0], 2, pe);
            shmem_fence();
            shmem_putmem_nbi(block, source, BLOCK, pe);
            shmem_fence();
            shmem_char_p(&block[BLOCK - 1], 3, pe);
            shmem_quiet();
            shmem_getmem(&last, &block[BLOCK - 1], 1, pe);
            CHECK(shmem_char_g(&block[0], pe) == 1 && last == 3);
        }
    }
    shmem_quiet();
    for (int pe = 0; pe < n_pes; pe++) CHECK_EQUAL(shmem_long_g(word, pe), sent[pe]);
    free(sent);
    free(source);
}

/* The last PE sends, first with one thread and then with several on the same context. */
CASE(order_outlasts_changes_of_way) {
    counts = symmetric(n_pes * SENDERS * sizeof *counts);
    blocks = symmetric(SENDERS * BLOCK);
    for (int threads = 1; threads <= SENDERS; threads++) {
        memset(counts, 0, n_pes * SENDERS * sizeof *counts);
        shmem_barrier_all();
        if (me == n_pes - 1) in_threads(threads, count_in_phases);
        shmem_barrier_all();
    }
}

/* PE 0 reaches the second host through PE 1. If that passed anything on, nobody would resume PE 2. */
SCENARIO(a_gateway_needs_no_help_from_the_target) {
    static int process;
    static long word, row[8];
    process = getpid();
    start();
    long *on_heap = symmetric(sizeof *on_heap), values[4] = {1, 2, 3, 4};
    if (me == 0) {
        int target = shmem_int_g(&process, 2);
        CHECK(target > 1 && kill(target, SIGSTOP) == 0);
        usleep(100000);
        shmem_long_atomic_add(&word, 5, 2);
        shmem_long_iput(row, values, 2, 1, 4, 2);
        shmem_long_p(on_heap, 7, 2);
        shmem_quiet();
        CHECK_EQUAL(shmem_long_atomic_fetch(&word, 2) + shmem_long_g(&row[6], 2) + shmem_long_g(on_heap, 2), 16);
        CHECK_EQUAL(kill(target, SIGCONT), 0);
    }
    shmem_barrier_all();
    CHECK_EQUAL(word + row[6] + *on_heap, me == 2 ? 16 : 0);
    shmem_finalize();
}

/* PE 1 is that gateway again, and leaves at once, while the others go on using it. */
SCENARIO(a_gateway_serves_while_it_leaves) {
    static long turn;
    start();
    for (long round = 1; me != 1 && round <= 3; round++) {
        if (me == 0) {
            usleep(150000);
            shmem_long_atomic_set(&turn, round, 2);
        }
        shmem_long_wait_until(&turn, SHMEM_CMP_EQ, round);
        if (me == 2) shmem_long_atomic_set(&turn, round, 0);
    }
    if (strcmp(argument, "finalize") == 0) shmem_finalize();
}
