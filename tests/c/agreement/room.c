/* Collectives and teams within a working space of a few MiB, which a low `ulimit -f` brings about. */
#include "../cases.h"
#include <shmemx.h>

static size_t memory_in_use(void) { return memory_figure("RssAnon") + memory_figure("RssShmem"); }

static long *counting(size_t count, long first) {
    long *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = first + i;
    return values;
}

static void check_counting(const long *values, size_t count, long first, long step) {
    for (size_t i = 0; i < count; i++) CHECK_EQUAL(values[i], first + step * i);
}

/* Every buffer is private, and longer than the working space. */
CASE(long_private_buffers) {
    const size_t count = largest() / sizeof(long) / n_pes * n_pes, block = count / n_pes;
    long *source = counting(count, me), *dest = counting(count, 0);
    const shmem_team_t teams[] = {SHMEM_TEAM_WORLD, reversed_team()};
    for (size_t t = 0; t < LENGTH(teams); t++) {
        const shmem_team_t team = teams[t];
        const int rank = shmem_team_my_pe(team);
#define PE(rank) shmem_team_translate_pe(team, rank, SHMEM_TEAM_WORLD)
        doing("broadcast");
        shmemx_broadcastmem(team, dest, source, count * sizeof(long), 1);
        check_counting(dest, count, PE(1), 1);
        doing("reduction");
        shmemx_long_sum_reduce_to(team, dest, source, count, SHMEMX_ALL_PES);
        check_counting(dest, count, n_pes * (n_pes - 1) / 2, n_pes);
        doing("fcollect");
        shmemx_fcollectmem(team, dest, source, block * sizeof(long));
        for (int i = 0; i < n_pes; i++) check_counting(dest + i * block, block, PE(i), 1);
        doing("collect");
        shmemx_collectmem(team, dest, source, (rank == 1 ? count - n_pes : 1) * sizeof(long));
        check_counting(dest + 1, count - n_pes, PE(1), 1);
        for (int i = 0; i < n_pes; i++) CHECK(i == 1 || dest[i ? count - n_pes + i - 1 : 0] == PE(i));
        doing("alltoall");
        shmemx_alltoallmem(team, dest, source, block * sizeof(long));
        for (int i = 0; i < n_pes; i++) check_counting(dest + i * block, block, PE(i) + rank * block, 1);
        doing("alltoallv");
        size_t offsets[n_pes], sent[n_pes], room[n_pes];
        for (int i = 0; i < n_pes; i++) offsets[i] = i * block, sent[i] = block >> (i + rank) % 3, room[i] = block;
        memset(dest, 0, count * sizeof(long));
        CHECK_EQUAL(shmemx_long_alltoallv(team, dest, offsets, room, source, offsets, sent), 0);
        for (int i = 0; i < n_pes; i++) {
            CHECK_EQUAL(room[i], sent[i]);
            check_counting(dest + i * block, room[i], PE(i) + rank * block, 1);
        }
    }
    free(source), free(dest);
}

/* The heap is twice as long as the working space. */
CASE(long_symmetric_buffers) {
    const size_t count = largest() / sizeof(long) / n_pes / 2 * n_pes * 2, block = count / n_pes / 2;
    long *dest = symmetric(count * sizeof(long)), *source = counting(count, me);
    doing("scan");
    shmem_long_sum_inscan(SHMEM_TEAM_WORLD, dest, source, count);
    check_counting(dest, count, me * (me + 1) / 2, me + 1);
    doing("scan in place");
    memcpy(dest, source, count * sizeof(long));
    shmem_long_sum_exscan(SHMEM_TEAM_WORLD, dest, dest, count);
    check_counting(dest, count, me * (me - 1) / 2, me);
    doing("strided alltoall");
    shmem_long_alltoalls(SHMEM_TEAM_WORLD, dest, source, 2, 2, block);
    for (size_t i = 0; i < n_pes * block; i++) CHECK_EQUAL(dest[2 * i], i / block + 2 * (me * block + i % block));
    doing("maxloc");
    shmemx_long_maxloc_reduce(SHMEM_TEAM_WORLD, source, dest, source, NULL, count);
    check_counting(source, count, n_pes - 1, 1);
    check_counting(dest, count, n_pes - 1, 0);
    free(source);
}

