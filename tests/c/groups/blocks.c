/* Blocks of all four kinds together. The cases fill the heap, so set SHMEM_SYMMETRIC_SIZE to 64m. */
#include "groups.h"

/* The size of the heap, which has some room beyond what was asked for. Collective, on an empty heap. */
static size_t heap_size(void) {
    static size_t size;
    fail_an_allocation_quietly();
    for (size_t tried = 80 * MIB; size == 0; tried -= MIB) {
        void *all = shmem_malloc(tried);
        if (all) size = tried;
        shmem_free(all);
    }
    return size;
}

enum kind { NONE, SYMMETRIC, TEAM, GROUP, LOCAL };

/* One block on each member. Only the ends of a long one are filled. */
struct blocks {
    enum kind kind;
    struct group group;
    size_t sizes[MAX_PES];
    void *at[MAX_PES];
    uint64_t tag;
};

static size_t end_length(size_t size) { return size / 2 < 2 * KIB ? size / 2 : 2 * KIB; }

static void allocate(struct blocks *new) {
    struct group *group = &new->group;
    size_t size = new->sizes[group->rank];
    void *mine = NULL;
    if (new->kind == GROUP) {
        bool failed = shmemx_group_malloc(group->team, size, new->at);
        for (int i = 0; i < group->size; i++) CHECK_EQUAL(new->at[i] == NULL, failed || new->sizes[i] == 0);
    } else {
        if (new->kind == SYMMETRIC) mine = shmem_calloc(size, 1);
        if (new->kind == SYMMETRIC && mine) CHECK_EQUAL(run_length(mine, size, 0), size);
        if (new->kind == TEAM) mine = shmemx_team_malloc(group->team, size);
        if (new->kind == LOCAL) mine = shmemx_local_malloc(size);
        shmemx_fcollectmem(group->team, new->at, &mine, sizeof mine);
        for (int i = 0; i < group->size; i++) CHECK(new->kind == LOCAL || new->at[i] == mine);
    }
    int next = (group->rank + 1) % group->size;
    char bytes[2 * KIB], *theirs = new->at[next];
    size_t length = theirs ? end_length(new->sizes[next]) : 0;
    CHECK_EQUAL((uintptr_t)theirs % 16, 0);
    fill(bytes, length, new->tag);
    shmem_putmem(theirs, bytes, length, group->pes[next]);
    if (theirs) shmem_putmem(theirs + new->sizes[next] - length, bytes, length, group->pes[next]);
    shmem_quiet();
    shmem_team_sync(group->team);
}

static void verify_and_free(struct blocks *old) {
    struct group *group = &old->group;
    if (old->kind == NONE || group->rank < 0) return;
    char *mine = old->at[group->rank];
    size_t size = old->sizes[group->rank];
    if (mine) CHECK_FILLED(mine, end_length(size), old->tag);
    if (mine) CHECK_FILLED(mine + size - end_length(size), end_length(size), old->tag);
    if (old->kind == SYMMETRIC) shmem_free(mine);
    if (old->kind == TEAM) shmemx_team_free(group->team, mine);
    if (old->kind == GROUP) shmemx_group_free(group->team, mine);
    if (old->kind == LOCAL) shmemx_local_free(mine);
    if (old->kind != SYMMETRIC) shmem_team_destroy(group->team);
}

static void check_heap_is_empty(void) {
    void *all = shmem_malloc(heap_size());
    CHECK(all);
    shmem_free(all);
}

CASE(random_blocks_stay_apart) {
    const size_t heap = heap_size();
    struct blocks live[24] = {0};
    for (int round = 0; round < rounds(400); round++) {
        struct blocks *slot = &live[draw(LENGTH(live))];
        verify_and_free(slot);
        slot->kind = 1 + draw(4), slot->tag = round;
        slot->group = slot->kind == SYMMETRIC ? whole_world() : draw_group();
        size_t most = draw(12) ? 64 * KIB : heap / 2, common = most > MIB ? draw(most) : draw_length(most);
        for (int i = 0; i < slot->group.size; i++) slot->sizes[i] = slot->kind <= TEAM ? common : draw_length(most);
        doing("round %d, kind %d", round, slot->kind);
        if (slot->group.rank >= 0) allocate(slot);
    }
    for (size_t i = 0; i < LENGTH(live); i++) verify_and_free(&live[i]);
    check_heap_is_empty();
}

