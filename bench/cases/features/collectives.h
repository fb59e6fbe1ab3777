/* Collectives on teams, or before OpenSHMEM 1.5 on active sets. Sizes are the bytes of one PE's block.
 *
 * Calls alternate between two work arrays and two halves of dest, so that no barrier is needed between them.
 */
#include <complex.h>

/* The variants: all PEs, or the even ones and the odd ones at once, or all PEs on global variables. */
enum { WORLD, HALVES, GLOBALS };

static struct members {
    int first, log_stride, size, rank;
#if HAS_1_5
    shmem_team_t team;
#endif
} world, half, *members;

static char global_source[MIB], global_dest[2][MIB];
static char *terms, *results[2];

#if HAS_1_5
#define EITHER(ON_TEAM, ON_SET) ON_TEAM
#define TEAM members->team
#else
#define EITHER(ON_TEAM, ON_SET) ON_SET
#define SET members->first, members->log_stride, members->size
static long psync[2][SHMEM_SYNC_SIZE];
static void *pwork[2];
#endif

static void set_up_teams(void) {
    world = (struct members){0, 0, npes, me};
    half = (struct members){me % 2, 1, npes / 2, me / 2};
#if HAS_1_5
    shmem_team_t row;
    world.team = SHMEM_TEAM_WORLD;
    check(!shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &half.team), "splitting the world");
#else
    for (int k = 0; k < 2; k++) {
        pwork[k] = symmetric(16 * MIB);
        for (int i = 0; i < SHMEM_SYNC_SIZE; i++) psync[k][i] = SHMEM_SYNC_VALUE;
    }
#endif
    shmem_barrier_all();
}

static int pe_of(int rank) { return members->first + (rank << members->log_stride); }

static void prepare(size_t source_bytes, size_t dest_bytes) {
    check(dest_bytes <= (variant == GLOBALS ? MIB : buffer_bytes / 2), "the size is too large for so many PEs");
    members = variant == HALVES ? &half : &world;
    terms = variant == GLOBALS ? global_source : source;
    fill(terms, source_bytes, me);
    for (int k = 0; k < 2; k++)
        results[k] = memset(variant == GLOBALS ? global_dest[k] : dest + k * buffer_bytes / 2, 0, dest_bytes);
}

/* Each PE stores to the next member, which looks after the sync. */
static double team_sync(long n, size_t which) {
    variant = which;
    prepare(0, sizeof(long));
    long *word = (long *)results[0];
    TIMED_TOGETHER(if (i == n - 1) shmem_long_p(word, n, pe_of((members->rank + 1) % members->size)), shmem_quiet();
                   EITHER(shmem_team_sync(TEAM), shmem_sync(SET, psync[0]));
                   if (i == n - 1) check(*word == n, "sync"));
    return took;
}

/* The root rotates. More than two members could still overtake each other, so they also sync. */
static double broadcast(long n, size_t bytes) {
    prepare(bytes, bytes);
    TIMED_TOGETHER(const int root = i % members->size;
                   EITHER(shmem_broadcastmem(TEAM, results[i % 2], terms, bytes, root),
                          shmem_broadcast64(results[i % 2], terms, bytes / 8, root, SET, psync[i % 2]);
                          if (root == members->rank) memcpy(results[i % 2], terms, bytes));
                   if (members->size > 2) shmem_sync_all());
    check(holds(results[(n - 1) % 2], bytes, pe_of((n - 1) % members->size), 0), "broadcast");
    return took;
}

static double fcollect(long n, size_t bytes) {
    prepare(bytes, npes * bytes);
    TIMED_TOGETHER(EITHER(shmem_fcollectmem(TEAM, results[i % 2], terms, bytes),
                          shmem_fcollect64(results[i % 2], terms, bytes / 8, SET, psync[i % 2])));
    for (int r = 0; r < members->size; r++)
        check(holds(results[(n - 1) % 2] + r * bytes, bytes, pe_of(r), 0), "fcollect");
    return took;
}

/* Odd members give twice as much. */
static double collect(long n, size_t bytes) {
    prepare(2 * bytes, 2 * npes * bytes);
    const size_t mine = bytes << members->rank % 2;
    TIMED_TOGETHER(EITHER(shmem_collectmem(TEAM, results[i % 2], terms, mine),
                          shmem_collect64(results[i % 2], terms, mine / 8, SET, psync[i % 2])));
    for (int r = 0; r < members->size; r++)
        check(holds(results[(n - 1) % 2] + (r + r / 2) * bytes, bytes << r % 2, pe_of(r), 0), "collect");
    return took;
}

static double alltoall(long n, size_t bytes) {
    prepare(npes * bytes, npes * bytes);
    TIMED_TOGETHER(EITHER(shmem_alltoallmem(TEAM, results[i % 2], terms, bytes),
                          shmem_alltoall64(results[i % 2], terms, bytes / 8, SET, psync[i % 2])));
    for (int r = 0; r < members->size; r++)
        check(holds(results[(n - 1) % 2] + r * bytes, bytes, pe_of(r), members->rank * bytes / 8), "alltoall");
    return took;
}

static double alltoalls(long n, size_t bytes) {
    const size_t count = bytes / 8;
    prepare(3 * npes * bytes, 2 * npes * bytes);
    TIMED_TOGETHER(EITHER(shmem_long_alltoalls(TEAM, (long *)results[i % 2], (long *)terms, 2, 3, count),
                          shmem_alltoalls64(results[i % 2], terms, 2, 3, count, SET, psync[i % 2])));
    for (size_t i = 0; i < npes * count; i++)
        check(holds(results[(n - 1) % 2] + 16 * i, 8, i / count, 3 * (me * count + i % count)), "alltoalls");
    return took;
}

