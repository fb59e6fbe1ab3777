/* What happens at the limits of memory. */
#include "../cases.h"

#include <shmemx.h>
#include <sys/stat.h>

/* The argument names the routine whose failure comes first. Only that one is explained. */
SCENARIO(allocations_fail) {
    size_t too_much = (size_t)1 << 50;
    start();
    void *blocks[n_pes];
    if (strcmp(argument, "shmemx_team_malloc") == 0) CHECK(!shmemx_team_malloc(SHMEM_TEAM_WORLD, too_much));
    if (strcmp(argument, "shmemx_group_malloc") == 0)
        CHECK(shmemx_group_malloc(SHMEM_TEAM_WORLD, me == n_pes - 1 ? too_much : 8, blocks) != 0);
    if (strcmp(argument, "shmem_realloc") == 0) CHECK(!shmem_realloc(symmetric(8), too_much));
    CHECK(!shmem_malloc(too_much) && !shmem_calloc(too_much, 1) && !shmemx_local_malloc(too_much));
    shmem_finalize();
}

SCENARIO(nothing_but_a_start) {
    start();
    shmem_finalize();
}

/* The bytes that the kernel has charged for this PE's segment. */
static size_t charged(void) {
    for (int fd = 3; fd < 256; fd++) {
        char path[40], target[40] = "";
        struct stat status;
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "memfd:ferrite ") && !fstat(fd, &status))
            return status.st_blocks * 512;
    }
    fail(__FILE__, __LINE__, "the segment has a descriptor");
}

static void touch_is_free(char *block, size_t length) {
    size_t before = charged();
    CHECK(block);
    memset(block, 1, length);
    /* Freed pages may go back meanwhile. */
    CHECK(charged() <= before);
}

/* For a kernel that says it is strict, and has 200 MiB left. Whatever is handed out has been charged already. */
SCENARIO(a_strict_kernel) {
    static char variable[5 * MIB];
    start();
    touch_is_free(variable, sizeof variable);
    CHECK(!shmem_malloc(200 * MIB) && !shmem_calloc(200, MIB) && !shmemx_local_malloc(200 * MIB));
    CHECK(!shmemx_team_malloc(SHMEM_TEAM_WORLD, 200 * MIB));
    for (int round = 0; round < 2; round++) {
        char *large = shmem_malloc(40 * MIB), *grown = shmem_malloc(100), *small[6];
        touch_is_free(large, 40 * MIB);
        CHECK(!shmem_realloc(grown, 200 * MIB));
        touch_is_free(grown = shmem_realloc(grown, MIB + MIB / 2), MIB + MIB / 2);
        /* Its pages go back to the system, and small blocks then take its place. */
        shmem_free(large);
        for (int i = 0; i < 6; i++) touch_is_free(small[i] = i % 2 ? shmem_malloc(MIB) : shmem_calloc(MIB, 1), MIB);
        for (int i = 0; i < 6; i++) shmem_free(small[i]);
        shmem_free(grown);
        touch_is_free(shmemx_local_malloc(MIB), MIB);
        touch_is_free(shmemx_team_malloc(SHMEM_TEAM_WORLD, MIB), MIB);
    }
    shmem_finalize();
}

SCENARIO(an_alignment_is_impossible) {
    start();
    CHECK(!shmem_align((size_t)1 << 60, 8) && shmem_align(4 * MIB, 8));
    shmem_finalize();
}

/* Pages of hugetlbfs are taken when they are allocated, so a lack of them is no SIGBUS. */
SCENARIO(the_pool_runs_out) {
    start();
    for (char *block; (block = shmem_malloc(64 * MIB));) shmem_char_p(block + 63 * MIB, 1, right);
    shmem_finalize();
}
