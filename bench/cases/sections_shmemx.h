/* sections.h with Ferrite's calls. */
#include <shmemx.h>

#include "sections.h"

static void move(int action, const struct section *s) {
    if (action == PUT) shmemx_put_nd(shared, private, s->ndims, s->counts, s->strides, s->strides, npes - 1);
    if (action == GET) shmemx_get_nd(private, shared, s->ndims, s->counts, s->strides, s->strides, npes - 1);
    if (action == ACC) shmemx_acc_nd(shared, private, SCALE, s->ndims, s->counts, s->strides, s->strides, npes - 1);
    if (action != GET) shmem_quiet();
}

static void settle(void) { shmem_barrier_all(); }

static void start_sections(void) {
    start();
    shared = symmetric(sizeof private);
}
