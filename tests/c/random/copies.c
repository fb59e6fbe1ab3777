/* Barriers, and the collectives that copy. Each overwrites its source as soon as it may, to show up a late reader. */
#include "program.h"

void sync_team(const struct step *step) {
    if (IS_SET(step->team)) shmem_sync(SET_OF(step), step->sync);
    else CHECK_EQUAL(shmem_team_sync(step->team->handle), 0);
}

void meet(const struct step *step) {
    /* How many meetings this PE has entered with each other, and how many each has told it of. */
    static long entered[MAX_PES], told[MAX_PES];
    const struct team *team = step->team;
    int shift = pick(team->size), next = team->pes[(team->rank + shift) % team->size];
    int previous = team->pes[(team->rank + team->size - shift) % team->size];
    bool completes = (IS_SET(team) || team->handle == SHMEM_TEAM_WORLD) && pick(2);
    for (int rank = 0; rank < team->size; rank++) shmem_long_atomic_inc(&entered[team->pes[rank]], me);
    shmem_quiet();
    if (completes) {
        shmem_long_atomic_set(&told[me], entered[next], next);
        if (IS_SET(team)) shmem_barrier(SET_OF(step), step->sync);
        else shmem_barrier_all();
        CHECK(shmem_long_atomic_fetch(&told[previous], me) >= entered[previous]);
    } else {
        sync_team(step);
    }
    CHECK(shmem_long_atomic_fetch(&entered[me], previous) >= entered[previous]);
}

/* How a step calls its collective: on an active set in words, or on a team in bytes, with symmetric buffers or any. */
struct call {
    enum { WORDS_32, WORDS_64, STANDARD, ANY_MEMORY } form;
    size_t size;
    char *dest, *source;
};

static struct call pick_call(const struct step *step) {
    struct call call = {.form = (IS_SET(step->team) ? WORDS_32 : STANDARD) + pick(2)};
    call.size = call.form == WORDS_32 ? 4 : call.form == WORDS_64 ? 8 : 1;
    call.dest = (call.form == ANY_MEMORY ? pick_anywhere : pick_symmetric)(DEST, call.size);
    call.source = (call.form == ANY_MEMORY ? pick_anywhere : pick_symmetric)(SOURCE, call.size);
    return call;
}

