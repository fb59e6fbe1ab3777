/* Every atomic, for every type, against the same steps on a local variable. */
#include "types.h"

static _Alignas(8) char memory[24];

static void *prepare(const char *form) {
    doing("%s", form);
    memset(memory, FILLER, sizeof memory);
    shmem_barrier_all();
    return memory + 8;
}

static void verify_surroundings(size_t size) {
    shmem_barrier_all();
    CHECK_UNTOUCHED(memory, 8);
    CHECK_UNTOUCHED(memory + 8 + size, 16 - size);
}

/* Each step makes a call, checks what it fetched, and applies `change` to the model. */
#define SILENT(call, change) call, shmem_ctx_fence(on), change;
#define FETCHING(call, change) CHECK(call == model), change;
#define DEFERRED(call, change) call, shmem_ctx_quiet(on), CHECK(fetched == model), change;

#define WITH_MODEL(CALL, N, T, context, pe, STEPS)                                                                     \
    {                                                                                                                  \
        T *word = prepare(#CALL " " #N), model, fetched = 0;                                                           \
        shmem_ctx_t on = context;                                                                                      \
        SILENT(CALL(N, atomic_set, , word, WIDE(T, me), pe), model = WIDE(T, me))                                      \
        STEPS(CALL, N, T, pe)                                                                                          \
        DEFERRED(CALL(N, atomic_fetch, _nbi, &fetched, (const T *)word, pe), (void)0)                                  \
        verify_surroundings(sizeof(T));                                                                                \
    }

#define EXCHANGES(CALL, N, T, pe)                                                                                      \
    FETCHING(CALL(N, atomic_fetch, , (const T *)word, pe), (void)0)                                                    \
    FETCHING(CALL(N, atomic_swap, , word, WIDE(T, 20), pe), model = WIDE(T, 20))                                       \
    DEFERRED(CALL(N, atomic_swap, _nbi, &fetched, word, (T)-7, pe), model = (T)-7)

/* The sums pass through zero, so a carry out of a narrow word would reach its neighbour. */
#define ARITHMETIC(CALL, N, T, pe)                                                                                     \
    FETCHING(CALL(N, atomic_compare_swap, , word, model + 1, 3, pe), (void)0)                                          \
    FETCHING(CALL(N, atomic_compare_swap, , word, model, (T)-9, pe), model = (T)-9)                                    \
    DEFERRED(CALL(N, atomic_compare_swap, _nbi, &fetched, word, 9, 3, pe), (void)0)                                    \
    DEFERRED(CALL(N, atomic_compare_swap, _nbi, &fetched, word, model, (T)-2, pe), model = (T)-2)                      \
    SILENT(CALL(N, atomic_inc, , word, pe), model++)                                                                   \
    FETCHING(CALL(N, atomic_fetch_inc, , word, pe), model++)                                                           \
    DEFERRED(CALL(N, atomic_fetch_inc, _nbi, &fetched, word, pe), model++)                                             \
    SILENT(CALL(N, atomic_add, , word, (T)-50, pe), model += (T)-50)                                                   \
    FETCHING(CALL(N, atomic_fetch_add, , word, 70, pe), model += 70)                                                   \
    DEFERRED(CALL(N, atomic_fetch_add, _nbi, &fetched, word, WIDE(T, 1), pe), model += WIDE(T, 1))

#define BIT_STEPS(CALL, N, T, pe, name, op)                                                                            \
    SILENT(CALL(N, atomic_swap, , word, (T)mix(0, 0), pe), model = (T)mix(0, 0))                                       \
    SILENT(CALL(N, atomic_##name, , word, (T)mix(0, 1), pe), model op(T) mix(0, 1))                                    \
    FETCHING(CALL(N, atomic_fetch_##name, , word, (T)mix(0, 2), pe), model op(T) mix(0, 2))                            \
    DEFERRED(CALL(N, atomic_fetch_##name, _nbi, &fetched, word, (T)mix(0, 3), pe), model op(T) mix(0, 3))              \
    FETCHING(CALL(N, atomic_fetch, , word, pe), (void)0)
#define BITS(CALL, N, T, pe)                                                                                           \
    BIT_STEPS(CALL, N, T, pe, and, &=) BIT_STEPS(CALL, N, T, pe, or, |=) BIT_STEPS(CALL, N, T, pe, xor, ^=)

#define OLD_EXCHANGES(CALL, N, T, pe)                                                                                  \
    SILENT(CALL(N, set, , word, WIDE(T, 30), pe), model = WIDE(T, 30))                                                 \
    FETCHING(CALL(N, fetch, , word, pe), (void)0)                                                                      \
    FETCHING(CALL(N, swap, , word, (T)-7, pe), model = (T)-7)

#define OLD_ARITHMETIC(CALL, N, T, pe)                                                                                 \
    FETCHING(CALL(N, cswap, , word, model + 1, 3, pe), (void)0)                                                        \
    FETCHING(CALL(N, cswap, , word, model, -2, pe), model = -2)                                                        \
    SILENT(CALL(N, inc, , word, pe), model++)                                                                          \
    FETCHING(CALL(N, finc, , word, pe), model++)                                                                       \
    SILENT(CALL(N, add, , word, -50, pe), model -= 50)                                                                 \
    FETCHING(CALL(N, fadd, , word, 70, pe), model += 70)

#define TEST(CALL, N, T, context, pe) WITH_MODEL(CALL, N, T, context, pe, STEPS)
#define CURRENT(N, T) IN_ALL_FORMS(TEST, N, T)
#define DEPRECATED(N, T) TEST(TYPED, N, T, SHMEM_CTX_DEFAULT, right) TEST(GENERIC, N, T, SHMEM_CTX_DEFAULT, right)

CASE(exchanges) {
    shmem_ctx_t ctx = reversed_context();
#define STEPS EXCHANGES
    ATOMIC_TYPES(CURRENT) FLOAT_TYPES(CURRENT)
#undef STEPS
}

CASE(arithmetic) {
    shmem_ctx_t ctx = reversed_context();
#define STEPS ARITHMETIC
    ATOMIC_TYPES(CURRENT)
#undef STEPS
}

CASE(bits) {
    shmem_ctx_t ctx = reversed_context();
#define STEPS BITS
    BITWISE_ATOMIC_TYPES(CURRENT)
#undef STEPS
}

CASE(deprecated_atomics) {
#define STEPS OLD_EXCHANGES
    OLD_ATOMIC_TYPES(DEPRECATED) FLOAT_TYPES(DEPRECATED)
#undef STEPS
#define STEPS OLD_ARITHMETIC
    OLD_ATOMIC_TYPES(DEPRECATED)
}
