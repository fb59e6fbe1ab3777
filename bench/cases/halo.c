/* Exchanges both faces of every dimension of an array with one layer of ghosts, on a periodic grid that is as near to a
 * cube as it can be: with MPI's persistent requests on subarray types if PEER is defined, with no library if FLOOR
 * is, and else with Ferrite.
 */
#ifdef PEER
#include "with_mpi.h"
#else
#include "with_shmem.h"

#include <shmemx.h>
#endif

enum { MAX_DIMS = 4 };

/* Each PE has `side` sites along each dimension, and each site has `width` doubles. */
static const struct lattice {
    int ndims, side, width;
} lattices[] = {{2, 64, 1}, {2, 1024, 1}, {3, 8, 1}, {3, 32, 1}, {3, 128, 1}, {4, 4, 12}, {4, 8, 12}};

static const int periodic[MAX_DIMS] = {1, 1, 1, 1};

/* The layer that leaves upwards or downwards, and the layer of ghosts in which it arrives. */
static int leaving(const struct lattice *l, int up) { return up ? l->side : 1; }
static int arriving(const struct lattice *l, int up) { return up ? 0 : l->side + 1; }

static size_t sites(const struct lattice *l, int ndims) { return ndims ? (l->side + 2) * sites(l, ndims - 1) : 1; }

/* The first double of a layer across dimension d. */
static size_t corner(const struct lattice *l, int d, int layer) {
    size_t site = 0;
    for (int e = 0; e < l->ndims; e++) site = site * (l->side + 2) + (e == d ? layer : 1);
    return site * l->width;
}

#ifdef PEER
static MPI_Comm grid;
static MPI_Request requests[4 * MAX_DIMS];
static int count;

static void declare(const struct lattice *l, double *field) {
    int dims[MAX_DIMS] = {0}, sizes[MAX_DIMS + 1], counts[MAX_DIMS + 1], starts[MAX_DIMS + 1] = {0};
    MPI_Dims_create(npes, l->ndims, dims);
    MPI_Cart_create(MPI_COMM_WORLD, l->ndims, dims, periodic, 1, &grid);
    count = 4 * l->ndims;
    for (int f = 0; f < 2 * l->ndims; f++) {
        int d = f / 2, up = f % 2, from, to;
        for (int e = 0; e < l->ndims; e++) sizes[e] = l->side + 2, counts[e] = e == d ? 1 : l->side;
        sizes[l->ndims] = counts[l->ndims] = l->width;
        MPI_Datatype face;
        MPI_Type_create_subarray(l->ndims + 1, sizes, counts, starts, MPI_ORDER_C, MPI_DOUBLE, &face);
        MPI_Type_commit(&face);
        MPI_Cart_shift(grid, d, up ? 1 : -1, &from, &to);
        MPI_Recv_init(field + corner(l, d, arriving(l, up)), 1, face, from, f, grid, &requests[f]);
        MPI_Send_init(field + corner(l, d, leaving(l, up)), 1, face, to, f, grid, &requests[count / 2 + f]);
        MPI_Type_free(&face);
    }
}

static void exchange_halo(void) {
    MPI_Status statuses[4 * MAX_DIMS];
    MPI_Startall(count, requests);
    MPI_Waitall(count, requests, statuses);
}

static void release(void) {
    for (int i = 0; i < count; i++) MPI_Request_free(&requests[i]);
    MPI_Comm_free(&grid);
}
#elif defined(FLOOR)
#include "halo_floor.h"
#else
static shmemx_grid_t grid;
static shmemx_halo_t halo;

static void declare(const struct lattice *l, double *field) {
    check(!shmemx_grid_create(SHMEM_TEAM_WORLD, l->ndims, (int[MAX_DIMS]){0}, periodic, NULL, &grid), "grid");
    shmemx_face_t faces[2 * MAX_DIMS];
    for (int f = 0; f < 2 * l->ndims; f++) {
        int d = f / 2, up = f % 2;
        faces[f] = (shmemx_face_t){.dest = field + corner(l, d, arriving(l, up)),
                                   .source = field + corner(l, d, leaving(l, up)),
                                   .size = l->width * sizeof(double),
                                   .ndims = l->ndims};
        faces[f].shift[d] = up ? 1 : -1;
        for (int e = 0; e < l->ndims; e++) {
            faces[f].counts[e] = e == d ? 1 : l->side;
            faces[f].dst[e] = faces[f].sst[e] = sites(l, l->ndims - 1 - e);
        }
    }
    check(!shmemx_halo_create(grid, faces, 2 * l->ndims, &halo), "halo");
}

static void exchange_halo(void) {
    shmemx_halo_start(halo);
    shmemx_halo_wait(halo);
}

static void release(void) {
    shmemx_halo_destroy(halo);
    shmemx_grid_destroy(grid);
}
#endif

static double time_halo(long n, size_t index) {
    const struct lattice *l = &lattices[index];
    const size_t words = sites(l, l->ndims) * l->width;
    double *field = malloc(words * sizeof *field);
    for (size_t i = 0; i < words; i++) field[i] = i;
    declare(l, field);
    exchange_halo();
    barrier_all();
    double took = now();
    for (long i = 0; i < n; i++) exchange_halo();
    took = now() - took;
    for (int f = 0; f < 2 * l->ndims; f++)
        check(field[corner(l, f / 2, arriving(l, f % 2))] == corner(l, f / 2, leaving(l, f % 2)), "halo");
    release();
    free(field);
    return took;
}

static const struct timed_case cases[] = {
    {"halo-64^2", time_halo, 0}, {"halo-1024^2", time_halo, 1}, {"halo-8^3", time_halo, 2},
    {"halo-32^3", time_halo, 3}, {"halo-128^3", time_halo, 4},  {"halo-4^4x12", time_halo, 5},
    {"halo-8^4x12", time_halo, 6},
};

MAIN(cases, start, finish)
