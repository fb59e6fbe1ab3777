/* Non-blocking collectives. */
#include "groups.h"

#define WORLD SHMEM_TEAM_WORLD

static void test_until_complete(shmemx_request_t *request) {
    while (!shmemx_request_test(request)) continue;
}

/* Their sum depends on the order of the additions. */
static double term(int pe, size_t i) { return (double)(int64_t)mix(pe, i) / (1 + mix(i, pe) % 1000); }

/* Nobody calls the library between the start and the arrival of the results, which show that all members have advanced. */
CASE(advance_while_every_member_spins) {
    static long flag;
    size_t counts[] = {1, 500, largest() / sizeof(long)};
    for (size_t round = 0; round < 4 * LENGTH(counts); round++) {
        size_t count = counts[round / 4];
        long *sums = calloc(count, sizeof *sums), *terms = calloc(count, sizeof *terms), news = 0, stamp = round + 1;
        shmemx_request_t requests[3];
        doing("%zu elements, round %zu", count, round);
        for (size_t i = 0; i < count; i++) terms[i] = i + 1;
        /* After starts that are awaited at once, the next wakes nobody. */
        for (int i = 0; i < (round % 2 ? 20 : 0); i++) shmemx_sync_nb(WORLD, requests), shmemx_request_wait(requests);
        shmem_long_p(&flag, stamp, right);
        CHECK_EQUAL(shmemx_barrier_nb(WORLD, &requests[0]), 0);
        CHECK_EQUAL(shmemx_long_sum_reduce_nb(WORLD, sums, terms, count, &requests[1]), 0);
        CHECK_EQUAL(shmemx_long_broadcast_nb(WORLD, &news, &stamp, 1, round % n_pes, &requests[2]), 0);
        poll_until(&news, stamp);
        CHECK_EQUAL(flag, stamp);
        for (size_t i = 0; i < count; i++) CHECK_EQUAL(sums[i], (i + 1) * n_pes);
        for (int i = 2; i >= 0; i--) shmemx_request_wait(&requests[i]), CHECK(requests[i] == SHMEMX_REQUEST_NULL);
        shmem_barrier_all();
        free(sums), free(terms);
    }
}

/* Each member starts only after its left neighbour's start has returned. */
CASE(a_start_waits_for_nobody_and_a_barrier_for_everybody) {
    long *turn = symmetric(sizeof *turn), *data = symmetric(largest()), *mine = malloc(largest());
    shmemx_request_t request;
    fill(mine, largest(), me);
    if (me > 0) shmem_long_wait_until(turn, SHMEM_CMP_EQ, 1);
    shmem_putmem_nbi(data, mine, largest(), left);
    shmemx_barrier_nb(WORLD, &request);
    for (int i = 0; me < n_pes - 1 && i < 100; i++) CHECK(!shmemx_request_test(&request));
    shmem_long_p(turn, 1, right);
    test_until_complete(&request);
    CHECK_FILLED(data, largest(), right);
    free(mine);
}

/* Neighbours start the teams' calls in opposite orders, and the odd ones wait for each before they start the next. */
CASE(teams_advance_apart) {
    enum { TEAMS = 4 };
    shmem_team_t teams[TEAMS];
    for (int i = 0; i < TEAMS; i++) teams[i] = team_of(0, 1, n_pes);
    for (int round = 0; round < rounds(40); round++) {
        shmemx_request_t requests[TEAMS];
        int sums[TEAMS];
        for (int step = 0; step < TEAMS; step++) {
            int i = me % 2 ? TEAMS - 1 - step : step;
            sums[i] = round + i;
            shmemx_sum_reduce_nb(teams[i], &sums[i], &sums[i], 1, &requests[i]);
            if (me % 2) shmemx_request_wait(&requests[i]);
        }
        for (int i = 0; i < TEAMS; i++) {
            shmemx_request_wait(&requests[i]);
            CHECK_EQUAL(sums[i], (round + i) * n_pes);
        }
    }
}

