/* Making and freeing groups and their memory: with ARMCI-MPI if PEER is defined, and else with Ferrite. */
#ifdef PEER
typedef ARMCI_Group group_t;

static void create_group(group_t *group, int *pes) { ARMCI_Group_create(npes, pes, group); }
static void free_group(group_t *group) { ARMCI_Group_free(group); }
static void allocate_blocks(group_t *group, size_t bytes, void **all) { ARMCI_Malloc_group(all, bytes, group); }
static void free_blocks(group_t *group, void *mine) { ARMCI_Free_group(mine, group); }

static int rank_in(group_t *group) {
    int rank;
    ARMCI_Group_rank(group, &rank);
    return rank;
}
#else
#include <shmemx.h>

typedef shmem_team_t group_t;

static void create_group(group_t *group, int *pes) { shmemx_team_create(SHMEM_TEAM_WORLD, npes, pes, group); }
static void free_group(group_t *group) { shmem_team_destroy(*group); }
static void allocate_blocks(group_t *group, size_t bytes, void **all) { shmemx_group_malloc(*group, bytes, all); }
static void free_blocks(group_t *group, void *mine) { shmemx_group_free(*group, mine); }
static int rank_in(group_t *group) { return shmem_team_my_pe(*group); }
#endif

static void create_reversed(group_t *group) {
    int pes[npes];
    for (int i = 0; i < npes; i++) pes[i] = npes - 1 - i;
    create_group(group, pes);
    check(rank_in(group) == npes - 1 - me, "the rank in a group");
}

static double time_creation(long n, size_t unused) {
    (void)unused;
    group_t group;
    barrier_all();
    const double began = now();
    for (long i = 0; i < n; i++) create_reversed(&group), free_group(&group);
    barrier_all();
    return now() - began;
}

/* Each member writes to its block, every `step` bytes. */
static double time_allocation(long n, size_t bytes, size_t step) {
    group_t group;
    void *blocks[npes];
    create_reversed(&group);
    const int rank = rank_in(&group);
    barrier_all();
    const double began = now();
    for (long i = 0; i < n; i++) {
        allocate_blocks(&group, bytes, blocks);
        check(blocks[0] && blocks[npes - 1], "a group's blocks");
        for (size_t at = 0; at < bytes; at += step) ((volatile char *)blocks[rank])[at] = 1;
        free_blocks(&group, blocks[rank]);
    }
    const double took = now() - began;
    free_group(&group);
    return took;
}

static double time_unused(long n, size_t bytes) { return time_allocation(n, bytes, bytes); }
static double time_used(long n, size_t bytes) { return time_allocation(n, bytes, 4096); }

#define GROUP_CASES                                                                                                    \
    {"group-create", time_creation, 0}, {"malloc-1k", time_unused, 1 << 10}, {"malloc-1m", time_unused, 1 << 20},      \
        {"malloc-64m", time_unused, 64 << 20}, {"malloc-64m-used", time_used, 64 << 20}