CASE(one_full_heap_fails_all) {
    const size_t heap = heap_size();
    void *ptrs[MAX_PES], *hog = me == n_pes - 1 ? shmemx_local_malloc(heap - 8 * MIB) : NULL;
    char *block = shmem_malloc(MIB), *behind = shmem_malloc(64);
    fill(block, MIB, 5);
    shmem_free(behind);
    CHECK(!shmem_malloc(16 * MIB) && !shmem_realloc(block, 16 * MIB));
    CHECK(!shmemx_team_malloc(SHMEM_TEAM_WORLD, 16 * MIB) && !shmemx_team_malloc(SHMEM_TEAM_WORLD, SIZE_MAX));
    CHECK(!shmemx_local_malloc(SIZE_MAX) && !shmemx_local_malloc(0));
    CHECK(shmemx_group_malloc(SHMEM_TEAM_WORLD, 16 * MIB, ptrs) != 0);
    for (int pe = 0; pe < n_pes; pe++) CHECK(!ptrs[pe]);
    CHECK_FILLED(block, MIB, 5);
    CHECK(shmem_malloc(64) == behind);
    shmem_free(behind), shmem_free(block), shmemx_local_free(hog);
    check_heap_is_empty();
}

CASE(a_block_that_one_pe_cannot_grow_moves_on_all) {
    const size_t heap = heap_size();
    char *gap = shmem_malloc(6 * MIB), *block = shmem_malloc(MIB);
    void *hog = me == 0 ? shmemx_local_malloc(heap - 8 * MIB) : NULL;
    fill(block, MIB, 6);
    shmem_free(gap);
    CHECK(shmem_realloc(block, 4 * MIB) == gap);
    CHECK_FILLED(gap, MIB, 6);
    shmem_free(gap), shmemx_local_free(hog);
    check_heap_is_empty();
}

CASE(a_team_finds_the_only_gap_that_all_have) {
    const size_t heap = heap_size();
    int count = heap / MIB - 1;
    void *blocks[count], *wanted = NULL;
    for (int i = 0; i < count; i++) CHECK((blocks[i] = shmemx_local_malloc(MIB)));
    for (int i = 0; i < count - 1; i++) {
        if (i != 50 && (i + me) % 3 == 0 && n_pes > 1) shmemx_local_free(blocks[i]), blocks[i] = NULL;
        if (i == 50) shmemx_local_free(wanted = blocks[i]), blocks[i] = NULL;
    }
    CHECK(shmemx_team_malloc(SHMEM_TEAM_WORLD, MIB) == wanted);
    shmemx_team_free(SHMEM_TEAM_WORLD, wanted);
    for (int i = 0; i < count; i++) shmemx_local_free(blocks[i]);
    check_heap_is_empty();
}

CASE(freed_pages_go_back_and_are_zero_for_the_other_end) {
    const size_t heap = heap_size();
    size_t size = heap - MIB;
    if (n_pes != 2) return;
    char *high = shmemx_local_malloc(size);
    memset(high, 1, size);
    shmemx_local_free(high);
    /* They go back within a moment, with no further call. */
    while (resident_bytes(high, size) >= 4 * MIB) usleep(10000);
    high = shmemx_local_malloc(8 * MIB);
    memset(high, 1, 8 * MIB);
    shmemx_local_free(high);
    char *low = shmem_calloc(heap, 1);
    CHECK_EQUAL(run_length(low, heap, 0), heap);
    shmem_free(low);
}

CASE(frees_complete_puts_and_atomics_reach_a_block) {
    long *counters[MAX_PES];
    CHECK_EQUAL(shmemx_group_malloc(SHMEM_TEAM_WORLD, (1 + me) * 100, (void **)counters), 0);
    *counters[me] = 0;
    void *other = shmemx_team_malloc(SHMEM_TEAM_WORLD, 8);
    for (int pe = 0; pe < n_pes; pe++) shmem_long_atomic_add(counters[pe], 1 + pe, pe);
    shmemx_team_free(SHMEM_TEAM_WORLD, other);
    CHECK_EQUAL(*counters[me], (1 + me) * n_pes);
    long *mapped = shmem_ptr(counters[right], right);
    CHECK_EQUAL(mapped != NULL, shmemx_host_of(right) == shmemx_host_of(me));
    if (mapped) CHECK_EQUAL(*mapped, (1 + right) * n_pes);
    shmemx_group_free(SHMEM_TEAM_WORLD, counters[me]);
}
