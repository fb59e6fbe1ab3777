/* What Global Arrays asks of ARMCI: with ARMCI-MPI if PEER is defined, and else with Ferrite. */
#ifdef PEER
#include "with_mpi.h"

#include <armci.h>

#include "sections.h"

static void **bases;

static void move(int action, const struct section *s) {
    const int far = npes - 1, levels = s->ndims - 1;
    int counts[] = {s->counts[0] * sizeof(double), s->counts[1], s->counts[2]};
    int strides[] = {s->strides[1] * sizeof(double), s->strides[2] * sizeof(double)};
    double scale = SCALE;
    if (action == PUT) ARMCI_PutS(private, strides, bases[far], strides, counts, levels, far);
    if (action == GET) ARMCI_GetS(bases[far], strides, private, strides, counts, levels, far);
    if (action == ACC) ARMCI_AccS(ARMCI_ACC_DBL, &scale, private, strides, bases[far], strides, counts, levels, far);
    if (action != GET) ARMCI_Fence(far);
}

static void settle(void) { ARMCI_Barrier(); }

static void start_sections(void) {
    start();
    ARMCI_Init();
    bases = calloc(npes, sizeof *bases);
    ARMCI_Malloc(bases, sizeof private);
    shared = bases[me];
}
#else
#include "with_shmem.h"

#include "sections_shmemx.h"
#endif

#include "groups.h"

static const struct timed_case cases[] = {
    SECTION_CASES("put", PUT),
    LARGE_CASE("put", PUT),
    SECTION_CASES("get", GET),
    LARGE_CASE("get", GET),
    SECTION_CASES("acc", ACC),
    LARGE_CASE("acc", ACC),
    GROUP_CASES,
};

static void tear_down(void) {
#ifdef PEER
    ARMCI_Free(shared);
    ARMCI_Finalize();
#endif
    finish();
}

MAIN(cases, start_sections, tear_down)
