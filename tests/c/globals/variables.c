/* Global variables as symmetric memory. Built in several ways: PIE or not, and with either library. */
#include "../cases.h"

#include <sys/wait.h>

long initialized = 42, zeroed;
static long constructed;
static char huge[GIB];
static const long table[1000] = {11, 22, [999] = 33};
/* Under PIE this needs relocating, which puts it in yet another segment. */
static const struct {
    const long *pointer;
    long number;
} relocated = {table, 44};

__attribute__((constructor(101))) static void construct(void) { constructed = 7; }

CASE(every_kind_of_global) {
    long *words[] = {&initialized, &zeroed, &constructed}, values[] = {42, 0, 7};
    for (size_t i = 0; i < LENGTH(words); i++) {
        CHECK_EQUAL(shmem_long_atomic_swap(words[i], 100 + me, right), values[i]);
        shmem_barrier_all();
        CHECK_EQUAL(*words[i], 100 + left);
        long *direct = shmem_ptr(words[i], right);
        CHECK_EQUAL(direct != NULL, shmem_team_translate_pe(SHMEM_TEAM_WORLD, right, SHMEM_TEAM_SHARED) >= 0);
        if (direct) CHECK_EQUAL(*direct, 100 + me);
    }
}

CASE(constants_can_be_read) {
    long copy[LENGTH(table)];
    shmem_long_get(copy, table, LENGTH(table), right);
    CHECK_SAME(copy, table, sizeof table);
    shmem_long_iget(copy, table, 1, 999, 2, right);
    CHECK(copy[0] == 11 && copy[1] == 33);
    CHECK_EQUAL(shmem_long_g(&relocated.number, right), 44);
    CHECK(shmem_addr_accessible(table, right));
}

CASE(a_huge_array_costs_only_what_is_used) {
    for (size_t at = 0; at < GIB; at += GIB / 4) shmem_char_p(&huge[at + GIB / 4 - 1], 1 + me, right);
    shmem_barrier_all();
    for (size_t at = 0; at < GIB; at += GIB / 4) CHECK_EQUAL(huge[at + GIB / 4 - 1], 1 + left);
    CHECK(resident_bytes(huge, GIB) < 32 * MIB);
}

static void expect_status(pid_t child, int expected) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    CHECK_EQUAL(WEXITSTATUS(status), expected);
}

static long inherited, set_by_handler;
static void child_handler(void) { set_by_handler = 1; }

/* The child sees the globals as they were at the call, and what it does to them stays its own. */
static void fork_a_child(long *heap) {
    int go[2];
    CHECK_EQUAL(pipe(go), 0);
    inherited = huge[GIB / 3] = 5;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(go[0], &(char){0}, 1) == 1 && inherited == 5 && huge[GIB / 3] == 5 && set_by_handler);
        inherited = huge[GIB / 3] = 9;
        if (heap) *heap = 9;
        pid_t grandchild = fork();
        if (grandchild == 0) exit(inherited++);
        expect_status(grandchild, 9);
        exit(inherited - 9);
    }
    inherited = 6;
    CHECK_EQUAL(write(go[1], "", 1), 1);
    expect_status(child, 0);
    CHECK(inherited == 6 && huge[GIB / 3] == 5 && !set_by_handler);
    close(go[0]);
    close(go[1]);
}

SCENARIO(forks) {
    pthread_atfork(NULL, NULL, child_handler);
    fork_a_child(NULL);
    start();
    long *heap = symmetric(sizeof *heap);
    CHECK_EQUAL(shmem_long_g(&inherited, right), 6);
    shmem_barrier_all();
    fork_a_child(heap);
    CHECK_EQUAL(*heap, 9);
    CHECK_EQUAL(WEXITSTATUS(system("exit 3")), 3);
    CHECK(resident_bytes(huge, GIB) < 32 * MIB);

    /* The parent is still a PE, and its globals still symmetric. */
    shmem_barrier_all();
    shmem_long_atomic_add(&inherited, 1 + me, right);
    shmem_barrier_all();
    CHECK_EQUAL(inherited, 7 + left);
    shmem_finalize();
    fork_a_child(NULL);
}

static long counted, stop;

/* Thread 0 starts the library while thread 1 counts in a global, and in a local to compare it with. */
static void start_or_count(int thread) {
    if (thread == 0) {
        while (!__atomic_load_n(&counted, __ATOMIC_RELAXED)) sched_yield();
        start();
        __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
        return;
    }
    for (long count = 0; !__atomic_load_n(&stop, __ATOMIC_RELAXED); count++) {
        CHECK_EQUAL(__atomic_fetch_add(&counted, 1, __ATOMIC_RELAXED), count);
        if (count % 1000 == 0) sched_yield();
    }
}

SCENARIO(threads_run_before_init) {
    in_threads(2, start_or_count);
    shmem_barrier_all();
    CHECK_EQUAL(shmem_long_g(&stop, right), 1);
    shmem_finalize();
}