CASE(several_mix_with_blocking_calls_and_give_their_bits) {
    enum { BARRIER, BROADCAST, SUM, BLOCKING, KINDS, MOST = 6 };
    char *heap = symmetric(2 * MOST * largest()), *private = malloc(2 * MOST * largest());
    double *expected = malloc(largest());
    for (int round = 0; round < rounds(80); round++) {
        struct group group = draw_group();
        struct {
            int kind, root;
            size_t count;
            double *dest, *source;
            shmemx_request_t request;
        } calls[MOST] = {{0}};
        int count = 1 + draw(MOST);
        for (int i = 0; i < count; i++) {
            char *room = (draw(2) ? heap : private) + 2 * i * largest();
            calls[i].kind = draw(KINDS), calls[i].root = draw(group.size), calls[i].count = draw_length(largest()) / 8;
            calls[i].dest = (double *)room, calls[i].source = (double *)(room + largest() / 8 * 8);
        }
        if (group.rank < 0) continue;
        for (int i = 0; i < count; i++) {
            shmemx_request_t *request = &calls[i].request;
            double *dest = calls[i].dest, *source = calls[i].source;
            size_t n = calls[i].count;
            for (size_t j = 0; j < n; j++) source[j] = term(group.rank, round + j);
            if (calls[i].kind == BARRIER) shmemx_barrier_nb(group.team, request);
            if (calls[i].kind == BROADCAST) shmemx_broadcast_nb(group.team, dest, source, n, calls[i].root, request);
            if (calls[i].kind == SUM) shmemx_sum_reduce_nb(group.team, dest, source, n, request);
            if (calls[i].kind == BLOCKING) shmem_team_sync(group.team);
            for (int j = 0; calls[i].kind == BLOCKING && j < i; j++) CHECK(shmemx_request_test(&calls[j].request));
            if (mix(me, round + i) % 4 == 0) usleep(mix(round, me) % 700);
        }
        for (int step = 0; step < count; step++) {
            shmemx_request_t *request = &calls[(step + me) % count].request;
            mix(round, me) % 3 ? shmemx_request_wait(request) : test_until_complete(request);
        }
        for (int i = 0; i < count; i++) {
            size_t n = calls[i].count;
            doing("round %d, call %d of kind %d, %zu elements", round, i, calls[i].kind, n);
            if (calls[i].kind == SUM) shmemx_sum_reduce_to(group.team, expected, calls[i].source, n, SHMEMX_ALL_PES);
            for (size_t j = 0; calls[i].kind == BROADCAST && j < n; j++) expected[j] = term(calls[i].root, round + j);
            if (calls[i].kind == SUM || calls[i].kind == BROADCAST) CHECK_SAME(calls[i].dest, expected, 8 * n);
        }
        shmem_team_destroy(group.team);
    }
    free(private), free(expected);
}

static shmem_team_t threads_teams[3];

static void reduce_on_own_team(int thread) {
    for (int round = 0; round < rounds(200); round++) {
        shmemx_request_t request;
        unsigned bits = 1u << me, all;
        shmemx_or_reduce_nb(threads_teams[thread], &all, &bits, 1, &request);
        round % 3 ? shmemx_request_wait(&request) : test_until_complete(&request);
        CHECK_EQUAL(all, (1u << n_pes) - 1);
    }
}

CASE(threads_overlap_their_own_teams) {
    for (size_t i = 0; i < LENGTH(threads_teams); i++) threads_teams[i] = team_of(0, 1, n_pes);
    in_threads(LENGTH(threads_teams), reduce_on_own_team);
}

/* The workers end with a session, and the next has its own. */
SCENARIO(overlap_in_two_sessions) {
    for (long session = 1; session <= 2; session++) {
        shmemx_request_t request;
        long sum = 0;
        start();
        shmemx_sum_reduce_nb(WORLD, &sum, &session, 1, &request);
        poll_until(&sum, session * n_pes);
        shmemx_request_wait(&request);
        shmem_finalize();
    }
    if (me == 0) puts("passed");
}

/* PEs 0 and 1 seem to wait for each other on different teams, but PE 1 waits for a call that PE 0 has under way, and that a
 * late PE 2 holds up. */
SCENARIO(a_late_member_is_no_deadlock) {
    shmemx_request_t request;
    shmem_team_t pair;
    start();
    shmem_team_split_strided(WORLD, 0, 1, 2, NULL, 0, &pair);
    if (me == 2) sleep(3);
    shmemx_barrier_nb(WORLD, &request);
    if (me == 0) shmem_team_sync(pair);
    shmemx_request_wait(&request);
    if (me == 1) shmem_team_sync(pair);
    shmem_finalize();
    if (me == 0) puts("passed");
}

#define MISTAKE(name, ...)                                                                                             \
    if (strcmp(argument, name) == 0) __VA_ARGS__

/* These end a job of two PEs. */
SCENARIO(fatal_overlap) {
    static long terms[2];
    shmemx_request_t request = SHMEMX_REQUEST_NULL;
    shmem_team_t team;
    start();
    shmem_team_split_strided(WORLD, 0, 1, 2, NULL, 0, &team);
    MISTAKE("lengths_differ", shmemx_long_sum_reduce_nb(team, terms, terms, 1 + me, &request), pause());
    MISTAKE("roots_differ", shmemx_long_broadcast_nb(team, terms, terms, 1, me, &request));
    MISTAKE("one_blocks", me ? shmem_team_sync(team) : shmemx_sync_nb(team, &request));
    MISTAKE("teams_differ", shmemx_sync_nb(me ? team : WORLD, &request), usleep(me * 50000));
    MISTAKE("member_never_comes", me ? 0 : (shmemx_barrier_nb(team, &request), pause()));
    MISTAKE("destroyed", shmemx_barrier_nb(team, &request), usleep(50000), shmem_team_destroy(team));
    MISTAKE("finalized", shmemx_barrier_nb(WORLD, &request), shmem_finalize());
    MISTAKE("exited", shmemx_barrier_nb(team, &request), exit(0));
    MISTAKE("global_exit", me ? (usleep(50000), shmem_global_exit(7)) : (void)shmemx_barrier_nb(team, &request));
    MISTAKE("no_request", shmemx_barrier_nb(team, NULL));
    MISTAKE("no_dest", shmemx_long_max_reduce_nb(team, NULL, terms, 1, &request));
    MISTAKE("root_out_of_range", shmemx_broadcastmem_nb(team, terms, terms, 1, 77, &request));
    MISTAKE("hangs", me ? pause() : (shmemx_long_min_reduce_nb(team, terms, terms, 1, &request), usleep(50000)));
    shmemx_request_wait(&request);
    shmem_finalize();
}
