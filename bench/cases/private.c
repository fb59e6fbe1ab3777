/* Collectives on private buffers: with MPI if PEER is defined, and else with shmemx. Sizes are the bytes of a block. */
#ifdef PEER
#include "with_mpi.h"
#define EITHER(SHMEMX, MPI) MPI
#define WORLD MPI_COMM_WORLD
#else
#include "with_shmem.h"

#include <shmemx.h>
#define EITHER(SHMEMX, MPI) SHMEMX
#define WORLD SHMEM_TEAM_WORLD
#endif

#include "pattern.h"

#define LARGEST (8 * MIB)

static char *source, *dest;

static void prepare(size_t source_bytes, size_t dest_bytes) {
    fill(source, source_bytes, me), memset(dest, 0, dest_bytes);
}

/* The root rotates, and copies nothing for itself. */
static double broadcast(long n, size_t bytes) {
    prepare(bytes, bytes);
    char *data = NULL;
    TIMED_TOGETHER(const int root = i % npes; data = me == root ? source : dest;
                   EITHER(shmemx_broadcastmem(WORLD, data, data, bytes, root),
                          MPI_Bcast(data, bytes, MPI_BYTE, root, WORLD)));
    check(holds(data, bytes, (n - 1) % npes, 0), "broadcast");
    return took;
}

static double fcollect(long n, size_t bytes) {
    prepare(bytes, npes * bytes);
    TIMED_TOGETHER(EITHER(shmemx_fcollectmem(WORLD, dest, source, bytes),
                          MPI_Allgather(source, bytes, MPI_BYTE, dest, bytes, MPI_BYTE, WORLD)));
    for (int pe = 0; pe < npes; pe++) check(holds(dest + pe * bytes, bytes, pe, 0), "fcollect");
    return took;
}

/* In variant 1 the lengths are given for each member. */
static double alltoall(long n, size_t bytes) {
    EITHER(size_t, int) offsets[npes], counts[npes], room[npes];
    for (int pe = 0; pe < npes; pe++) offsets[pe] = pe * bytes, counts[pe] = room[pe] = bytes;
    prepare(npes * bytes, npes * bytes);
    TIMED_TOGETHER(
        if (variant) EITHER(shmemx_alltoallvmem(WORLD, dest, offsets, room, source, offsets, counts),
                            MPI_Alltoallv(source, counts, offsets, MPI_BYTE, dest, room, offsets, MPI_BYTE, WORLD));
        else EITHER(shmemx_alltoallmem(WORLD, dest, source, bytes),
                    MPI_Alltoall(source, bytes, MPI_BYTE, dest, bytes, MPI_BYTE, WORLD)));
    for (int pe = 0; pe < npes; pe++) check(holds(dest + pe * bytes, bytes, pe, me * bytes / 8), "alltoall");
    return took;
}

enum { TO_ALL, TO_ROOT, BY_USER };

static void add(double *sums, const double *terms, size_t count) {
    for (size_t i = 0; i < count; i++) sums[i] += terms[i];
}

#ifdef PEER
static void user_add(void *terms, void *sums, int *count, MPI_Datatype *type) { (void)type, add(sums, terms, *count); }

static void sum_once(double *sums, const double *terms, size_t count) {
    static MPI_Op user = MPI_OP_NULL;
    if (user == MPI_OP_NULL) MPI_Op_create(user_add, 0, &user);
    if (variant == TO_ROOT) MPI_Reduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, 0, WORLD);
    else MPI_Allreduce(terms, sums, count, MPI_DOUBLE, variant == BY_USER ? user : MPI_SUM, WORLD);
}
#else
static void user_add(void *sums, const void *terms, size_t count, void *user) { (void)user, add(sums, terms, count); }

static void sum_once(double *sums, const double *terms, size_t count) {
    if (variant == BY_USER) shmemx_user_reduce_to(WORLD, sums, terms, count, 8, user_add, NULL, SHMEMX_ALL_PES);
    else shmemx_double_sum_reduce_to(WORLD, sums, terms, count, variant == TO_ROOT ? 0 : SHMEMX_ALL_PES);
}

#include "without_peer.h"
#endif

static double sum(long n, size_t bytes) {
    double *terms = (double *)source, *sums = memset(dest, 0, bytes);
    size_t wrong = 0;
    for (size_t i = 0; i < bytes / 8; i++) terms[i] = i + me;
    TIMED_TOGETHER(sum_once(sums, terms, bytes / 8));
    for (size_t i = 0; i < bytes / 8; i++) wrong += sums[i] != i * npes + npes * (npes - 1) / 2;
    check(!wrong || (variant == TO_ROOT && me != 0), "sum");
    return took;
}

/* The root rotates. */
static double gather(long n, size_t bytes) {
    const size_t scatters = variant;
    prepare(npes * bytes, npes * bytes);
    TIMED_TOGETHER(const int root = i % npes;
                   EITHER((scatters ? shmemx_scattermem : shmemx_gathermem)(WORLD, dest, source, bytes, root),
                          (scatters ? MPI_Scatter : MPI_Gather)(source, bytes, MPI_BYTE, dest, bytes, MPI_BYTE, root, WORLD)));
    if (scatters) check(holds(dest, bytes, (n - 1) % npes, me * bytes / 8), "scatter");
    for (int pe = 0; !scatters && me == 0 && pe < npes; pe++) check(holds(dest + pe * bytes, bytes, pe, 0), "gather");
    return took;
}

#include "nonblocking.h"

static double maxloc(long n, size_t unused) {
    struct {
        double value;
        EITHER(long, int) location;
    } mine = {me == 1, me}, best = {unused, 0};
    TIMED_TOGETHER(
        EITHER(shmemx_double_maxloc_reduce(WORLD, &best.value, &best.location, &mine.value, &mine.location, 1),
               MPI_Allreduce(&mine, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD)));
    check(best.value == 1 && best.location == 1, "maxloc");
    return took;
}

static double split_by_color(long n, size_t color) {
    EITHER(shmem_team_t, MPI_Comm) team;
    int rank = -1;
    TIMED_TOGETHER(EITHER(shmemx_team_split_color, MPI_Comm_split)(WORLD, color, -me, &team);
                   EITHER(rank = shmem_team_my_pe(team), MPI_Comm_rank(team, &rank));
                   EITHER(shmem_team_destroy(team), MPI_Comm_free(&team)));
    check(rank == npes - 1 - me, "the rank in a team");
    return took;
}

#define SIZES {8, LARGEST, 4}
static const struct timed_case cases[] = {
    {"broadcast", broadcast, 0, SIZES},
    {"fcollect", fcollect, 0, SIZES},
    {"alltoall", alltoall, 0, SIZES},
    {"alltoallv", alltoall, 1, {8, LARGEST, 16}},
    {"sum", sum, TO_ALL, SIZES},
    {"sum-to-root", sum, TO_ROOT, SIZES},
    {"sum-by-user", sum, BY_USER, {8, LARGEST, 16}},
    {"gather", gather, 0, {8, LARGEST, 32}},
    {"scatter", gather, 1, {8, LARGEST, 32}},
    NONBLOCKING_CASES,
    {"maxloc", maxloc},
    {"split-by-color", split_by_color},
#ifndef PEER
    CASES_WITHOUT_PEER,
#endif
};

static void set_up(void) {
    start();
    source = malloc(npes * LARGEST), dest = malloc(npes * LARGEST);
}

MAIN(cases, set_up, finish)
