/* Bad arguments. */
#include "groups.h"

#define MISTAKE(name, ...)                                                                                             \
    if (strcmp(argument, name) == 0) __VA_ARGS__

static void refused_list(shmem_team_t parent, int count, const int *pes) {
    shmem_team_t team = SHMEM_TEAM_WORLD;
    CHECK(shmemx_team_create(parent, count, pes, &team) != 0 && team == SHMEM_TEAM_INVALID);
}

/* These return an error, and the job goes on. */
SCENARIO(refusals) {
    start();
    refused_list(SHMEM_TEAM_WORLD, 3, (int[]){1, 0, 1});
    refused_list(SHMEM_TEAM_WORLD, 20, (int[20]){1});
    refused_list(SHMEM_TEAM_WORLD, 2, (int[]){0, 77});
    refused_list(SHMEM_TEAM_WORLD, 0, NULL);
    refused_list(SHMEM_TEAM_WORLD, -3, &me);
    refused_list(SHMEM_TEAM_WORLD, 1, NULL);
    refused_list(SHMEM_TEAM_INVALID, 1, &me);
    CHECK(shmemx_sync_pes(SHMEM_TEAM_WORLD, 2, (int[]){right, -5}) != 0);
    CHECK(shmemx_sync_pes(SHMEM_TEAM_WORLD, 2, (int[]){right, right}) != 0);
    CHECK(shmemx_group_malloc(SHMEM_TEAM_INVALID, 8, NULL) != 0 && !shmemx_team_malloc(SHMEM_TEAM_INVALID, 8));
    shmemx_group_free(SHMEM_TEAM_INVALID, NULL), shmemx_team_free(SHMEM_TEAM_INVALID, NULL);
    CHECK_EQUAL(shmemx_sync_pes(SHMEM_TEAM_WORLD, 1, &right), 0);
    shmem_finalize();
}

/* These end a job of two PEs. */
SCENARIO(fatal) {
    static long lock;
    shmem_team_t world = SHMEM_TEAM_WORLD, team;
    double terms[600] = {0};
    start();
    void *local = shmemx_local_malloc(8), *blocks[] = {shmemx_team_malloc(world, 8), shmemx_team_malloc(world, 8)};
    MISTAKE("lists_differ", shmemx_team_create(world, 2, (int[]){me, right}, &team));
    MISTAKE("member_never_comes", me || shmemx_team_create(world, 2, (int[]){0, 1}, &team) ? (void)0 : abort());
    MISTAKE("partner_never_comes", me || shmemx_sync_pes(world, 1, &right) ? (void)0 : abort());
    MISTAKE("sizes_differ", shmemx_team_malloc(world, me ? 4321 : 1234));
    MISTAKE("blocks_differ", shmemx_team_free(world, blocks[me]));
    MISTAKE("calls_differ", me ? (void)shmemx_group_malloc(world, 8, blocks) : shmemx_group_free(world, NULL));
    MISTAKE("double_free", shmemx_local_free(local), shmemx_local_free(local));
    MISTAKE("wrong_free", shmem_free(local));
    MISTAKE("wrong_owner", shmemx_local_free(blocks[0]));
    MISTAKE("root_out_of_range", shmemx_double_sum_reduce_to(world, terms, terms, 1, 77));
    MISTAKE("widths_differ", shmemx_double_exact_sum(world, terms, terms, me ? 256 : 512, 1));
    MISTAKE("no_operator", shmemx_user_reduce_to(world, terms, terms, 1, 8, NULL, NULL, 0));
    MISTAKE("lock_set_twice", shmemx_set_lock_at(&lock, right), shmemx_set_lock_at(&lock, right));
    MISTAKE("lock_not_held", shmemx_clear_lock_at(&lock, right));
    MISTAKE("lock_out_of_range", shmemx_set_lock_at(&lock, 77));
    shmem_finalize();
}
