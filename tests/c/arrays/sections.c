/* Strided and indexed puts and gets deliver what the model does, and touch nothing else. */
#include "model.h"

static char variables[MIB];

/* Runs the statement with pointers `to` and `from` to a type of `size` bytes. */
#define AS_TYPE(type, ...)                                                                                             \
    if (size == sizeof(type)) {                                                                                        \
        type *to = (type *)to_bytes;                                                                                   \
        const type *from = (type *)from_bytes;                                                                         \
        __VA_ARGS__;                                                                                                   \
    }
#define TYPED(...)                                                                                                     \
    AS_TYPE(char, __VA_ARGS__) AS_TYPE(short, __VA_ARGS__) AS_TYPE(float, __VA_ARGS__) AS_TYPE(long, __VA_ARGS__)      \
    AS_TYPE(long double, __VA_ARGS__)

/* One round: every PE transfers with the PE a random distance on. */
struct round {
    size_t size, dest_bytes;
    bool gets;
    int way, target;
    shmem_ctx_t ctx;
    char *dest, *source, *expected, *sent;
};

static void prepare(struct round *r, char *shared, size_t dest_elements, size_t source_elements) {
    const size_t source_bytes = source_elements * r->size, distance = draw(n_pes), tag = draw(1 << 30);
    r->way = draw(WAYS), r->target = (me + distance) % n_pes, r->dest_bytes = dest_elements * r->size;
    r->dest = r->gets ? malloc(r->dest_bytes + 1) : shared, r->source = r->gets ? shared : malloc(source_bytes + 1);
    r->expected = malloc(r->dest_bytes + 1), r->sent = malloc(source_bytes + 1);
    memset(r->dest, FILLER, r->dest_bytes), memset(r->expected, FILLER, r->dest_bytes);
    fill(r->source, source_bytes, tag + me);
    fill(r->sent, source_bytes, tag + (r->gets ? r->target : (me + n_pes - (int)distance) % n_pes));
    shmem_barrier_all();
}

/* A get is checked at once, and a request must have completed a put by itself. */
static void verify(struct round *r) {
    if (!r->gets && r->way == BLOCKING) shmem_ctx_quiet(r->ctx);
    if (!r->gets) shmem_sync_all();
    CHECK_SAME(r->dest, r->expected, r->dest_bytes);
    shmem_barrier_all();
    free(r->gets ? r->dest : r->source), free(r->expected), free(r->sent);
}

static void in_rounds(void (*transfer)(struct round *, char *shared, size_t elements)) {
    const size_t bytes = largest() < sizeof variables ? largest() : sizeof variables;
    char *heap = symmetric(bytes);
    shmem_ctx_t own;
    CHECK_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &own), 0);
    for (int i = 0; i < rounds(300); i++) {
        struct round r = {.size = (size_t)1 << draw(5), .gets = draw(2), .ctx = draw(2) ? own : SHMEM_CTX_DEFAULT};
        doing("round %d, %s of %zu-byte elements", i, r.gets ? "get" : "put", r.size);
        transfer(&r, draw(3) ? heap : variables, (draw(4) ? bytes / 64 : bytes) / r.size);
        verify(&r);
    }
    shmem_ctx_destroy(own);
}

static void strided(struct round *r, char *shared, size_t elements) {
    const struct section s = draw_section(elements);
    const ptrdiff_t *dst = s.strides[DEST], *sst = s.strides[SOURCE];
    const size_t size = r->size;
    prepare(r, shared, s.span[DEST], s.span[SOURCE]);
    for (size_t i = 0; i < s.elements; i++)
        memcpy(r->expected + place(&s, DEST, i) * size, r->sent + place(&s, SOURCE, i) * size, size);
    char *to_bytes = r->dest + s.first[DEST] * size, *from_bytes = r->source + s.first[SOURCE] * size;
    if (r->gets) {
        TYPED(IN_WAY(r->way, r->ctx, shmemx_get_nd, to, from, s.ndims, s.counts, dst, sst, r->target))
    } else {
        TYPED(IN_WAY(r->way, r->ctx, shmemx_put_nd, to, from, s.ndims, s.counts, dst, sst, r->target))
    }
}

static void indexed(struct round *r, char *shared, size_t elements) {
    const size_t size = r->size, block = draw(2) ? draw(4) : draw_length(elements / 2), places = elements / (block + 1);
    const size_t count = draw(2) ? draw_length(places) : draw(places + 1), skew = draw(2);
    size_t *indices = malloc(places * sizeof *indices);
    for (size_t i = 0; i < places; i++) {
        const size_t other = draw(i + 1);
        indices[i] = i, indices[i] = indices[other], indices[other] = i * (block + 1) + skew;
    }
    prepare(r, shared, r->gets ? count * block : elements, r->gets ? elements : count * block);
    for (size_t i = 0; i < count; i++) {
        const size_t far = indices[i] * size, near = i * block * size;
        memcpy(r->expected + (r->gets ? near : far), r->sent + (r->gets ? far : near), block * size);
    }
    char *to_bytes = r->dest, *from_bytes = r->source;
    if (r->gets) {
        TYPED(IN_WAY(r->way, r->ctx, shmemx_get_indexed, to, from, indices, block, count, r->target))
    } else {
        TYPED(IN_WAY(r->way, r->ctx, shmemx_put_indexed, to, from, indices, block, count, r->target))
    }
    free(indices);
}

CASE(strided_transfers) { in_rounds(strided); }

CASE(indexed_transfers) { in_rounds(indexed); }

/* Short runs and long ones take different routes between hosts. */
CASE(a_fence_orders_sections_of_all_lengths) {
    enum { ROW = 16384, ROWS = 3 };
    long *shared = symmetric(ROWS * ROW * sizeof(long)), *values = malloc(ROW * sizeof(long));
    const ptrdiff_t rows[] = {1, ROW}, repeated[] = {1, 0};
    for (long round = 1; round <= rounds(40); round++) {
        for (long step = 0; step < 3; step++) {
            for (int i = 0; i < ROW; i++) values[i] = 3 * round + step;
            shmemx_put_nd(shared, values, 2, ((size_t[]){draw(2) ? 2 : ROW - 1, ROWS}), rows, repeated, right);
            shmem_fence();
        }
        shmem_barrier_all();
        for (int row = 0; row < ROWS; row++) CHECK_EQUAL(shared[row * ROW + 1], 3 * round + 2);
        shmem_barrier_all();
    }
    free(values);
}
