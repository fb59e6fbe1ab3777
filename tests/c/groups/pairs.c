/* Pairwise synchronisation, and locks on a chosen PE. */
#include "groups.h"

CASE(random_pairs_see_each_others_puts) {
    /* A partner is at most one meeting ahead, so two slots for each are enough. */
    long(*notes)[2] = symmetric(n_pes * sizeof *notes), meetings[MAX_PES] = {0};
    for (int round = 0; round < rounds(30); round++) {
        struct group group = draw_group();
        for (int step = 0; step < 20; step++) {
            int partners[MAX_PES], count = 0;
            for (int a = 0; a < group.size; a++)
                for (int b = a; b < group.size; b++)
                    if (draw(3) == 0 && (a == group.rank || b == group.rank)) partners[count++] = a + b - group.rank;
            if (group.rank < 0) continue;
            for (int i = 0; i < count; i++) {
                int pe = group.pes[partners[i]];
                meetings[pe]++;
                shmem_long_p(&notes[me][meetings[pe] % 2], meetings[pe], pe);
            }
            CHECK_EQUAL(shmemx_sync_pes(group.team, count, partners), 0);
            for (int i = 0; i < count; i++) {
                int pe = group.pes[partners[i]];
                CHECK_EQUAL(notes[pe][meetings[pe] % 2], meetings[pe]);
            }
        }
        shmem_team_destroy(group.team);
    }
}

/* PE 0 comes only after the last PE has met both others, which waits for the first meeting of a pair would prevent. */
SCENARIO(first_meetings_do_not_wait_for_each_other) {
    start();
    if (me == 2) shmemx_sync_pes(SHMEM_TEAM_WORLD, 2, (int[]){0, 1});
    if (me == 1) shmemx_sync_pes(SHMEM_TEAM_WORLD, 1, (int[]){2});
    if (me <= 1) shmemx_sync_pes(SHMEM_TEAM_WORLD, 1, (int[]){1 - me});
    if (me == 0) shmemx_sync_pes(SHMEM_TEAM_WORLD, 1, (int[]){2});
    shmem_finalize();
}

static struct account {
    long lock, balance;
} *accounts[MAX_PES];

static void add_under_locks(int thread) {
    for (int round = 0; round < rounds(60); round++) {
        int first = mix(me * 2 + thread, round) % n_pes, last = first + (first + 1 < n_pes);
        for (int pe = first; pe <= last; pe++) {
            if (round % 4 != 0 || shmemx_test_lock_at(&accounts[pe]->lock, pe) != 0)
                shmemx_set_lock_at(&accounts[pe]->lock, pe);
        }
        for (int pe = first; pe <= last; pe++) {
            shmem_long_p(&accounts[pe]->balance, shmem_long_g(&accounts[pe]->balance, pe) + 1, pe);
            shmemx_clear_lock_at(&accounts[pe]->lock, pe);
        }
    }
}

CASE(locks_exclude_pes_and_threads) {
    CHECK_EQUAL(shmemx_group_malloc(SHMEM_TEAM_WORLD, sizeof(struct account) * (1 + me), (void **)accounts), 0);
    *accounts[me] = (struct account){0};
    shmem_barrier_all();
    in_threads(2, add_under_locks);
    shmem_barrier_all();
    long expected = 0;
    for (int thread = 0; thread < 2 * n_pes; thread++)
        for (int round = 0; round < rounds(60); round++) {
            int first = mix(thread, round) % n_pes;
            expected += first == me || first + 1 == me;
        }
    CHECK_EQUAL(accounts[me]->balance, expected);
    CHECK_EQUAL(accounts[me]->lock, 0);
    shmemx_group_free(SHMEM_TEAM_WORLD, accounts[me]);
}

CASE(one_address_is_a_lock_on_each_pe) {
    static long locks[300];
    for (size_t i = 0; i < LENGTH(locks); i++) shmemx_set_lock_at(&locks[i], right);
    shmem_barrier_all();
    CHECK(shmemx_test_lock_at(&locks[0], me) != 0 && shmemx_test_lock_at(&locks[299], right) != 0);
    shmem_barrier_all();
    for (size_t i = 0; i < LENGTH(locks); i++) shmemx_clear_lock_at(&locks[i], right);
    shmem_barrier_all();
    CHECK_EQUAL(run_length(locks, sizeof locks, 0), sizeof locks);
}
