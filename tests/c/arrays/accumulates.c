/* Accumulates from all PEs at once add up to what the model does. The terms are small integers, so sums are exact. */
#include "model.h"

#include <complex.h>

static int term(int pe, size_t index) { return (int)(mix(pe, index) % 7) - 3; }

/* Every PE adds into the same section of one PE, contiguous, strided or indexed. Indices repeat. */
#define ACCUMULATES(name, type, unit)                                                                                  \
    CASE(accumulates_of_##name) {                                                                                      \
        const size_t most = largest() / 4 / sizeof(type);                                                              \
        type *shared = symmetric(most * sizeof(type)), *source = malloc(most * sizeof(type));                          \
        type *expected = malloc(most * sizeof(type));                                                                  \
        size_t *indices = malloc(most * sizeof *indices);                                                              \
        for (size_t i = 0; i < most; i++) source[i] = term(me, i) * (1 + unit);                                        \
        for (int round = 0; round < rounds(24); round++) {                                                             \
            const int target = draw(n_pes), way = draw(WAYS), form = round % 3;                                        \
            const type scale = (type)((int)draw(7) - 3) + (type)draw(2) * unit;                                        \
            const struct section s = draw_section(most);                                                               \
            const size_t block = 1 + (draw(2) ? 0 : draw_length(most - 1)), count = draw(most / block + 1);            \
            const size_t elements = form == 1 ? s.elements : block * count;                                            \
            doing("round %d, %zu elements", round, elements);                                                          \
            for (size_t i = 0; form == 2 && i < count; i++) indices[i] = draw(most - block + 1);                       \
            for (size_t i = 0; me == target && i < most; i++) shared[i] = expected[i] = i % 5;                         \
            shmem_barrier_all();                                                                                       \
            const shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;                                                                 \
            if (form == 0) IN_WAY(way, ctx, shmemx_acc, shared, source, scale, elements, target);                      \
            if (form == 1)                                                                                             \
                IN_WAY(way, ctx, shmemx_acc_nd, shared + s.first[DEST], source + s.first[SOURCE], scale, s.ndims,      \
                       s.counts, s.strides[DEST], s.strides[SOURCE], target);                                          \
            if (form == 2) IN_WAY(way, ctx, shmemx_acc_indexed, shared, source, scale, indices, block, count, target); \
            shmem_barrier_all();                                                                                       \
            for (size_t i = 0; me == target && i < elements; i++) {                                                    \
                const size_t to = form == 0 ? i : form == 1 ? place(&s, DEST, i) : indices[i / block] + i % block;     \
                const size_t from = form == 1 ? place(&s, SOURCE, i) : i;                                              \
                for (int pe = 0; pe < n_pes; pe++) expected[to] += scale * (type)(term(pe, from) * (1 + unit));        \
            }                                                                                                          \
            for (size_t i = 0; me == target && i < most; i++) CHECK(shared[i] == expected[i]);                         \
        }                                                                                                              \
        free(source), free(expected), free(indices);                                                                   \
    }

ACCUMULATES(uchar, unsigned char, 0)
ACCUMULATES(short, short, 0)
ACCUMULATES(int, int, 0)
ACCUMULATES(ulong, unsigned long, 0)
ACCUMULATES(float, float, 0)
ACCUMULATES(double, double, 0)
ACCUMULATES(longdouble, long double, 0)
ACCUMULATES(complexf, float _Complex, I)
ACCUMULATES(complexd, double _Complex, I)

enum { WORDS = 3000, THREADS = 2 };
static long sums[WORDS], ones[WORDS];

static void add_everywhere(int thread) {
    for (int round = 0; round < rounds(400); round++)
        for (int i = 0; i < n_pes; i++) shmemx_acc(sums, ones, 1, WORDS, thread ? i : n_pes - 1 - i);
}

/* Every PE's engine adds while its own threads, its neighbours' and the other hosts' do. */
CASE(no_sum_is_lost) {
    for (int i = 0; i < WORDS; i++) sums[i] = 0, ones[i] = 1;
    shmem_barrier_all();
    in_threads(THREADS, add_everywhere);
    shmem_barrier_all();
    for (int i = 0; i < WORDS; i++) CHECK_EQUAL(sums[i], THREADS * n_pes * rounds(400));
}

/* The last PE's accumulate must get its turn, while the target calls nothing and its neighbours never pause. */
CASE(a_busy_target_still_takes_accumulates) {
    static long done;
    long *block = symmetric(2 * WORDS * sizeof(long));
    if (me == n_pes - 1) {
        shmemx_acc(block, &(long){5}, 1, 1, 0);
        shmem_quiet();
        for (int pe = 0; pe < n_pes; pe++) shmem_atomic_set(&done, 1, pe);
    }
    if (me == 0) poll_until(&done, 1);
    while (!__atomic_load_n(&done, __ATOMIC_ACQUIRE)) shmemx_acc(block, block + WORDS, 1, WORDS, 0);
    shmem_barrier_all();
    if (me == 0) CHECK_EQUAL(block[0], 5);
}
