/* The program's buffers, and the memory that a PE uses beyond them. */
#include "program.h"

#define MAX_LARGEST (16 * MIB)
#define GUARD 64

static _Alignas(64) char globals[2][MAX_LARGEST + SLACK];
static char *buffers[2][3];
char *notes[3];
static size_t memory_at_start;

/* The PE's private memory, and what it uses of its own segment. Its neighbours' segments count for them. */
static size_t memory_in_use(void) {
    static unsigned long own_segment;
    unsigned long start, end, inode = 0, kib, total = 0;
    char line[512];
    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        if (line[0] == 'R' && inode == own_segment && sscanf(line, "Rss: %lu", &kib) == 1) total += kib;
        if (line[0] >= 'A' && line[0] <= 'Z') continue;
        if (sscanf(line, "%lx-%lx %*s %*s %*s %lu", &start, &end, &inode) != 3 || own_segment) continue;
        if ((uintptr_t)buffers[DEST][HEAP] - start >= end - start) continue;
        CHECK(inode != 0);
        own_segment = inode;
        total = 0;
        rewind(maps);
    }
    fclose(maps);
    return total * KIB + memory_figure("RssAnon");
}

void make_buffers(void) {
    size_t length = largest() + SLACK;
    CHECK(largest() <= MAX_LARGEST && n_pes <= MAX_PES);
    if (notes[0]) return;
    for (enum side side = SOURCE; side <= DEST; side++) {
        buffers[side][HEAP] = shmem_align(64, length);
        buffers[side][GLOBAL] = globals[side];
        buffers[side][PRIVATE] = malloc(length);
        for (enum place place = HEAP; place <= PRIVATE; place++) {
            CHECK(buffers[side][place]);
            memset(buffers[side][place], FILLER, length);
        }
    }
    for (size_t i = 0; i < LENGTH(notes); i++) {
        CHECK((notes[i] = malloc(length)));
        memset(notes[i], FILLER, length);
    }
    /* What the provider needs for a connection is not the library's to bound. */
    shmem_barrier_all();
    for (int pe = 0; pe < n_pes; pe++) CHECK_EQUAL(shmem_uchar_g((unsigned char *)buffers[DEST][HEAP], pe), FILLER);
    shmem_barrier_all();
    memory_at_start = memory_in_use();
    CHECK(memory_at_start >= 9 * length);
}

void check_memory(size_t most) {
    const char *pinned = getenv("TEST_PINNED");
    if (pinned) most += strtoull(pinned, NULL, 0);
    size_t now = memory_in_use();
    if (now <= memory_at_start + most) return;
    describe(", memory has grown by %zu KiB", (now - memory_at_start) / KIB);
    CHECK(now <= memory_at_start + most);
}

char *buffer(enum side side, enum place place) { return buffers[side][place]; }

char *pick_symmetric(enum side side, size_t alignment) {
    enum place place = pick(2);
    describe(" %s", place == HEAP ? "heap" : "global");
    return buffers[side][place] + GUARD + pick(2) * pick(16) * alignment;
}

char *pick_anywhere(enum side side, size_t alignment) {
    uint64_t own = mix(pick(SIZE_MAX), me);
    enum place place = pick(2) ? PRIVATE : own % 3;
    describe(" %s", place == PRIVATE ? "private" : "own");
    return buffers[side][place] + GUARD + own / 3 % 16 * alignment;
}

void clear(char *dest, size_t length) { memset(dest - GUARD, FILLER, length + 2 * GUARD); }

void check_surroundings(const char *dest, size_t length) {
    CHECK_UNTOUCHED(dest - GUARD, GUARD);
    CHECK_UNTOUCHED(dest + length, GUARD);
}
