/* Costs that must not grow with what is merely alive or reserved. */
#include "../cases.h"

#include <shmemx.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

static long madvise_calls, mincore_calls, collapses, collapsed_bytes, advised_bytes;

/* These stand before the C library's functions, and count the calls of Ferrite. On any kernel a collapse succeeds. */
int madvise(void *start, size_t length, int advice) {
    __atomic_fetch_add(&madvise_calls, 1, __ATOMIC_RELAXED);
    if (advice == MADV_HUGEPAGE) __atomic_fetch_add(&advised_bytes, length, __ATOMIC_RELAXED);
    if (advice == MADV_COLLAPSE) {
        __atomic_fetch_add(&collapses, length > 0, __ATOMIC_RELAXED);
        __atomic_fetch_add(&collapsed_bytes, length, __ATOMIC_RELAXED);
        return 0;
    }
    return syscall(SYS_madvise, start, length, advice);
}

int mincore(void *start, size_t length, unsigned char *pages) {
    __atomic_fetch_add(&mincore_calls, 1, __ATOMIC_RELAXED);
    return syscall(SYS_mincore, start, length, pages);
}

static char large_variable[8 * MIB];

static bool is_private(const void *address) {
    char line[400], access[5] = "";
    FILE *maps = fopen("/proc/self/maps", "r");
    for (uintptr_t start = 0, end = 0; (uintptr_t)address >= end;)
        CHECK(fgets(line, sizeof line, maps) && sscanf(line, "%lx-%lx %4s", &start, &end, access) == 3);
    fclose(maps);
    return access[3] == 'p';
}

/* The argument is "collapse", "advice" or "none". Private memory would get huge pages unasked. */
SCENARIO(huge_pages_come_by) {
    bool by_collapse = strcmp(argument, "collapse") == 0, by_advice = strcmp(argument, "advice") == 0;
    large_variable[MIB] = 5;
    start();
    CHECK_EQUAL(advised_bytes >= (long)sizeof large_variable, by_advice);
    /* With no neighbour to share them with, the variables go where they get huge pages. */
    bool is_alone = shmem_team_n_pes(SHMEM_TEAM_SHARED) == 1;
    CHECK_EQUAL(is_private(&large_variable[4 * MIB]), is_alone && !by_collapse && !by_advice);
    CHECK_EQUAL(shmem_char_g(&large_variable[MIB], right), 5);

    long before = advised_bytes;
    char *block = shmem_malloc(32 * MIB);
    CHECK_EQUAL(advised_bytes - before, by_advice ? 32 * MIB : 0);
    CHECK_EQUAL(collapses, by_collapse);
    CHECK_EQUAL(collapsed_bytes, by_collapse ? 32 * MIB : 0);
    /* A small page would keep a huge one from coming later. */
    CHECK_EQUAL(resident_bytes(block, 32 * MIB) > 0, by_collapse || by_advice);
    shmem_finalize();
}

SCENARIO(variables_are_private) {
    large_variable[MIB] = 5;
    start();
    CHECK(is_private(large_variable + MIB) && !shmem_ptr(large_variable, right));
    CHECK_EQUAL(shmem_char_g(&large_variable[MIB], right), 5);
    shmem_finalize();
}

enum { ARRAYS = 12 };
#define OLD (16 * MIB)

/* The manual's 32 MiB, and the pages that a freed array shares with live blocks. */
static bool little_is_kept(char **arrays) {
    size_t kept = 0;
    for (int i = 0; i < ARRAYS; i++) kept += resident_bytes(arrays[i], OLD);
    return kept <= (32 + 4 * ARRAYS) * MIB;
}

static void make_arrays(char **arrays) {
    for (int i = 0; i < ARRAYS; i++) {
        arrays[i] = memset(shmem_malloc(OLD), 1, OLD);
        CHECK(shmem_malloc(20000));
    }
}

SCENARIO(arrays_are_replaced_by_larger_ones) {
    char *arrays[ARRAYS];
    start();
    make_arrays(arrays);
    for (int i = 0; i < ARRAYS; i++) {
        shmem_free(arrays[i]);
        CHECK(shmem_malloc(OLD + MIB));
    }
    CHECK(little_is_kept(arrays));
    shmem_finalize();
}

/* The small blocks go into older gaps, and not where the arrays were. */
SCENARIO(arrays_are_replaced_by_small_blocks) {
    char *arrays[ARRAYS], *gaps[16 * ARRAYS];
    start();
    for (size_t i = 0; i < LENGTH(gaps); i++) CHECK((gaps[i] = shmem_malloc(MIB)) && shmem_malloc(20000));
    make_arrays(arrays);
    for (size_t i = 0; i < LENGTH(gaps); i++) shmem_free(gaps[i]);
    for (int i = 0; i < ARRAYS; i++) {
        shmem_free(arrays[i]);
        for (int j = 0; j < 16; j++) CHECK(shmem_malloc(MIB));
    }
    while (!little_is_kept(arrays)) usleep(20000);
    shmem_finalize();
}

SCENARIO(a_gap_is_given_back_once) {
    char *blocks[2000];
    start();
    /* This uses up the huge pages, which would be committed at once. */
    CHECK(shmem_malloc(500 * MIB));
    for (size_t i = 0; i < LENGTH(blocks); i++) CHECK((blocks[i] = shmem_malloc(5 * MIB)) && shmem_malloc(20000));
    long before = __atomic_load_n(&madvise_calls, __ATOMIC_RELAXED);
    for (size_t i = 0; i < LENGTH(blocks); i++) shmem_free(blocks[i]);
    long calls = __atomic_load_n(&madvise_calls, __ATOMIC_RELAXED) - before;
    doing("%ld calls", calls);
    CHECK(calls > 0 && calls < 2 * (long)LENGTH(blocks));
    shmem_finalize();
}

/* The search for pages to promote runs five times a second, and must still find the full one at the far end. */
SCENARIO(a_sparse_block_is_not_searched) {
    size_t length = 400 * GIB;
    start();
    char *block = shmem_malloc(length);
    CHECK(block);
    for (int i = 0; i < 8; i++) {
        block[i * 64 * KIB] = 1;
        usleep(100000);
    }
    long before = __atomic_load_n(&madvise_calls, __ATOMIC_RELAXED);
    memset(block + length - 8 * MIB, 1, 4 * MIB);
    while (__atomic_load_n(&madvise_calls, __ATOMIC_RELAXED) == before) usleep(20000);
    long calls = __atomic_load_n(&mincore_calls, __ATOMIC_RELAXED);
    doing("%ld calls", calls);
    CHECK(calls < 400);
    shmem_finalize();
}

/* The members' gaps alternate. The team must not try them one by one for ever, nor miss a common one in a full heap. */
SCENARIO(members_have_different_gaps) {
    enum { SLOTS = 200 };
    void *slots[SLOTS];
    start();
    fail_an_allocation_quietly();
    for (int i = 0; i < SLOTS; i++) CHECK(slots[i] = shmemx_local_malloc(KIB));
    for (int i = 0; i < SLOTS - 1; i++)
        if (i == SLOTS - 10 || (i < SLOTS - 20 && i % n_pes == me)) shmemx_local_free(slots[i]);
    CHECK(shmemx_team_malloc(SHMEM_TEAM_WORLD, KIB) == (char *)slots[SLOTS - 1] - KIB);
    for (size_t size = MIB; size >= KIB; size /= 2)
        while (shmem_malloc(size)) continue;
    CHECK(shmemx_team_malloc(SHMEM_TEAM_WORLD, KIB) == slots[SLOTS - 10]);
    shmem_finalize();
}
