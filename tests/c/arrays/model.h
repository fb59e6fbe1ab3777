/* Random sections, and a serial model of them: the list of their elements' places. */
#include "../cases.h"

#include <shmemx.h>

enum { DEST, SOURCE };

struct section {
    int ndims;
    size_t counts[SHMEMX_MAX_DIMS], elements;
    ptrdiff_t strides[2][SHMEMX_MAX_DIMS];
    /* On each side, the index of the first element in an array of `span` elements that holds them all. */
    size_t first[2], span[2];
};

/* A section of distinct elements whose spans are at most `most`, which is 1 or more. The same on every PE. */
struct section draw_section(size_t most);
/* Where the section's element number `element` lies on one side. */
size_t place(const struct section *section, int side, size_t element);
/* Finishes an operation that was started in one of three ways: blocking, with no request, or with one. */
enum { BLOCKING, IMPLICIT, REQUESTED, WAYS };
void complete(shmem_ctx_t ctx, int way, shmemx_request_t *request);
#define IN_WAY(way, ctx, routine, ...)                                                                                 \
    do {                                                                                                               \
        shmemx_request_t request = SHMEMX_REQUEST_NULL;                                                                \
        if (way == BLOCKING) routine(ctx, __VA_ARGS__);                                                                \
        else routine##_nb(ctx, __VA_ARGS__, way == IMPLICIT ? NULL : &request);                                        \
        complete(ctx, way, &request);                                                                                  \
    } while (0)

/* A grid of all PEs with random dimensions, edges and blocks. */
shmemx_grid_t draw_grid(int most_dims);