static int make_team(int way, shmem_team_t *team) {
    int everyone[n_pes];
    for (int i = 0; i < n_pes; i++) everyone[i] = i;
    if (way == 0) return shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, n_pes, NULL, 0, team);
    if (way == 1) return shmemx_team_split_color(SHMEM_TEAM_WORLD, 0, -me, team);
    return shmemx_team_create(SHMEM_TEAM_WORLD, n_pes, everyone, team);
}

CASE(teams_until_there_is_no_room) {
    static shmem_team_t teams[10000];
    static long count, least;
    for (count = 0; make_team(count % 3, &teams[count]) == 0; count++) CHECK((size_t)count + 1 < LENGTH(teams));
    CHECK(teams[count] == SHMEM_TEAM_INVALID);
    shmem_long_min_reduce(teams[count - 1], &least, &count, 1);
    CHECK(least == count && count > 20);
    long *values = counting(MIB / sizeof(long), 0);
    shmemx_long_sum_reduce_to(teams[0], values, values, MIB / sizeof(long), SHMEMX_ALL_PES);
    check_counting(values, MIB / sizeof(long), 0, n_pes);
    free(values);
    for (int way = 0; way < 3; way++) {
        while (make_team(way, &teams[count]) == 0) CHECK((size_t)++count < LENGTH(teams));
        /* The room of a team that a PE destroys late is there for the next. */
        if (me == 1) usleep(20000);
        shmem_team_destroy(teams[way]);
        CHECK_EQUAL(make_team(way, &teams[way]), 0);
    }
    while (count > 0) shmem_team_destroy(teams[--count]);
}

static void sum_with(long *psync, int first, int size) {
    static long one = 1, sum, work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    shmem_long_sum_to_all(&sum, &one, 1, first, 0, size, work, psync);
    CHECK_EQUAL(sum, size);
}

CASE(active_sets_with_ever_new_arrays) {
    enum { ARRAYS = 1200 };
    long *pool = symmetric((ARRAYS + SHMEM_SYNC_SIZE) * sizeof(long));
    const size_t before = memory_in_use();
    for (int i = 0; i < ARRAYS; i++) {
        long *psync = i % 2 ? pool + i : shmem_calloc(SHMEM_SYNC_SIZE + i, sizeof(long));
        for (int use = 0; use <= i % 3; use++) sum_with(psync, 0, n_pes);
        if (me >= i % n_pes) sum_with(psync, i % n_pes, n_pes - i % n_pes);
        if (i % 2 == 0) shmem_free(psync);
    }
    CHECK(memory_in_use() < before + 6 * MIB);
}

static long thread_psyncs[3][60 + SHMEM_SYNC_SIZE], thread_sums[3], thread_terms[3];

static void sum_in_thread(int thread) {
    static long work[3][SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    for (int i = 0; i < 120; i++) {
        thread_terms[thread] = thread + i;
        shmem_long_sum_to_all(&thread_sums[thread], &thread_terms[thread], 1, 0, 0, n_pes, work[thread],
                              thread_psyncs[thread] + i / 2);
        CHECK_EQUAL(thread_sums[thread], n_pes * (thread + i));
    }
}

CASE(one_active_set_in_several_threads) { in_threads(3, sum_in_thread); }

/* No team alone sends enough to hold the root back. */
CASE(a_root_that_runs_ahead_through_many_teams) {
    enum { TEAMS = 200, LEN = 100 << 10 };
    shmem_team_t teams[TEAMS];
    char *data = symmetric(LEN);
    for (int i = 0; i < TEAMS; i++) CHECK_EQUAL(make_team(0, &teams[i]), 0);
    const size_t before = memory_in_use();
    if (me == n_pes - 1) usleep(1500000);
    CHECK(memory_in_use() < before + 8 * MIB);
    for (int i = 0; i < TEAMS; i++) {
        if (me == 0) fill(data, LEN, i);
        shmem_broadcastmem(teams[i], data, data, LEN, 0);
        CHECK_FILLED(data, LEN, i);
        shmem_team_destroy(teams[i]);
    }
}

CASE(short_lived_teams_with_a_late_pe) {
    static int value;
    if (me == n_pes - 1) usleep(1500000);
    for (int i = 0; i < 900; i++) {
        shmem_team_t team;
        CHECK_EQUAL(make_team(i / 300, &team), 0);
        value = shmem_team_my_pe(team) == 0 ? i : -1;
        shmem_int_broadcast(team, &value, &value, 1, 0);
        CHECK_EQUAL(value, i);
        shmem_team_destroy(team);
    }
}