#define CALL(name, step, call, ...)                                                                                    \
    switch (call.form) {                                                                                               \
    case WORDS_32: shmem_##name##32(call.dest, call.source, __VA_ARGS__, SET_OF(step), step->sync); break;             \
    case WORDS_64: shmem_##name##64(call.dest, call.source, __VA_ARGS__, SET_OF(step), step->sync); break;             \
    case STANDARD: CHECK(shmem_##name##mem(step->team->handle, call.dest, call.source, __VA_ARGS__) == 0); break;      \
    case ANY_MEMORY: CHECK(shmemx_##name##mem(step->team->handle, call.dest, call.source, __VA_ARGS__) == 0); break;   \
    }

/* The tag of what one member gives to another. What goes to all is tagged as going to member 0. */
static uint64_t block_tag(const struct step *step, int from, int to) { return mix(step->tag, from * MAX_PES + to); }

static void reuse_source(char *source, size_t length, uint64_t tag) {
    CHECK_FILLED(source, length, tag);
    memset(source, 0, length);
}

void broadcast(const struct step *step) {
    struct call call = pick_call(step);
    size_t count = elements(step, call.size, 1), length = count * call.size;
    bool is_root = step->team->rank == step->root, in_place = pick(4) == 0;
    uint64_t own = block_tag(step, step->team->rank, 0);
    if (in_place) call.source = call.dest;
    describe(" of %zu bytes from %d%s", length, step->root, in_place ? " in place" : "");
    clear(call.dest, length);
    fill(call.source, length, own);
    CALL(broadcast, step, call, count, step->root)
    if (!in_place) reuse_source(call.source, length, own);
    if (IS_SET(step->team) && is_root && !in_place) CHECK_UNTOUCHED(call.dest, length);
    else CHECK_FILLED(call.dest, length, block_tag(step, step->root, 0));
    check_surroundings(call.dest, length);
}

/* A block's own length where they vary: the most, none, or any. */
static size_t varied(uint64_t tag, size_t most) { return tag % 4 < 2 ? most : tag % 4 == 2 ? 0 : tag / 4 % (most + 1); }

static void gather(const struct step *step, bool lengths_vary) {
    const struct team *team = step->team;
    struct call call = pick_call(step);
    size_t most = elements(step, call.size, team->size), lengths[MAX_PES], total = 0;
    for (int rank = 0; rank < team->size; rank++) {
        lengths[rank] = (lengths_vary ? varied(block_tag(step, rank, 0), most) : most) * call.size;
        total += lengths[rank];
    }
    size_t own = lengths[team->rank];
    describe(" of %zu bytes, %zu in all", own, total);
    clear(call.dest, total);
    fill(call.source, own, block_tag(step, team->rank, 0));
    if (lengths_vary) {
        CALL(collect, step, call, own / call.size)
    } else {
        CALL(fcollect, step, call, most)
    }
    reuse_source(call.source, own, block_tag(step, team->rank, 0));
    const char *block = call.dest;
    for (int rank = 0; rank < team->size; block += lengths[rank++])
        CHECK_FILLED(block, lengths[rank], block_tag(step, rank, 0));
    check_surroundings(call.dest, total);
}

void collect(const struct step *step) { gather(step, true); }

void fcollect(const struct step *step) { gather(step, false); }

void alltoall(const struct step *step) {
    const struct team *team = step->team;
    struct call call = pick_call(step);
    size_t count = elements(step, call.size, team->size), length = count * call.size;
    describe(" of %zu bytes each", length);
    clear(call.dest, length * team->size);
    for (int to = 0; to < team->size; to++) fill(call.source + to * length, length, block_tag(step, team->rank, to));
    CALL(alltoall, step, call, count)
    for (int rank = 0; rank < team->size; rank++)
        reuse_source(call.source + rank * length, length, block_tag(step, team->rank, rank));
    for (int rank = 0; rank < team->size; rank++)
        CHECK_FILLED(call.dest + rank * length, length, block_tag(step, rank, team->rank));
    check_surroundings(call.dest, length * team->size);
}

/* Lays out a block's elements `stride` elements apart. */
static void spread(char *to, size_t stride, size_t count, size_t size, uint64_t tag) {
    fill(notes[0], count * size, tag);
    for (size_t i = 0; i < count; i++) {
        if (size == 4) memcpy(to + i * stride * 4, notes[0] + i * 4, 4);
        else memcpy(to + i * stride * 8, notes[0] + i * 8, 8);
    }
}

void alltoall_strided(const struct step *step) {
    const struct team *team = step->team;
    size_t size = 4 << pick(2), to = 1 + pick(3), from = 1 + pick(3);
    size_t count = elements(step, size, team->size * (to > from ? to : from)), length = count * size;
    void *dest = pick_symmetric(DEST, size), *source = pick_symmetric(SOURCE, size);
    describe(" of %zu times %zu bytes, strides %zu and %zu", count, size, to, from);
    size_t span = length * to * team->size;
    char *expected = memset(notes[1], FILLER, span);
    for (int rank = 0; rank < team->size; rank++) {
        spread((char *)source + rank * length * from, from, count, size, block_tag(step, team->rank, rank));
        spread(expected + rank * length * to, to, count, size, block_tag(step, rank, team->rank));
    }
    clear(dest, span);
    if (IS_SET(team))
        (size == 4 ? shmem_alltoalls32 : shmem_alltoalls64)(dest, source, to, from, count, SET_OF(step), step->sync);
    else if (size == 4) CHECK_EQUAL(shmem_int32_alltoalls(team->handle, dest, source, to, from, count), 0);
    else CHECK_EQUAL(shmem_int64_alltoalls(team->handle, dest, source, to, from, count), 0);
    memset(source, 0, length * from * team->size);
    CHECK_SAME(dest, expected, span);
    check_surroundings(dest, span);
}

void alltoallv(const struct step *step) {
    const struct team *team = step->team;
    char *dest = pick_anywhere(DEST, 1), *source = pick_anywhere(SOURCE, 1);
    size_t most = elements(step, 1, team->size), room = most + pick(9);
    size_t dest_offsets[MAX_PES], dest_counts[MAX_PES], source_offsets[MAX_PES], source_counts[MAX_PES], sent = 0;
    describe(" of up to %zu bytes each", most);
    for (int rank = 0; rank < team->size; rank++) {
        uint64_t tag = block_tag(step, team->rank, rank);
        source_offsets[rank] = sent;
        source_counts[rank] = varied(tag, most);
        fill(source + sent, source_counts[rank], tag);
        sent += source_counts[rank];
        dest_offsets[rank] = (team->size - 1 - rank) * room;
        dest_counts[rank] = room;
    }
    clear(dest, room * team->size);
    CHECK(!shmemx_alltoallvmem(team->handle, dest, dest_offsets, dest_counts, source, source_offsets, source_counts));
    memset(source, 0, sent);
    for (int rank = 0; rank < team->size; rank++) {
        uint64_t tag = block_tag(step, rank, team->rank);
        size_t length = varied(tag, most);
        CHECK_EQUAL(dest_counts[rank], length);
        CHECK_FILLED(dest + dest_offsets[rank], length, tag);
        CHECK_UNTOUCHED(dest + dest_offsets[rank] + length, room - length);
    }
    check_surroundings(dest, room * team->size);
}
