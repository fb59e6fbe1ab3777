/* Where pages lie, on a machine whose CPU 0 is node 0 and CPU 1 node 1. The argument says whether shared memory can have
 * "huge" pages there, or only "small" ones. */
#include "../c/cases.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SIZE (24 * MIB)
#define HUGE_PAGE (2 * MIB)
/* A range that is busy while it is promoted stays small. */
#define MOSTLY (SIZE - 2 * HUGE_PAGE)

/* The part that is used shares no huge page with another variable. */
static char variable[SIZE + HUGE_PAGE];

static char *aligned_variable(void) { return variable + -(uintptr_t)variable % HUGE_PAGE; }

static void run_on(int cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

static int percent_on_node_1(const char *start, size_t length) {
    int pages = 0, found = 0;
    for (size_t at = 0; at < length; at += 17 * 4 * KIB, pages++) {
        int node;
        CHECK(syscall(SYS_get_mempolicy, &node, NULL, 0, start + at, MPOL_F_NODE | MPOL_F_ADDR) == 0);
        found += node;
    }
    return 100 * found / pages;
}

/* The bytes of a range's mappings that have huge pages. A page that has been collapsed counts after its next touch. */
static size_t huge_bytes(const volatile char *start) {
    for (size_t at = 0; at < SIZE; at += HUGE_PAGE) (void)start[at];
    char line[400];
    size_t total = 0, from = 0, to = 0, first, last, kib;
    FILE *maps = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, maps)) {
        bool is_huge = strstr(line, "PmdMapped:") || strstr(line, "AnonHugePages:") || strstr(line, "_Hugetlb:");
        if (sscanf(line, "%zx-%zx ", &first, &last) == 2) from = first, to = last;
        else if (is_huge && from < (size_t)start + SIZE && (size_t)start < to && sscanf(line, "%*s %zu", &kib) == 1)
            total += kib * KIB;
    }
    fclose(maps);
    return total;
}

/* Waits for any promotion, which must move nothing. */
static void expect(const char *what, char *start, bool is_huge, int first_half, int second_half) {
    for (int i = 0; i < (is_huge ? 200 : 6) && huge_bytes(start) < MOSTLY; i++) usleep(100000);
    int found[] = {percent_on_node_1(start, SIZE / 2), percent_on_node_1(start + SIZE / 2, SIZE / 2)};
    size_t huge = huge_bytes(start);
    printf("%-26s on node 1: %3d%% and %3d%% of its halves; huge: %zu MiB\n", what, found[0], found[1], huge / MIB);
    int slack = first_half == 50 ? 10 : 0;
    CHECK(abs(found[0] - first_half) <= slack && abs(found[1] - second_half) <= slack && (!is_huge || huge >= MOSTLY));
}

static bool has_huge_pages(void) { return strcmp(argument, "huge") == 0; }

SCENARIO(first_touch_decides) {
    run_on(0);
    start();
    char *block = shmem_malloc(SIZE), *array = aligned_variable();
    for (int half = 0; half < 2; half++) {
        run_on(half);
        memset(block + half * SIZE / 2, 1, SIZE / 2);
        memset(array + half * SIZE / 2, 1, SIZE / 2);
    }
    expect("first touch, heap", block, has_huge_pages(), 0, 100);
    /* A PE that is alone can always have what a plain program has. */
    expect("first touch, variable", array, true, 0, 100);
    shmem_finalize();
}

SCENARIO(pages_are_interleaved) {
    start();
    expect("interleaved, heap", memset(shmem_malloc(SIZE), 1, SIZE), has_huge_pages(), 50, 50);
    expect("interleaved, variable", memset(aligned_variable(), 1, SIZE), has_huge_pages(), 50, 50);
    shmem_finalize();
}

SCENARIO(pages_follow_the_binding) {
    start();
    char *block = shmem_malloc(SIZE);
    CHECK_EQUAL(resident_bytes(block, SIZE), has_huge_pages() ? SIZE : 0);
    expect("bound to node 1, heap", memset(block, 1, SIZE), has_huge_pages(), 100, 100);
    shmem_finalize();
}

/* PE 0 is bound to the memory of node 1, and PE 1 to that of node 0. Each is the first to touch the other's. */
SCENARIO(the_owners_policy_holds) {
    start();
    char *small = shmem_malloc(MIB), *block = shmem_malloc(SIZE), *array = aligned_variable();
    memset(shmem_ptr(small, right), 1, MIB);
    memset(shmem_ptr(block, right), 1, SIZE);
    /* The aligned part lies elsewhere in each PE's copy. */
    memset(shmem_ptr(variable, right), 1, sizeof variable);
    shmem_barrier_all();
    int expected = 100 * (1 - me);
    CHECK_EQUAL(percent_on_node_1(small, MIB), expected);
    expect("neighbour's touch, heap", block, has_huge_pages(), expected, expected);
    expect("neighbour's touch, array", array, has_huge_pages(), expected, expected);
    /* The neighbour's page tables are as small as the owner's. */
    CHECK(!has_huge_pages() || huge_bytes(shmem_ptr(block, right)) >= SIZE);
    shmem_barrier_all();
    shmem_finalize();
}

static size_t free_in_pool(void) { return figure_in("/proc/meminfo", "HugePages_Free") / KIB * HUGE_PAGE; }

/* The pool has 160 MiB. */
SCENARIO(the_heap_comes_from_the_pool) {
    start();
    char *block = shmem_calloc(2 * SIZE, 1);
    CHECK(block && huge_bytes(block) >= SIZE && block[SIZE] == 0);
    shmem_barrier_all();
    shmem_char_p(block + SIZE, 1 + me, right);
    shmem_barrier_all();
    int status;
    pid_t child = fork();
    if (child == 0) _exit(block[SIZE]++);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 1 + left);
    CHECK_EQUAL(block[SIZE], 1 + left);

    CHECK(!shmem_malloc(2 * SIZE));
    shmem_free(block);
    shmem_barrier_all();
    CHECK(free_in_pool() >= 150 * MIB);
    shmem_barrier_all();
    CHECK((block = shmem_calloc(3 * SIZE, 1)) && shmem_char_g(block + SIZE, right) == 0);
    shmem_finalize();
}
