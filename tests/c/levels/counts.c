/* What collectives cost a PE on a host with many, in things that can be counted. */
#include "../cases.h"

#include <shmemx.h>
#include <time.h>

static long greatest(long value) {
    static long own, all;
    own = value;
    shmem_long_max_reduce(SHMEM_TEAM_WORLD, &all, &own, 1);
    return all;
}

static long total(long value) {
    static long own, all;
    own = value;
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &all, &own, 1);
    return all;
}

/* This must be the job's first case. */
CASE(page_tables_after_small_collectives) {
    long *source = symmetric(n_pes * sizeof(long)), *dest = symmetric(n_pes * sizeof(long));
    const shmem_team_t teams[] = {SHMEM_TEAM_WORLD, SHMEM_TEAM_SHARED, reversed_team()};
    for (int round = 0; round < 12; round++) {
        const shmem_team_t team = teams[round % LENGTH(teams)];
        source[0] = 1;
        shmem_team_sync(team);
        shmem_long_broadcast(team, dest, source, 1, draw(n_pes));
        shmem_long_fcollect(team, dest, source, 1);
        shmem_long_collect(team, dest, source, 1);
        shmem_long_alltoall(team, dest, source, 1);
        shmem_long_sum_reduce(team, dest, source, 1);
        CHECK_EQUAL(dest[0], n_pes);
    }
    /* The others sleep by now, and must be woken. */
    if (me == 0) usleep(100000);
    shmem_barrier_all();
    const long most = greatest(memory_figure("VmPTE") / KIB);
    if (me == 0) printf("page tables in KiB: %ld\n", most);
}

static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static long sleeps_of(int pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/status", pid, pid);
    return figure_in(path, "voluntary_ctxt_switches") / KIB;
}

/* Half the PEs sleep in a barrier. The last PE lets the others arrive one by one, and meanwhile watches a sleeper. */
CASE(wake_ups_of_a_sleeper) {
    /* Once a wait has lasted 32 times as long, each sleep has this time-out. */
    enum { LONGEST_SLEEP_MS = 25 };
    static int pid, pipe_end;
    const int last = n_pes - 1;
    int ends[2];
    CHECK(pipe(ends) == 0);
    pid = getpid(), pipe_end = ends[1];
    shmem_barrier_all();
    if (me == last) {
        const int sleeper = shmem_int_g(&pid, 1);
        usleep(40 * LONGEST_SLEEP_MS * 1000);
        const long start = milliseconds(), before = sleeps_of(sleeper);
        for (int pe = n_pes / 2; pe < last; pe++) {
            char path[64];
            snprintf(path, sizeof path, "/proc/%d/fd/%d", shmem_int_g(&pid, pe), shmem_int_g(&pipe_end, pe));
            FILE *go = fopen(path, "w");
            CHECK(go && fputc(0, go) == 0 && fclose(go) == 0);
            usleep(1000);
        }
        const long sleeps = sleeps_of(sleeper) - before, time_outs = (milliseconds() - start) / LONGEST_SLEEP_MS;
        printf("extra wake-ups: %ld\n", sleeps > time_outs ? sleeps - time_outs : 0);
        fflush(stdout);
    } else if (me >= n_pes / 2) {
        char go;
        CHECK_EQUAL(read(ends[0], &go, 1), 1);
    }
    shmem_barrier_all();
    close(ends[0]), close(ends[1]);
}

struct work {
    long calls, bytes;
};

static void add_and_count(void *left, const void *right, size_t count, void *user) {
    struct work *work = user;
    work->calls++, work->bytes += count * sizeof(long);
    for (size_t i = 0; i < count; i++) ((long *)left)[i] += ((const long *)right)[i];
}

CASE(work_in_a_reduction_of_16_kib) {
    enum { COUNT = 16 * KIB / sizeof(long) };
    long *source = symmetric(16 * KIB), *dest = symmetric(16 * KIB);
    struct work work = {0};
    for (long i = 0; i < COUNT; i++) source[i] = i + me;
    shmemx_user_reduce_to(SHMEM_TEAM_WORLD, dest, source, COUNT, sizeof(long), add_and_count, &work, SHMEMX_ALL_PES);
    for (long i = 0; i < COUNT; i++) CHECK_EQUAL(dest[i], i * n_pes + n_pes * (n_pes - 1) / 2);
    const long calls = total(work.calls), bytes = total(work.bytes), most = greatest(work.bytes);
    if (me == 0) printf("calls of all: %ld\nbytes of all: %ld\nmost bytes: %ld\n", calls, bytes, most);
}

CASE(ten_thousand_teams) {
    static shmem_team_t teams[10000];
    enum { LONG = 300 };
    long *source = symmetric(LONG * n_pes * sizeof(long)), *dest = symmetric(LONG * n_pes * sizeof(long));
    for (size_t i = 0; i < LENGTH(teams); i++)
        CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, n_pes, NULL, 0, &teams[i]), 0);
    /* The later teams have less room in their posts than these lengths need. */
    for (size_t i = 0; i < LENGTH(teams); i += 1111) {
        const long count = i % 2 ? 40 : LONG;
        for (long j = 0; j < count; j++) source[j] = j + 1;
        shmem_long_sum_reduce(teams[i], dest, source, count);
        CHECK_EQUAL(dest[count - 1], count * n_pes);
        shmem_long_sum_inscan(teams[i], dest, source, count);
        CHECK_EQUAL(dest[count - 1], count * (me + 1));
        shmem_long_fcollect(teams[i], dest, source, count);
        CHECK_EQUAL(dest[count * n_pes - 1], count);
    }
    for (size_t i = 0; i < LENGTH(teams); i++) shmem_team_destroy(teams[i]);
}

/* Sums that are rounded, so that any other order of the terms would show. */
CASE(rounded_sums) {
    const size_t counts[] = {1, 7, 200, 3000, 50000}, most = 50000 * sizeof(double);
    double *source = symmetric(most), *dest = symmetric(most), *private = malloc(most);
    uint64_t digest = 0;
    for (size_t c = 0; c < LENGTH(counts); c++) {
        for (size_t i = 0; i < counts[c]; i++) private[i] = source[i] = 1.0 / (1 + mix(me, i) % 1000);
        /* The order of arrival differs from run to run. */
        usleep(mix(getpid(), c) % 3000);
        shmem_double_sum_reduce(SHMEM_TEAM_WORLD, dest, source, counts[c]);
        shmemx_double_sum_reduce_to(SHMEM_TEAM_WORLD, private, private, counts[c], SHMEMX_ALL_PES);
        CHECK_SAME(dest, private, counts[c] * sizeof(double));
        for (size_t i = 0; i < counts[c]; i++) {
            uint64_t bits;
            memcpy(&bits, &dest[i], sizeof bits);
            digest = mix(digest, bits) >> 1;
        }
    }
    CHECK_EQUAL(greatest(digest), digest);
    if (me == 0) printf("digest: %llu\n", (unsigned long long)digest);
    free(private);
}
