/* Every collective that moves data, for every type and size. */
#include "types.h"

enum { BROADCAST, COLLECT, FCOLLECT, ALLTOALL, ALLTOALLS, ROUTINES };
enum { COUNT = 3, DEST_STRIDE = 2, SOURCE_STRIDE = 3, MAX_PES = 16, BYTES = 16 * COUNT * SOURCE_STRIDE * MAX_PES };

static _Alignas(16) char source[BYTES], dest[ROUTINES][BYTES];
static uint64_t serial;

static size_t contribution(int rank) { return (rank + 2) % (COUNT + 1); }

/* `rank` is this PE's number in the group. */
static void prepare(const char *form, int rank) {
    doing("%s", form);
    CHECK(n_pes <= MAX_PES);
    fill(source, BYTES, mix(++serial, rank));
    memset(dest, FILLER, sizeof dest);
    shmem_barrier_all();
}

static void verify(size_t size, int rank, int root, bool writes_root) {
    char theirs[BYTES], expected[ROUTINES][BYTES];
    size_t collected = 0, bytes = COUNT * size;
    memset(expected, FILLER, sizeof expected);
    for (int other = 0; other < n_pes; other++) {
        fill(theirs, BYTES, mix(serial, other));
        if (other == root && (writes_root || rank != root)) memcpy(expected[BROADCAST], theirs, bytes);
        memcpy(expected[COLLECT] + collected, theirs, contribution(other) * size);
        collected += contribution(other) * size;
        memcpy(expected[FCOLLECT] + other * bytes, theirs, bytes);
        memcpy(expected[ALLTOALL] + other * bytes, theirs + rank * bytes, bytes);
        for (size_t i = 0; i < COUNT; i++)
            memcpy(expected[ALLTOALLS] + (other * COUNT + i) * DEST_STRIDE * size,
                   theirs + (rank * COUNT + i) * SOURCE_STRIDE * size, size);
    }
    CHECK_SAME(dest[BROADCAST], expected[BROADCAST], BYTES);
    CHECK_SAME(dest[COLLECT], expected[COLLECT], BYTES);
    CHECK_SAME(dest[FCOLLECT], expected[FCOLLECT], BYTES);
    CHECK_SAME(dest[ALLTOALL], expected[ALLTOALL], BYTES);
    CHECK_SAME(dest[ALLTOALLS], expected[ALLTOALLS], BYTES);
}

#define ON_TEAM(CALL, N, T, size)                                                                                      \
    prepare(#CALL " " #N, rank);                                                                                       \
    CHECK(!CALL(N, broadcast, , team, (T *)dest[BROADCAST], (const T *)source, COUNT, serial % n_pes));                \
    CHECK(!CALL(N, collect, , team, (T *)dest[COLLECT], (const T *)source, contribution(rank)));                       \
    CHECK(!CALL(N, fcollect, , team, (T *)dest[FCOLLECT], (const T *)source, COUNT));                                  \
    CHECK(!CALL(N, alltoall, , team, (T *)dest[ALLTOALL], (const T *)source, COUNT));                                  \
    CHECK(!CALL(N, alltoalls, , team, (T *)dest[ALLTOALLS], (const T *)source, DEST_STRIDE, SOURCE_STRIDE, COUNT));    \
    verify(size, rank, serial % n_pes, true);

CASE(movement_on_a_team) {
    shmem_team_t team = reversed_team();
    int rank = n_pes - 1 - me;
#define X(N, T) ON_TEAM(TYPED, N, T, sizeof(T)) ON_TEAM(GENERIC, N, T, sizeof(T))
    RMA_TYPES(X)
    ON_TEAM(SIZED, mem, void, 1)
}

#define ON_ACTIVE_SET(bits)                                                                                            \
    prepare(#bits " bits", me);                                                                                        \
    shmem_broadcast##bits(dest[BROADCAST], source, COUNT, n_pes - 1, 0, 0, n_pes, work[BROADCAST]);                    \
    shmem_collect##bits(dest[COLLECT], source, contribution(me), 0, 0, n_pes, work[COLLECT]);                          \
    shmem_fcollect##bits(dest[FCOLLECT], source, COUNT, 0, 0, n_pes, work[FCOLLECT]);                                  \
    shmem_alltoall##bits(dest[ALLTOALL], source, COUNT, 0, 0, n_pes, work[ALLTOALL]);                                  \
    shmem_alltoalls##bits(dest[ALLTOALLS], source, DEST_STRIDE, SOURCE_STRIDE, COUNT, 0, 0, n_pes, work[ALLTOALLS]);   \
    verify(bits / 8, me, n_pes - 1, false);

CASE(movement_on_an_active_set) {
    static long work[ROUTINES][SHMEM_SYNC_SIZE] = {
        [0 ... ROUTINES - 1] = {[0 ... SHMEM_SYNC_SIZE - 1] = SHMEM_SYNC_VALUE}};
    ON_ACTIVE_SET(32)
    ON_ACTIVE_SET(64)
}
