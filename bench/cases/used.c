/* Data that is really used. In each step every PE writes its source, the library moves it, and its receiver reads all of
 * it, so the time includes the cache lines' travels. A size is the bytes that one PE sends to another in a step.
 *
 * Steps alternate between two sets of buffers, as a program's would, so one flag or the collective itself orders them.
 */
#include "with_shmem.h"

#define HAS_1_5 (SHMEM_MAJOR_VERSION > 1 || SHMEM_MINOR_VERSION >= 5)
#define LARGEST (2 * MIB)
/* A grid's row: a ghost cell, the PE's own cells, and another ghost cell. */
#define ROW 102
#define PIECES 16

static long *sources[2], *dests[2], *flag, step;

/* The program's own loops use vectors whatever the compiler, so that they hide little of the library's time. */
typedef long pair __attribute__((vector_size(2 * sizeof(long)), aligned(sizeof(long))));

#ifdef FLOOR
#include "used_floor.h"
#endif

#if HAS_1_5
#define EITHER(ON_TEAM, ON_SET) ON_TEAM
#else
#define EITHER(ON_TEAM, ON_SET) ON_SET
#define SET 0, 0, npes
static long psync[2][SHMEM_SYNC_SIZE], *pwork[2];
#endif

static long first_word(int pe) { return step * npes + pe; }

/* Consecutive numbers from `first` on. */
static void produce(long *words, size_t count, size_t stride, long first) {
    size_t i = 0;
    for (pair two = {first, first + 1}; stride == 1 && i + 4 <= count; i += 4, two += 4)
        *(pair *)&words[i] = two, *(pair *)&words[i + 2] = two + 2;
    for (; i < count; i++) words[i * stride] = first + i;
}

/* Checks the sum of words that should start at `first` and rise by `rise`. */
static void consume(const long *words, size_t count, size_t stride, long first, long rise) {
    pair sums = {0};
    size_t i = 0;
    for (; stride == 1 && i + 4 <= count; i += 4) sums += *(const pair *)&words[i] + *(const pair *)&words[i + 2];
    long sum = sums[0] + sums[1];
    for (; i < count; i++) sum += words[i * stride];
    check(sum == (long)(count * first + count * (count - 1) / 2 * rise), "the sum of what arrived");
}

static void tell_partner(void) {
    shmem_fence();
    shmem_long_p(flag, step, next);
}

static void await_partner(void) { shmem_long_wait_until(flag, SHMEM_CMP_GE, step); }

#define STEPS(...)                                                                  \
    const size_t count = bytes / sizeof(long);                                      \
    TIMED_TOGETHER(step++; long *source = sources[step % 2], *dest = dests[step % 2]; __VA_ARGS__); \
    return took

enum { BLOCK, STREAM, WORDS, SIGNAL, ATOMICS };

static void put_words(long *dest, const long *source, size_t count) {
    switch (variant) {
    case STREAM:
        for (size_t at = 0; at < count; at += count / PIECES) shmem_long_put_nbi(dest + at, source + at, count / PIECES, next);
        break;
    case WORDS:
        for (size_t i = 0; i < count; i++) shmem_long_p(&dest[i], source[i], next);
        break;
    case ATOMICS:
        for (size_t i = 0; i < count; i++) shmem_long_atomic_set(&dest[i], source[i], next);
        break;
#if HAS_1_5
    case SIGNAL:
        return shmem_long_put_signal(dest, source, count, (uint64_t *)flag, step, SHMEM_SIGNAL_SET, next);
#endif
    default:
        shmem_long_put(dest, source, count, next);
    }
    /* The sources of a stream are written again two steps later. */
    if (variant == STREAM) shmem_quiet();
    tell_partner();
}

static double put(long n, size_t bytes) {
    STEPS(produce(source, count, 1, first_word(me)); put_words(dest, source, count); await_partner();
          consume(dest, count, 1, first_word(next), 1));
}

static void get_words(long *dest, const long *source, size_t count) {
    if (variant == BLOCK) shmem_long_get(dest, source, count, next);
    for (size_t i = 0; variant == WORDS && i < count; i++) dest[i] = shmem_long_g(&source[i], next);
    if (variant != STREAM) return;
    for (size_t at = 0; at < count; at += count / PIECES) shmem_long_get_nbi(dest + at, source + at, count / PIECES, next);
    shmem_quiet();
}

static double get(long n, size_t bytes) {
    STEPS(produce(source, count, 1, first_word(me)); tell_partner(); await_partner(); get_words(dest, source, count);
          consume(dest, count, 1, first_word(next), 1));
}

enum { PUTS, GETS };

