/* The atomics of shmemx.h: min, max and floating-point add. */
#include "../typed/types.h"

#include <math.h>
#include <shmemx.h>

#define X_TYPED(N, stem, ...) shmemx_##N##_##stem(__VA_ARGS__, right)
#define X_TYPED_CTX(N, stem, ...) shmemx_ctx_##N##_##stem(ctx, __VA_ARGS__, n_pes - 1 - right)
#define X_GENERIC(N, stem, ...) shmemx_##stem(__VA_ARGS__, right)
#define X_GENERIC_CTX(N, stem, ...) shmemx_##stem(ctx, __VA_ARGS__, n_pes - 1 - right)

/* The documented order, in plain comparisons. */
static bool is_below(long double a, long double b) {
    if (isnan(a)) return signbit(a);
    if (isnan(b)) return !signbit(b);
    return a == b ? signbit(a) && !signbit(b) : a < b;
}

#define MODEL_min(old, value) (!isnan((long double)value) && is_below(value, old) ? value : old)
#define MODEL_max(old, value) (!isnan((long double)value) && is_below(old, value) ? value : old)
#define MODEL_add(old, value) (old + value)
/* A sum's NaN may have any bits. */
#define IS_RIGHT(op, a, b) (!memcmp(&a, &b, sizeof a) || (*#op == 'a' && isnan((double)a) && isnan((double)b)))

/* Every pair of values takes a word of its own, with no gap before the next, and goes through one of the three kinds of call. */
#define ALL_PAIRS(CALL, N, T, op, turn)                                                                                \
    {                                                                                                                  \
        enum { COUNT = LENGTH(values), PAIRS = COUNT * COUNT };                                                        \
        static T words[PAIRS];                                                                                         \
        T fetched[PAIRS];                                                                                              \
        doing(#CALL " " #N " " #op);                                                                                   \
        for (int i = 0; i < PAIRS; i++) fetched[i] = words[i] = values[i / COUNT];                                     \
        shmem_barrier_all();                                                                                           \
        for (int i = 0; i < PAIRS; i++) {                                                                              \
            int kind = (i + turn) % 3;                                                                                 \
            if (kind == 0) CALL(N, atomic_##op, &words[i], values[i % COUNT]);                                         \
            if (kind != 0) fetched[i] = 77;                                                                            \
            if (kind == 1) fetched[i] = CALL(N, atomic_fetch_##op, &words[i], values[i % COUNT]);                      \
            if (kind == 2) CALL(N, atomic_fetch_##op##_nbi, &fetched[i], &words[i], values[i % COUNT]);                \
        }                                                                                                              \
        shmem_ctx_quiet(ctx), shmem_barrier_all();                                                                     \
        for (int i = 0; i < PAIRS; i++) {                                                                              \
            T expected = MODEL_##op(values[i / COUNT], values[i % COUNT]);                                             \
            CHECK_SAME(&fetched[i], &values[i / COUNT], sizeof(T));                                                    \
            CHECK(IS_RIGHT(op, words[i], expected));                                                                   \
        }                                                                                                              \
    }
#define IN_FOUR_FORMS(N, T, op)                                                                                        \
    ALL_PAIRS(X_TYPED, N, T, op, 0)                                                                                    \
    ALL_PAIRS(X_TYPED_CTX, N, T, op, 1) ALL_PAIRS(X_GENERIC, N, T, op, 2) ALL_PAIRS(X_GENERIC_CTX, N, T, op, 0)

#define INTEGERS(N, T)                                                                                                 \
    {                                                                                                                  \
        const T top = (T)((uint64_t)1 << (8 * sizeof(T) - 1)), values[] = {0, (T)-1, top, ~top};                       \
        IN_FOUR_FORMS(N, T, min) IN_FOUR_FORMS(N, T, max)                                                              \
    }
#define FLOATS(N, T)                                                                                                   \
    {                                                                                                                  \
        const T values[] = {0.0, -0.0, 1e-40, 1.5, -1.5, -2.25, INFINITY, -INFINITY, NAN, -NAN};                       \
        IN_FOUR_FORMS(N, T, min) IN_FOUR_FORMS(N, T, max) IN_FOUR_FORMS(N, T, add)                                     \
    }

CASE(every_type_and_form) {
    shmem_ctx_t ctx = reversed_context();
    ATOMIC_TYPES(INTEGERS) FLOAT_TYPES(FLOATS)
}

/* Each success raises the counter by one, whichever atomic does it. */
CASE(extremes_are_atomic_against_the_standards) {
    long *words = symmetric(2 * sizeof *words), raises = 0, seen = 0;
    for (int round = 0; round < rounds(3000); round++) {
        if ((round + me) % 2) {
            seen = shmem_atomic_fetch_inc(words, 0) + 1, raises++;
        } else {
            long old = shmemx_atomic_fetch_max(words, seen + 1, 0);
            raises += old == seen, seen = old == seen ? old + 1 : old;
        }
    }
    shmem_atomic_add(&words[1], raises, 0);
    shmem_barrier_all();
    CHECK_EQUAL(words[0], words[1]);
}

/* Swaps take out what the additions have put in so far. */
CASE(sums_are_atomic_against_the_standards) {
    double *sums = symmetric(2 * sizeof *sums), taken = 0;
    for (int round = 0; round < rounds(3000); round++) {
        round % 3 ? shmemx_atomic_add(sums, 0.5, 0) : (void)shmemx_atomic_fetch_add(sums, 0.5, 0);
        if (round % 5 == 0) taken += shmem_atomic_swap(sums, 0.0, 0);
    }
    shmemx_atomic_add(&sums[1], taken, 0);
    shmem_barrier_all();
    CHECK(me != 0 || sums[0] + sums[1] == 0.5 * rounds(3000) * n_pes);
}
