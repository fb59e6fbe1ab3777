/* The specification's tables of types, written out apart from the library's own, and the ways to call a routine. */
#ifndef TYPES_H
#define TYPES_H

#include "../cases.h"

#define BITWISE_ATOMIC_TYPES(X)                                                                                        \
    X(uint, unsigned) X(ulong, unsigned long) X(ulonglong, unsigned long long) X(int32, int32_t) X(int64, int64_t)     \
    X(uint32, uint32_t) X(uint64, uint64_t)
#define OLD_ATOMIC_TYPES(X) X(int, int) X(long, long) X(longlong, long long)
#define ATOMIC_TYPES(X) BITWISE_ATOMIC_TYPES(X) OLD_ATOMIC_TYPES(X) X(size, size_t) X(ptrdiff, ptrdiff_t)
#define FLOAT_TYPES(X) X(float, float) X(double, double)
#define SHORT_TYPES(X) X(short, short) X(ushort, unsigned short)
#define SMALL_FIXED_TYPES(X) X(int8, int8_t) X(int16, int16_t) X(uint8, uint8_t) X(uint16, uint16_t)
#define RMA_TYPES(X)                                                                                                   \
    ATOMIC_TYPES(X) FLOAT_TYPES(X) SHORT_TYPES(X) SMALL_FIXED_TYPES(X) X(longdouble, long double) X(char, char)        \
    X(schar, signed char) X(uchar, unsigned char)
#define COMPLEX_TYPES(X) X(complexf, float _Complex) X(complexd, double _Complex)
#define BITWISE_REDUCTION_TYPES(X)                                                                                     \
    BITWISE_ATOMIC_TYPES(X) SMALL_FIXED_TYPES(X) X(uchar, unsigned char) X(ushort, unsigned short) X(size, size_t)
#define OLD_INTEGER_TYPES(X) OLD_ATOMIC_TYPES(X) X(short, short)

/* A routine's name is a type or size N, a stem and a suffix. The forms with a context use a variable named ctx. */
#define TYPED(N, stem, suffix, ...) shmem_##N##_##stem##suffix(__VA_ARGS__)
#define TYPED_CTX(N, stem, suffix, ...) shmem_ctx_##N##_##stem##suffix(ctx, __VA_ARGS__)
#define GENERIC(N, stem, suffix, ...) shmem_##stem##suffix(__VA_ARGS__)
#define GENERIC_CTX(N, stem, suffix, ...) shmem_##stem##suffix(ctx, __VA_ARGS__)
#define SIZED(N, stem, suffix, ...) shmem_##stem##N##suffix(__VA_ARGS__)
#define SIZED_CTX(N, stem, suffix, ...) shmem_ctx_##stem##N##suffix(ctx, __VA_ARGS__)

/* Runs TEST in all four forms, towards the PE on the right. The context's team numbers the PEs backwards. */
#define IN_ALL_FORMS(TEST, N, T)                                                                                       \
    TEST(TYPED, N, T, SHMEM_CTX_DEFAULT, right)                                                                        \
    TEST(GENERIC, N, T, SHMEM_CTX_DEFAULT, right)                                                                      \
    TEST(TYPED_CTX, N, T, ctx, n_pes - 1 - right)                                                                      \
    TEST(GENERIC_CTX, N, T, ctx, n_pes - 1 - right)

/* Goes when its team does, at the end of the case. */
static inline shmem_ctx_t reversed_context(void) {
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_team_create_ctx(reversed_team(), 0, &ctx), 0);
    return ctx;
}

/* A value that differs between PEs and uses the whole width of T. */
#define WIDE(T, pe) ((T)((T)(-100 - 3 * (pe)) / 3))

#endif
