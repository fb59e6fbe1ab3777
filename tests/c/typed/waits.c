/* Every wait and test, for every type and comparison. */
#include "types.h"

enum { COUNT = 4 };
static const int comparisons[] = {SHMEM_CMP_EQ, SHMEM_CMP_NE, SHMEM_CMP_GT, SHMEM_CMP_GE, SHMEM_CMP_LT, SHMEM_CMP_LE};
static const int *const statuses[] = {NULL, (const int[]){0, 1, 0, -1}, (const int[]){7, 7, 0, 7},
                                      (const int[]){1, 1, 1, 1}};

/* Sets of elements, a bit for each: those that take part, and those of them that meet the condition. */
static unsigned included, satisfied;

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static bool holds(int comparison, int order) {
    switch (comparison) {
    case SHMEM_CMP_EQ: return order == 0;
    case SHMEM_CMP_NE: return order != 0;
    case SHMEM_CMP_GT: return order > 0;
    case SHMEM_CMP_GE: return order >= 0;
    case SHMEM_CMP_LT: return order < 0;
    default: return order <= 0;
    }
}

static void expect(int element, const int *status, bool is_met) {
    if (element == 0) included = satisfied = 0;
    if (status && status[element]) return;
    included |= 1 << element;
    satisfied |= is_met << element;
}

static void verify_any(size_t index) { CHECK(satisfied ? index < COUNT && satisfied >> index & 1 : index == SIZE_MAX); }

static void verify_some(size_t count, const size_t *indices) {
    unsigned found = 0;
    CHECK_EQUAL(count, __builtin_popcount(satisfied));
    while (count--) found |= 1 << indices[count];
    CHECK_EQUAL(found, satisfied);
}

/* A wait is called only where it must return at once. */
#define FAMILY(CALL, N, suffix, operand, element)                                                                      \
    for (int i = 0; i < COUNT; i++) expect(i, status, holds(cmp, ORDER(words[i], element)));                           \
    CHECK_EQUAL(CALL(N, test_all, suffix, words, COUNT, status, cmp, operand), satisfied == included);                 \
    verify_any(CALL(N, test_any, suffix, words, COUNT, status, cmp, operand));                                         \
    verify_some(CALL(N, test_some, suffix, words, COUNT, indices, status, cmp, operand), indices);                     \
    if (satisfied == included) CALL(N, wait_until_all, suffix, words, COUNT, status, cmp, operand);                    \
    if (satisfied || !included) {                                                                                      \
        verify_any(CALL(N, wait_until_any, suffix, words, COUNT, status, cmp, operand));                               \
        verify_some(CALL(N, wait_until_some, suffix, words, COUNT, indices, status, cmp, operand), indices);           \
    }

/* -1 tells signed from unsigned, and the last value differs from 1 in its top byte alone. */
#define VALUES(T) {(T)-1, 0, 1, (T)(1 + (1ull << (8 * sizeof(T) - 2)))}

#define SETS(CALL, N, T)                                                                                               \
    for (size_t trial = 0; trial < LENGTH(comparisons) * LENGTH(statuses) * COUNT; trial++) {                          \
        static T words[COUNT] = VALUES(T);                                                                             \
        T value = words[trial % COUNT], values[COUNT] = {value, 0, (T)-1, value};                                      \
        const int *status = statuses[trial / COUNT % LENGTH(statuses)];                                                \
        int cmp = comparisons[trial / COUNT / LENGTH(statuses)];                                                       \
        size_t indices[COUNT];                                                                                         \
        doing(#CALL " " #N ", trial %zu", trial);                                                                      \
        FAMILY(CALL, N, , value, value)                                                                                \
        FAMILY(CALL, N, _vector, values, values[i])                                                                    \
    }

CASE(sets_of_words) {
#define X(N, T) SETS(TYPED, N, T) SETS(GENERIC, N, T)
    ATOMIC_TYPES(X)
#undef X
    /* Beyond the specification, but programs use them. */
#define X(N, T) SETS(GENERIC, N, T)
    SHORT_TYPES(X)
#undef X
}

#define SINGLE(CALL, N, T)                                                                                             \
    for (size_t trial = 0; trial < LENGTH(comparisons) * COUNT * COUNT; trial++) {                                     \
        static T words[COUNT] = VALUES(T);                                                                             \
        T *word = &words[trial % COUNT], value = words[trial / COUNT % COUNT];                                         \
        int cmp = comparisons[trial / COUNT / COUNT];                                                                  \
        doing(#CALL " " #N ", trial %zu", trial);                                                                      \
        CHECK_EQUAL(CALL(N, test, , word, cmp, value), holds(cmp, ORDER(*word, value)));                               \
        if (holds(cmp, ORDER(*word, value))) CALL(N, wait_until, , word, cmp, value);                                  \
    }

CASE(single_words) {
#define X(N, T) SINGLE(TYPED, N, T) SINGLE(GENERIC, N, T)
    ATOMIC_TYPES(X) SHORT_TYPES(X)
#undef X
}

/* A value goes round the ring, so that a PE is mostly waiting before it arrives. */
#define RING(N, T, wait)                                                                                               \
    {                                                                                                                  \
        static T word;                                                                                                 \
        doing(#wait " " #N);                                                                                           \
        if (me == 0) shmem_##N##_p(&word, WIDE(T, 0), right);                                                          \
        wait;                                                                                                          \
        CHECK(word == WIDE(T, 0));                                                                                     \
        if (me != 0) shmem_##N##_p(&word, WIDE(T, 0), right);                                                          \
    }

CASE(woken_by_puts) {
#define X(N, T) RING(N, T, shmem_##N##_wait_until(&word, SHMEM_CMP_EQ, WIDE(T, 0)))
    ATOMIC_TYPES(X) SHORT_TYPES(X)
#undef X
#define X(N, T) RING(N, T, shmem_##N##_wait(&word, 0))
    OLD_INTEGER_TYPES(X)
    RING(long, long, shmem_wait(&word, 0))
    RING(long, long, (shmem_wait_until)(&word, SHMEM_CMP_NE, 0))
}
