/* Every put and get, for every type and size. */
#include "types.h"

enum { PUT, PUT_NBI, PUT_SIGNAL, PUT_SIGNAL_NBI, GET, GET_NBI, IPUT, IBPUT, IGET, IBGET, ROUTINES };
enum { COUNT = 5, BLOCK = 2, DEST_STRIDE = 4, SOURCE_STRIDE = 3, BYTES = 16 * COUNT * DEST_STRIDE };

static _Alignas(16) char source[BYTES], dest[ROUTINES][BYTES];
static uint64_t signals[2], serial;

static void prepare(const char *form) {
    doing("%s", form);
    fill(source, BYTES, mix(++serial, me));
    memset(dest, FILLER, sizeof dest);
    signals[0] = signals[1] = 5;
    shmem_barrier_all();
}

/* Compares what the routines before `end` did with a plain copy of elements of this size. */
static void verify(const char *form, shmem_ctx_t ctx, size_t size, int end) {
    shmem_ctx_quiet(ctx);
    shmem_barrier_all();
    for (int routine = 0; routine < end; routine++) {
        bool is_get = routine == GET || routine == GET_NBI || routine >= IGET, is_strided = routine >= IPUT;
        size_t block = routine == IBPUT || routine == IBGET ? BLOCK : 1;
        char theirs[BYTES], expected[BYTES];
        fill(theirs, BYTES, mix(serial, is_get ? right : left));
        memset(expected, FILLER, BYTES);
        for (size_t i = 0; i < COUNT; i++)
            memcpy(expected + i * size * (is_strided ? DEST_STRIDE : 1),
                   theirs + i * size * (is_strided ? SOURCE_STRIDE : 1), block * size);
        doing("%s, routine %d", form, routine);
        CHECK_SAME(dest[routine], expected, BYTES);
    }
    CHECK_EQUAL(shmem_signal_fetch(&signals[0]), 7);
    CHECK_EQUAL(shmem_signal_fetch(&signals[1]), 5 + 7);
}

#define CONTIGUOUS(CALL, N, T, pe)                                                                                     \
    prepare(#CALL " " #N);                                                                                             \
    CALL(N, put, , (T *)dest[PUT], (const T *)source, COUNT, pe);                                                      \
    CALL(N, put, _nbi, (T *)dest[PUT_NBI], (const T *)source, COUNT, pe);                                              \
    CALL(N, put, _signal, (T *)dest[PUT_SIGNAL], (const T *)source, COUNT, &signals[0], 7, SHMEM_SIGNAL_SET, pe);      \
    CALL(N, put, _signal_nbi, (T *)dest[PUT_SIGNAL_NBI], (T *)source, COUNT, &signals[1], 7, SHMEM_SIGNAL_ADD, pe);    \
    CALL(N, get, , (T *)dest[GET], (const T *)source, COUNT, pe);                                                      \
    CALL(N, get, _nbi, (T *)dest[GET_NBI], (const T *)source, COUNT, pe);

#define ARRAYS(CALL, N, T, size, context, pe)                                                                          \
    CONTIGUOUS(CALL, N, T, pe)                                                                                         \
    CALL(N, iput, , (T *)dest[IPUT], (const T *)source, DEST_STRIDE, SOURCE_STRIDE, COUNT, pe);                        \
    CALL(N, iget, , (T *)dest[IGET], (const T *)source, DEST_STRIDE, SOURCE_STRIDE, COUNT, pe);                        \
    CALL(N, ibput, , (T *)dest[IBPUT], (const T *)source, DEST_STRIDE, SOURCE_STRIDE, BLOCK, COUNT, pe);               \
    CALL(N, ibget, , (T *)dest[IBGET], (const T *)source, DEST_STRIDE, SOURCE_STRIDE, BLOCK, COUNT, pe);               \
    verify(#CALL " " #N, context, size, ROUTINES);

CASE(typed_arrays) {
    shmem_ctx_t ctx = reversed_context();
#define TEST(CALL, N, T, context, pe) ARRAYS(CALL, N, T, sizeof(T), context, pe)
#define X(N, T) IN_ALL_FORMS(TEST, N, T)
    RMA_TYPES(X)
#undef X
#undef TEST
}

CASE(sized_arrays) {
    shmem_ctx_t ctx = reversed_context();
#define X(bits)                                                                                                        \
    ARRAYS(SIZED, bits, void, bits / 8, SHMEM_CTX_DEFAULT, right)                                                      \
    ARRAYS(SIZED_CTX, bits, void, bits / 8, ctx, n_pes - 1 - right)
    X(8) X(16) X(32) X(64) X(128)
#undef X
    CONTIGUOUS(SIZED, mem, void, right)
    verify("mem", SHMEM_CTX_DEFAULT, 1, IPUT);
    CONTIGUOUS(SIZED_CTX, mem, void, n_pes - 1 - right)
    verify("mem on a context", ctx, 1, IPUT);
}

CASE(single_values) {
    shmem_ctx_t ctx = reversed_context();
#define TEST(CALL, N, T, context, pe)                                                                                  \
    prepare(#CALL " " #N);                                                                                             \
    CALL(N, p, , (T *)dest[PUT], WIDE(T, me), pe);                                                                     \
    shmem_ctx_quiet(context);                                                                                          \
    CHECK(CALL(N, g, , (const T *)dest[PUT], pe) == WIDE(T, me));                                                      \
    shmem_barrier_all();                                                                                               \
    CHECK(*(T *)dest[PUT] == WIDE(T, left));                                                                           \
    CHECK_UNTOUCHED(dest[PUT] + sizeof(T), 16);
#define X(N, T) IN_ALL_FORMS(TEST, N, T)
    RMA_TYPES(X)
}

CASE(lone_signals) {
    shmem_ctx_t ctx = reversed_context();
    uint64_t *words = symmetric(8 * sizeof *words), wide = UINT64_C(1) << 40;
    int pe = n_pes - 1 - right;
    for (int i = 0; i < 8; i++) words[i] = 1;
    shmem_barrier_all();
    /* Parentheses select the function rather than the generic. */
    (shmem_signal_set)(&words[0], wide + me, right);
    shmem_signal_set(&words[1], wide + me, right);
    shmem_signal_set(ctx, &words[2], wide + me, pe);
    shmem_ctx_signal_set(ctx, &words[3], wide + me, pe);
    (shmem_signal_add)(&words[4], wide + me, right);
    shmem_signal_add(&words[5], wide + me, right);
    shmem_signal_add(ctx, &words[6], wide + me, pe);
    shmem_ctx_signal_add(ctx, &words[7], wide + me, pe);
    for (int i = 0; i < 8; i++) CHECK_EQUAL(shmem_signal_wait_until(&words[i], SHMEM_CMP_GT, 1), wide + left + i / 4);
}
