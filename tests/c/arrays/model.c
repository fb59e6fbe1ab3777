#include "model.h"

/* Nests the dimensions in a random order, each dense or padded, forwards or backwards. */
static void draw_side(struct section *s, int side) {
    int order[SHMEMX_MAX_DIMS];
    const bool shuffled = draw(3) == 0, dense = draw(4) == 0;
    for (int d = 0; d < s->ndims; d++) {
        const int other = shuffled ? (int)draw(d + 1) : d;
        order[d] = d, order[d] = order[other], order[other] = d;
    }
    s->first[side] = 0, s->span[side] = 1;
    for (int i = 0; i < s->ndims; i++) {
        const int d = order[i];
        const size_t stride = s->span[side] + (!dense && draw(2) ? draw(4) : 0);
        const size_t reach = s->counts[d] ? stride * (s->counts[d] - 1) : 0;
        const bool backwards = draw(5) == 0;
        s->strides[side][d] = backwards ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
        s->first[side] += backwards ? reach : 0, s->span[side] += reach;
    }
}

struct section draw_section(size_t most) {
    for (;;) {
        struct section s = {.ndims = draw(4) ? draw(5) : draw(SHMEMX_MAX_DIMS + 1), .elements = 1};
        for (int d = 0; d < s.ndims; d++) {
            const size_t room = s.elements ? most / s.elements : 1;
            const size_t more = s.ndims > 4 ? draw(2) : draw(3) ? draw_length(room) : draw(room + 1) / 4;
            s.counts[d] = draw(200) ? 1 + more : 0;
            s.elements *= s.counts[d];
        }
        draw_side(&s, DEST), draw_side(&s, SOURCE);
        if (s.span[DEST] <= most && s.span[SOURCE] <= most) return s;
    }
}

size_t place(const struct section *s, int side, size_t element) {
    ptrdiff_t index = s->first[side];
    for (int d = 0; d < s->ndims; element /= s->counts[d++])
        index += (ptrdiff_t)(element % s->counts[d]) * s->strides[side][d];
    return index;
}

void complete(shmem_ctx_t ctx, int way, shmemx_request_t *request) {
    if (way == IMPLICIT) shmem_ctx_quiet(ctx);
    if (draw(2)) shmemx_request_wait(request);
    while (!shmemx_request_test(request)) {}
    CHECK(*request == SHMEMX_REQUEST_NULL);
}

shmemx_grid_t draw_grid(int most_dims) {
    const int ndims = 1 + draw(most_dims);
    int dims[SHMEMX_MAX_DIMS], periodic[SHMEMX_MAX_DIMS], block[SHMEMX_MAX_DIMS];
    for (int d = 0; d < ndims; d++) dims[d] = block[d] = 1, periodic[d] = draw(3) != 0;
    for (int rest = n_pes, prime = 2; rest > 1; prime++) {
        for (; rest % prime == 0; rest /= prime) {
            const int d = draw(ndims);
            dims[d] *= prime, block[d] *= draw(2) ? prime : 1;
        }
    }
    shmemx_grid_t grid;
    CHECK_EQUAL(shmemx_grid_create(SHMEM_TEAM_WORLD, ndims, dims, periodic, draw(2) ? block : NULL, &grid), 0);
    return grid;
}
