/* Global variables as symmetric memory. Built in several ways: PIE or not, and with either library. */
#include "../cases.h"

#include <fcntl.h>
#include <shmemx.h>
#include <sys/stat.h>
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

/* Each PE's program lies at its own address, so these constants differ between PEs. */
CASE(a_constant_is_the_targets) {
    static const long *volatile variable = table;
    const long *theirs, *got[2];
    shmem_getmem(&theirs, (const void *)&variable, sizeof theirs, right);
#ifdef TEXT_RELOCATIONS
    extern const unsigned long word[1] __attribute__((visibility("hidden")));
    __asm__(".pushsection .rodata; .balign 8; word: .quad table; .popsection");
#else
    const unsigned long *word = (const unsigned long *)&relocated.pointer;
#endif
    CHECK_EQUAL(shmem_ulong_g(word, right), theirs);
    CHECK_EQUAL(shmem_ulong_atomic_fetch(word, right), theirs);
    shmem_getmem_nbi(&got[0], word, sizeof *word, right);
    shmem_iget64(&got[1], word, 1, 1, 1, right);
    shmem_quiet();
    CHECK(got[0] == theirs && got[1] == theirs);
    const long *const *direct = shmem_ptr(word, right);
    CHECK_EQUAL(direct != NULL, shmem_team_translate_pe(SHMEM_TEAM_WORLD, right, SHMEM_TEAM_SHARED) >= 0);
    CHECK(!direct || *direct == theirs);
    CHECK(shmem_ptr(word, me) == word);
}

CASE(a_pe_that_does_not_exist_has_no_pointer) {
    const void *addresses[] = {&zeroed, table, &relocated, symmetric(8)};
    for (size_t i = 0; i < LENGTH(addresses); i++)
        CHECK(!shmem_ptr(addresses[i], n_pes) && !shmem_ptr(addresses[i], -1));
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

/* The child sees the globals as they were at the call, and what it does to them or the heap stays its own. */
static void fork_a_child(long *heap) {
    int go[2];
    CHECK_EQUAL(pipe(go), 0);
    inherited = huge[GIB / 3] = 5;
    if (heap) *heap = 8;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(go[0], &(char){0}, 1) == 1 && inherited == 5 && huge[GIB / 3] == 5 && set_by_handler);
        inherited = huge[GIB / 3] = 9;
        if (heap) CHECK_EQUAL((*heap)++, 8);
        pid_t grandchild = fork();
        if (grandchild == 0) exit(heap && (*heap)++ != 9 ? 1 : inherited++);
        expect_status(grandchild, 9);
        if (heap) CHECK_EQUAL(*heap, 9);
        exit(inherited - 9);
    }
    inherited = 6;
    CHECK_EQUAL(write(go[1], "", 1), 1);
    expect_status(child, 0);
    CHECK(inherited == 6 && huge[GIB / 3] == 5 && !set_by_handler);
    if (heap) CHECK_EQUAL(*heap, 8);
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
    long *own = shmemx_local_malloc(sizeof *own);
    fork_a_child(own);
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

/* The descriptors of this process's segments. The launcher's is left alone. */
static int segments[8], segment_count;

static void find_segments(void) {
    segment_count = 0;
    for (int fd = 3; fd < 256; fd++) {
        char path[40], target[40] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "memfd:ferrite "))
            segments[segment_count++] = fd;
    }
    CHECK(segment_count > 0);
}

/* Does what a program does that closes all descriptors, and then perhaps opens files. */
static void lose_segments(bool replace) {
    find_segments();
    for (int i = 0; i < segment_count; i++) {
        FILE *file = tmpfile();
        CHECK(file && write(fileno(file), "results\n", 8) == 8);
        CHECK(replace ? dup2(fileno(file), segments[i]) >= 0 : close(segments[i]) == 0);
        fclose(file);
    }
}

static void check_replacements(void) {
    for (int i = 0; i < segment_count; i++) {
        struct stat status;
        CHECK(fstat(segments[i], &status) == 0 && status.st_size == 8 && lseek(segments[i], 0, SEEK_CUR) == 8);
    }
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

/* The argument is "closed", "replaced", or "threads", in which the variables cannot move again. */
SCENARIO(the_program_takes_our_descriptors) {
    bool replace = strcmp(argument, "closed") != 0, threads = strcmp(argument, "threads") == 0;
    pthread_atfork(NULL, NULL, child_handler);
    huge[GIB / 2] = 3;
    lose_segments(replace);
    fork_a_child(NULL);
    if (threads) CHECK_EQUAL(pthread_create(&(pthread_t){0}, NULL, idle, NULL), 0);
    start();
    if (replace) check_replacements();
    CHECK(shmem_long_g(&initialized, right) == 42 && shmem_char_g(&huge[GIB / 2], right) == 3);
    bool is_neighbour = shmem_team_translate_pe(SHMEM_TEAM_WORLD, right, SHMEM_TEAM_SHARED) >= 0;
    if (!threads) CHECK_EQUAL(shmem_ptr(&initialized, right) != NULL, is_neighbour);

    long *heap = symmetric(sizeof *heap);
    lose_segments(replace);
    fork_a_child(heap);
    if (replace) check_replacements();
    CHECK(resident_bytes(huge, GIB) < 32 * MIB);
    shmem_finalize();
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