/* Each PE's outer columns go to its partner's ghost cells, which share cache lines with the partner's own columns. */
static double columns(long n, size_t bytes) {
    STEPS(long *left = source + 1, *right = source + ROW - 2; (void)dest;
          produce(left, count / 2, ROW, first_word(me)), produce(right, count / 2, ROW, -first_word(me));
          if (variant == PUTS) shmem_long_iput(right + 1, left, ROW, ROW, count / 2, next);
          if (variant == PUTS) shmem_long_iput(left - 1, right, ROW, ROW, count / 2, next);
          tell_partner(); await_partner();
          if (variant == GETS) shmem_long_iget(right + 1, left, ROW, ROW, count / 2, next);
          if (variant == GETS) shmem_long_iget(left - 1, right, ROW, ROW, count / 2, next);
          consume(right + 1, count / 2, ROW, first_word(next), 1), consume(left - 1, count / 2, ROW, -first_word(next), 1));
}

/* A packed row becomes a column of the partner's, as in a transpose. */
static double scatter(long n, size_t bytes) {
    STEPS(produce(source, count, 1, first_word(me)); shmem_long_iput(dest, source, ROW, 1, count, next); tell_partner();
          await_partner(); consume(dest, count, ROW, first_word(next), 1));
}

/* The root rotates. More than two members could still overtake each other, so they also sync. */
static double broadcast(long n, size_t bytes) {
    STEPS(const int root = step % npes; if (me == root) produce(source, count, 1, first_word(me));
          EITHER(shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, source, count, root),
                 shmem_broadcast64(dest, source, count, root, SET, psync[step % 2]));
          if (me != root) consume(dest, count, 1, first_word(root), 1);
          if (npes > 2) shmem_sync_all());
}

static double sum(long n, size_t bytes) {
    STEPS(produce(source, count, 1, first_word(me));
          EITHER(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, count),
                 shmem_long_sum_to_all(dest, source, count, SET, pwork[step % 2], psync[step % 2]));
          consume(dest, count, 1, npes * first_word(0) + npes * (npes - 1) / 2, npes));
}

enum { FIXED, UNEVEN };

static double collect(long n, size_t bytes) {
    STEPS(produce(source, count, 1, first_word(me));
          if (variant == FIXED) EITHER(shmem_long_fcollect(SHMEM_TEAM_WORLD, dest, source, count),
                                       shmem_fcollect64(dest, source, count, SET, psync[step % 2]));
          else EITHER(shmem_long_collect(SHMEM_TEAM_WORLD, dest, source, count),
                      shmem_collect64(dest, source, count, SET, psync[step % 2]));
          for (int pe = 0; pe < npes; pe++) consume(dest + pe * count, count, 1, first_word(pe), 1));
}

static double alltoall(long n, size_t bytes) {
    STEPS(produce(source, npes * count, 1, first_word(me));
          EITHER(shmem_long_alltoall(SHMEM_TEAM_WORLD, dest, source, count),
                 shmem_alltoall64(dest, source, count, SET, psync[step % 2]));
          for (int pe = 0; pe < npes; pe++) consume(dest + pe * count, count, 1, first_word(pe) + me * count, 1));
}

#define BLOCKS {8, LARGEST, 64}
#define STREAMS {512, LARGEST, 64}
/* What goes a word at a time is shorter in real programs. */
#define ELEMENTS {512, 32 * KIB, 8}

static const struct timed_case cases[] = {
    {"put", put, BLOCK, BLOCKS},
    {"put-nbi", put, STREAM, STREAMS},
    {"put-signal", put, SIGNAL, BLOCKS},
    {"p", put, WORDS, ELEMENTS},
    {"atomic-set", put, ATOMICS, ELEMENTS},
    {"get", get, BLOCK, BLOCKS},
    {"get-nbi", get, STREAM, STREAMS},
    {"g", get, WORDS, ELEMENTS},
    {"iput-columns", columns, PUTS, ELEMENTS},
    {"iget-columns", columns, GETS, ELEMENTS},
    {"iput-row", scatter, 0, ELEMENTS},
    {"broadcast", broadcast, 0, BLOCKS},
    {"sum", sum, 0, BLOCKS},
    {"fcollect", collect, FIXED, BLOCKS},
    {"collect", collect, UNEVEN, BLOCKS},
    {"alltoall", alltoall, 0, BLOCKS},
};

static void set_up(void) {
    start();
    check(npes % 2 == 0, "needs an even number of PEs");
    flag = memset(symmetric(sizeof *flag), 0, sizeof *flag);
    for (int k = 0; k < 2; k++) {
        sources[k] = symmetric(npes * LARGEST), dests[k] = symmetric(npes * LARGEST);
#if !HAS_1_5
        pwork[k] = symmetric(LARGEST);
        for (int i = 0; i < SHMEM_SYNC_SIZE; i++) psync[k][i] = SHMEM_SYNC_VALUE;
#endif
    }
#ifdef FLOOR
    find_partner();
#endif
    shmem_barrier_all();
}

MAIN(cases, set_up, finish)
