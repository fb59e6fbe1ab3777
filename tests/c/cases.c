/* The main function and the helpers that cases.h declares. */
#include "cases.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>

static struct test_case {
    const char *file, *name;
    void (*run)(void);
    bool is_scenario;
} cases[256];
static size_t case_count;

const char *argument;
int me = -1, n_pes, left, right;

static const char *running = "";
static _Thread_local char step[200];
static uint64_t seed, draws;
static void *blocks[32];
static shmem_team_t teams[32];
static size_t block_count, team_count;

void register_case(const char *file, const char *name, void (*run)(void), bool is_scenario) {
    CHECK(case_count < LENGTH(cases));
    cases[case_count++] = (struct test_case){basename(file), name, run, is_scenario};
}

void start(void) {
    int provided;
    CHECK_EQUAL(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    CHECK_EQUAL(provided, SHMEM_THREAD_MULTIPLE);
    me = shmem_my_pe();
    n_pes = shmem_n_pes();
    left = (me + n_pes - 1) % n_pes;
    right = (me + 1) % n_pes;
}

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "FAILED on PE %d of %d, in %s (%s), seed %llu: %s:%d: %s\n", me, n_pes, running, step,
            (unsigned long long)seed, basename(file), line, condition);
    _exit(99);
}

void doing(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(step, sizeof step, format, arguments);
    va_end(arguments);
}

void check_equal(const char *file, int line, const char *what, long long found, long long expected) {
    if (found == expected) return;
    char text[300];
    snprintf(text, sizeof text, "%s is %lld, not %lld", what, found, expected);
    fail(file, line, text);
}

uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a + 1) * 0x9E3779B97F4A7C15u + b;
    for (int i = 0; i < 2; i++) x = (x ^ x >> 31) * 0xD6E8FEB86659FD93u;
    return x ^ x >> 32;
}

/* The pattern is a series of words, a fixed step apart, that starts at a point which the tag picks. */
#define PATTERN_STEP 0x9E3779B97F4A7C15u

void fill(void *bytes, size_t length, uint64_t tag) {
    uint64_t word = mix(tag, 0);
    size_t at = 0;
    for (; at + 8 <= length; at += 8, word += PATTERN_STEP) memcpy((char *)bytes + at, &word, 8);
    memcpy((char *)bytes + at, &word, length - at);
}

size_t filled_length(const void *bytes, size_t length, uint64_t tag) {
    uint64_t word = mix(tag, 0);
    size_t at = 0;
    for (; at + 8 <= length && memcmp((const char *)bytes + at, &word, 8) == 0; at += 8) word += PATTERN_STEP;
    return at + equal_length((const char *)bytes + at, &word, length - at < 8 ? length - at : 8);
}

size_t run_length(const void *bytes, size_t length, uint8_t value) {
    const uint8_t *first = bytes;
    return length == 0 || *first != value ? 0 : 1 + equal_length(first, first + 1, length - 1);
}

size_t equal_length(const void *a, const void *b, size_t length) {
    if (memcmp(a, b, length) == 0) return length;
    size_t at = 0;
    while (at < length - 1 && ((const char *)a)[at] == ((const char *)b)[at]) at++;
    return at;
}

static size_t setting(const char *name, size_t usual) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 0) : usual;
}

size_t draw(size_t bound) { return mix(seed, draws++) % bound; }

size_t draw_length(size_t most) {
    size_t scale = (size_t)2 << draw(64 - __builtin_clzll(most | 1));
    return draw((scale < most ? scale : most) + 1);
}

size_t largest(void) { return setting("TEST_LARGEST", 4 * MIB + 40); }

int rounds(int usual) { return (usual * setting("TEST_PERCENT", 100) + 99) / 100; }

void *symmetric(size_t bytes) {
    void *block = shmem_calloc(bytes, 1);
    CHECK(block && block_count < LENGTH(blocks));
    return blocks[block_count++] = block;
}

void fail_an_allocation_quietly(void) {
    int saved = dup(STDERR_FILENO), nowhere = open("/dev/null", O_WRONLY);
    CHECK(saved >= 0 && dup2(nowhere, STDERR_FILENO) >= 0);
    void *block = shmem_malloc(SIZE_MAX / 2);
    CHECK(dup2(saved, STDERR_FILENO) >= 0 && !block);
    close(saved);
    close(nowhere);
}

shmem_team_t team_of(int first, int stride, int size) {
    CHECK(team_count < LENGTH(teams));
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, first, stride, size, NULL, 0, &teams[team_count]), 0);
    return teams[team_count++];
}

shmem_team_t reversed_team(void) { return team_of(n_pes - 1, -1, n_pes); }

struct thread {
    pthread_t handle;
    void (*body)(int);
    int number;
};

static void *run_thread(void *thread) {
    struct thread *self = thread;
    self->body(self->number);
    return NULL;
}

void in_threads(int count, void (*body)(int)) {
    struct thread threads[count];
    for (int i = 0; i < count; i++) {
        threads[i] = (struct thread){.body = body, .number = i};
        CHECK_EQUAL(pthread_create(&threads[i].handle, NULL, run_thread, &threads[i]), 0);
    }
    for (int i = 0; i < count; i++) pthread_join(threads[i].handle, NULL);
}

void poll_until(const long *word, long value) {
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != value) sched_yield();
}

size_t memory_figure(const char *name) { return figure_in("/proc/self/status", name); }

size_t figure_in(const char *path, const char *name) {
    FILE *status = fopen(path, "r");
    char line[256];
    do CHECK(status && fgets(line, sizeof line, status));
    while (strncmp(line, name, strlen(name)) != 0);
    fclose(status);
    return strtoull(strchr(line, ':') + 1, NULL, 10) * KIB;
}

size_t resident_bytes(const void *start, size_t length) {
    size_t page = sysconf(_SC_PAGESIZE), pages = length / page, resident = 0;
    unsigned char *present = malloc(pages);
    CHECK_EQUAL(mincore((void *)((uintptr_t)start / page * page), pages * page, present), 0);
    for (size_t i = 0; i < pages; i++) resident += present[i] & 1;
    free(present);
    return resident * page;
}

static void run_case(const struct test_case *chosen) {
    running = chosen->name;
    draws = step[0] = 0;
    if (me == 0) {
        printf("%s\n", running);
        fflush(stdout);
    }
    shmem_barrier_all();
    chosen->run();
    shmem_barrier_all();
    while (team_count) shmem_team_destroy(teams[--team_count]);
    while (block_count) shmem_free(blocks[--block_count]);
}

static bool is_selected(const struct test_case *candidate, const char *name) {
    size_t length = strlen(name);
    bool in_file = strncmp(candidate->file, name, length) == 0 && candidate->file[length] == '.';
    return !candidate->is_scenario && (in_file || strcmp(candidate->name, name) == 0);
}

int main(int count, char **names) {
    CHECK(count > 1);
    seed = setting("TEST_SEED", 1);
    for (size_t i = 0; i < case_count; i++) {
        if (!cases[i].is_scenario || strcmp(cases[i].name, names[1]) != 0) continue;
        running = names[1];
        argument = names[2];
        cases[i].run();
        if (me == 0) puts("passed");
        return 0;
    }

    start();
    while (*++names) {
        bool is_known = false;
        for (size_t i = 0; i < case_count; i++) {
            if (!is_selected(&cases[i], *names)) continue;
            is_known = true;
            run_case(&cases[i]);
        }
        doing("%s", *names);
        CHECK(is_known);
    }
    shmem_finalize();
    if (me == 0) puts("passed");
    return 0;
}
