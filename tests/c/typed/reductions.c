/* Every reduction and scan, for every type, against a serial loop. */
#include "types.h"

/* Long enough for a vector loop and its tail. */
enum { COUNT = 67 };

static _Alignas(16) char source[16 * COUNT], dest[16 * COUNT + 16];
static _Alignas(16) char scratch[16 * SHMEM_REDUCE_MIN_WRKDATA_SIZE + 16 * COUNT];
static long work[SHMEM_REDUCE_SYNC_SIZE] = {[0 ... SHMEM_REDUCE_SYNC_SIZE - 1] = SHMEM_SYNC_VALUE};

/* Operands are small and never zero, so that products are exact in any order, and some are negative. */
static int small(int rank, int i) {
    static const int choices[] = {-3, -2, -1, 1, 2, 3, 1};
    return choices[mix(rank, i) % LENGTH(choices)];
}
#define REAL(rank, i) small(rank, i)
#define COMPLEX(rank, i) __builtin_complex((double)small(rank, i), (double)(small(i, rank) % 2))
/* Mostly ones or mostly zeros, so that neither `and` nor `or` wipes out all that the other PEs give. */
#define PATTERN(rank, i) ((mix(rank, i) & mix(rank, i + COUNT) & mix(rank, i + 2 * COUNT)) ^ -(uint64_t)(i % 2))

#define OP_sum(a, b) ((a) + (b))
#define OP_prod(a, b) ((a) * (b))
#define OP_min(a, b) ((a) < (b) ? (a) : (b))
#define OP_max(a, b) ((a) > (b) ? (a) : (b))
#define OP_and(a, b) ((a) & (b))
#define OP_or(a, b) ((a) | (b))
#define OP_xor(a, b) ((a) ^ (b))

static void prepare(const char *call) {
    doing("%s", call);
    memset(dest, FILLER, sizeof dest);
    shmem_barrier_all();
}

/* `call` must combine the operands of the first `ranks` PEs. */
#define TRIAL(T, VALUE, op, ranks, call)                                                                               \
    for (int i = 0; i < COUNT; i++) ((T *)source)[i] = (T)VALUE(rank, i);                                              \
    prepare(#T " " #call);                                                                                             \
    call;                                                                                                              \
    for (int i = 0; i < COUNT; i++) {                                                                                  \
        T expected = ranks ? (T)VALUE(0, i) : 0;                                                                       \
        for (int other = 1; other < ranks; other++) expected = OP_##op(expected, (T)VALUE(other, i));                  \
        CHECK(((T *)dest)[i] == expected);                                                                             \
    }                                                                                                                  \
    CHECK_UNTOUCHED(dest + COUNT * sizeof(T), 16);

#define ON_TEAM(N, T, VALUE, op, suffix, ranks)                                                                        \
    TRIAL(T, VALUE, op, ranks, CHECK(!TYPED(N, op, suffix, team, (T *)dest, (const T *)source, COUNT)))                \
    TRIAL(T, VALUE, op, ranks, CHECK(!GENERIC(N, op, suffix, team, (T *)dest, (const T *)source, COUNT)))
#define REDUCE(N, T, VALUE, op) ON_TEAM(N, T, VALUE, op, _reduce, n_pes)
#define TO_ALL(N, T, VALUE, op)                                                                                        \
    TRIAL(T, VALUE, op, n_pes, TYPED(N, op, _to_all, (T *)dest, (T *)source, COUNT, 0, 0, n_pes, (T *)scratch, work))

/* What each kind of type takes; RUN is REDUCE or TO_ALL. */
#define ORDERED(N, T) RUN(N, T, REAL, sum) RUN(N, T, REAL, prod) RUN(N, T, REAL, min) RUN(N, T, REAL, max)
#define UNORDERED(N, T) RUN(N, T, COMPLEX, sum) RUN(N, T, COMPLEX, prod)
#define BITWISE(N, T) RUN(N, T, PATTERN, and) RUN(N, T, PATTERN, or) RUN(N, T, PATTERN, xor)

CASE(reductions_on_a_team) {
    shmem_team_t team = reversed_team();
    int rank = n_pes - 1 - me;
#define RUN REDUCE
    RMA_TYPES(ORDERED) COMPLEX_TYPES(UNORDERED) BITWISE_REDUCTION_TYPES(BITWISE)
#undef RUN
}

CASE(reductions_on_an_active_set) {
    int rank = me;
#define RUN TO_ALL
    OLD_INTEGER_TYPES(ORDERED) FLOAT_TYPES(ORDERED) ORDERED(longdouble, long double)
    COMPLEX_TYPES(UNORDERED) OLD_INTEGER_TYPES(BITWISE)
}

CASE(scans) {
    shmem_team_t team = reversed_team();
    int rank = n_pes - 1 - me;
#define SCANS(N, T, VALUE) ON_TEAM(N, T, VALUE, sum, _inscan, (rank + 1)) ON_TEAM(N, T, VALUE, sum, _exscan, rank)
#define REAL_SCANS(N, T) SCANS(N, T, REAL)
#define COMPLEX_SCANS(N, T) SCANS(N, T, COMPLEX)
    RMA_TYPES(REAL_SCANS) COMPLEX_TYPES(COMPLEX_SCANS)
}
