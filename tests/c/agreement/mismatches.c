/* Collective calls that do not match. The argument names the mistake, and ODD_PE the PE that makes it. */
#include "../cases.h"
#include <shmemx.h>

static long psync[2][SHMEM_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];

#define MISTAKE(name) if (strcmp(argument, name) == 0)

static void *sleep_for_ever(void *mutex) { return pthread_mutex_lock(mutex), NULL; }

SCENARIO(mismatch) {
    start();
    const bool odd = me == atoi(getenv("ODD_PE"));
    const size_t count = strtoul(getenv("COUNT"), NULL, 10);
    const int last = n_pes - 1, other_root = me == 0 ? last : me;
    long *source = symmetric(count * sizeof(long)), *dest = symmetric(count * n_pes * sizeof(long));
    const shmem_team_t world = SHMEM_TEAM_WORLD;
    shmem_team_t team = reversed_team();
    shmem_barrier(0, 0, n_pes, psync[0]);

    MISTAKE("root") shmem_long_broadcast(world, dest, source, count, odd ? other_root : 0);
    MISTAKE("root_of_active_set") shmem_broadcast64(dest, source, count, odd ? other_root : 0, 0, 0, n_pes, psync[0]);
    MISTAKE("each_names_another") shmem_long_broadcast(world, dest, source, count, right);
    MISTAKE("root_of_reduction") shmemx_long_sum_reduce_to(world, dest, source, count, odd ? other_root : 0);
    MISTAKE("each_reduces_to_another") shmemx_long_sum_reduce_to(team, dest, source, count, last - right);
    MISTAKE("root_on_a_short_lived_team") {
        CHECK_EQUAL(shmem_team_split_strided(world, 0, 1, n_pes, NULL, 0, &team), 0);
        shmem_long_broadcast(team, dest, source, count, me);
        shmem_team_destroy(team);
    }
    MISTAKE("root_before_a_wait") {
        shmem_long_broadcast(team, dest, source, count, last - me);
        shmem_long_wait_until(work, SHMEM_CMP_EQ, 1);
    }
    MISTAKE("operator") (odd ? shmem_long_max_reduce : shmem_long_sum_reduce)(world, dest, source, count);
    MISTAKE("operator_of_active_set") {
        (odd ? shmem_long_max_to_all : shmem_long_sum_to_all)(dest, source, count, 0, 0, n_pes, work, psync[1]);
    }
    MISTAKE("kind_of_scan") (odd ? shmem_long_sum_exscan : shmem_long_sum_inscan)(world, dest, source, count);
    MISTAKE("type") {
        if (odd) shmem_double_sum_reduce(world, (double *)dest, (double *)source, count);
        else shmem_long_sum_reduce(world, dest, source, count);
    }
    MISTAKE("type_of_fcollect") {
        if (odd) shmem_double_fcollect(world, (double *)dest, (double *)source, count);
        else shmem_long_fcollect(world, dest, source, count);
    }
    MISTAKE("length") shmem_long_broadcast(world, dest, source, count - odd, 0);
    MISTAKE("triplet") shmem_team_split_strided(world, 0, 1, n_pes - odd, NULL, 0, &team);
    MISTAKE("skip") {
        for (int step = 0; step < 3; step++) {
            if (!odd || step > 0) shmem_long_broadcast(world, dest, source, count, 0);
            shmem_barrier_all();
            if (step > 0) puts("went on");
        }
    }
    MISTAKE("skip_of_a_split") if (!odd) shmem_team_split_strided(world, 0, 1, n_pes, NULL, 0, &team);
    MISTAKE("skip_on_another_team") if (!odd) shmem_long_sum_reduce(team, dest, source, count);
    MISTAKE("skip_on_an_active_set") if (!odd) shmem_long_sum_to_all(dest, source, count, 0, 0, n_pes, work, psync[0]);
    MISTAKE("skip_beside_an_idle_thread") {
        static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
        pthread_t idle;
        CHECK(!pthread_mutex_lock(&held) && !pthread_create(&idle, NULL, sleep_for_ever, &held));
        if (!odd) shmem_long_sum_reduce(team, dest, source, count);
    }
    MISTAKE("skip_of_the_last_call") if (!odd) shmem_long_broadcast(team, dest, source, count, last);
    shmem_barrier_all();
    shmem_finalize();
}

SCENARIO(a_member_that_leaves) {
    static long one = 1, sum;
    start();
    const shmem_team_t team = reversed_team();
    if (me != 3) shmem_long_sum_reduce(team, &sum, &one, 1);
    shmem_finalize();
}