/* Small, so that every type holds every result exactly. */
static int term(int pe, size_t i) { return 1 + (i + pe) % 3; }

/* CALL combines `count` elements from `in` to `out`. FOLD makes `a` of `a` and `b`, over the first RANKS members. */
#define COMBINING(NAME, TYPE, CALL, FOLD, RANKS)                               \
    static double NAME(long n, size_t bytes) {                                 \
        const size_t count = bytes / sizeof(TYPE);                             \
        prepare(0, bytes);                                                     \
        TYPE *in = (TYPE *)terms, *out = NULL, expected[3];                    \
        for (size_t i = 0; i < count; i++) in[i] = term(me, i);                \
        TIMED_TOGETHER(out = (TYPE *)results[i % 2]; CALL);                    \
        for (int i = 0; i < 3; i++) {                                          \
            TYPE a = term(pe_of(0), i), b;                                     \
            for (int r = 1; r < (RANKS); r++) b = term(pe_of(r), i), a = FOLD; \
            expected[i] = a;                                                   \
        }                                                                      \
        size_t wrong = 0;                                                      \
        for (size_t i = 0; i < count; i++) wrong += out[i] != expected[i % 3]; \
        check(!wrong, #NAME);                                                  \
        return took;                                                           \
    }

/* Teams have the bitwise operations on sized types, and active sets on the plain ones. */
#define REDUCTION_AS(OP, NAME, TEAM_NAME, TYPE, FOLD)                                                \
    COMBINING(OP##_##NAME, TYPE,                                                                     \
              EITHER(shmem_##TEAM_NAME##_##OP##_reduce(TEAM, out, in, count),                        \
                     shmem_##NAME##_##OP##_to_all(out, in, count, SET, pwork[i % 2], psync[i % 2])), \
              FOLD, members->size)
#define REDUCTION(OP, NAME, TYPE, FOLD) REDUCTION_AS(OP, NAME, NAME, TYPE, FOLD)

REDUCTION(sum, short, short, a + b)
REDUCTION(sum, int, int, a + b)
REDUCTION(sum, long, long, a + b)
REDUCTION(sum, float, float, a + b)
REDUCTION(sum, double, double, a + b)
REDUCTION(sum, longdouble, long double, a + b)
REDUCTION(sum, complexd, double complex, a + b)
REDUCTION(prod, long, long, a * b)
REDUCTION(prod, double, double, a * b)
REDUCTION(prod, complexf, float complex, a * b)
REDUCTION(prod, complexd, double complex, a * b)
REDUCTION(min, int, int, b < a ? b : a)
REDUCTION(min, float, float, b < a ? b : a)
REDUCTION(max, long, long, b > a ? b : a)
REDUCTION(max, double, double, b > a ? b : a)
REDUCTION(max, longdouble, long double, b > a ? b : a)
REDUCTION_AS(and, short, int16, short, a & b)
REDUCTION_AS(or, int, int32, int, a | b)
REDUCTION_AS(xor, long, int64, long, a ^ b)
#define TYPE_CASE(OP, NAME) {#OP "-" #NAME, OP##_##NAME, WORLD, {24000, 24000, 2}}

#if HAS_1_6
REDUCTION(sum, uchar, unsigned char, a + b)
COMBINING(scan_long, long, shmem_long_sum_inscan(TEAM, out, in, count), a + b, members->rank + 1)

static double split(long n, size_t unused) {
    shmem_team_t team;
    TIMED_TOGETHER(check(!shmem_team_split_strided(SHMEM_TEAM_WORLD, far, -1, npes, NULL, unused, &team), "a split");
                   check(shmem_team_my_pe(team) == far - me, "the rank in a team"); shmem_team_destroy(team));
    return took;
}
#define NEWER_CASES , TYPE_CASE(sum, uchar), {"scan", scan_long, WORLD, {8, 2 * MIB, 4}}, {"team-split", split}
#else
#define NEWER_CASES
#endif

#define SWEEPS(NAME, RUN, MOST)                                                     \
    {NAME, RUN, WORLD, {8, MOST, 2}}, {NAME "-odd", RUN, WORLD, {24, 2 * MIB, 11}}, \
    {NAME "-global", RUN, GLOBALS, {8, 128 * KIB, 128}}, {NAME "-half", RUN, HALVES, {8, 2 * MIB, 64}}

#define COLLECTIVE_CASES                                                                                    \
    {"sync", team_sync, WORLD}, {"sync-half", team_sync, HALVES}, SWEEPS("broadcast", broadcast, 32 * MIB), \
    SWEEPS("fcollect", fcollect, 16 * MIB), SWEEPS("alltoall", alltoall, 16 * MIB),                         \
    SWEEPS("sum", sum_double, 16 * MIB), {"collect", collect, WORLD, {8, 2 * MIB, 8}},                      \
    {"alltoalls", alltoalls, WORLD, {8, 4 * KIB, 8}}, TYPE_CASE(sum, short), TYPE_CASE(sum, int),           \
    TYPE_CASE(sum, long), TYPE_CASE(sum, float), TYPE_CASE(sum, longdouble), TYPE_CASE(sum, complexd),      \
    TYPE_CASE(prod, long), TYPE_CASE(prod, double), TYPE_CASE(prod, complexf), TYPE_CASE(prod, complexd),   \
    TYPE_CASE(min, int), TYPE_CASE(min, float), TYPE_CASE(max, long), TYPE_CASE(max, double),               \
    TYPE_CASE(max, longdouble), TYPE_CASE(and, short), TYPE_CASE(or, int), TYPE_CASE(xor, long) NEWER_CASES
