/* Solves (mass - Laplacian) x = b on a periodic 4-D lattice by conjugate gradients: for two sources on all PEs, and
 * then on a split grid, where each part takes one source. Sums are exact, so every residual has the same bits on any
 * number of PEs that divides the lattice.
 *
 *   oshcc -O2 lattice_cg.c -o lattice_cg && oshrun -n 6 ./lattice_cg
 */
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { D = 4, SOURCES = 2, MAX_STEPS = 200 };
static const size_t extents[D] = {6, 8, 10, 12};
static const double mass = 0.5, tolerance = 1e-20;

/* One PE's part of the lattice. `padded` holds a field with a layer of ghosts around it. */
struct part {
    shmem_team_t team;
    size_t sites, *padded_index, *global_index;
    ptrdiff_t strides[D];
    double *padded;
    shmemx_halo_t halo;
};

static void require(int holds) {
    if (!holds) shmem_global_exit(EXIT_FAILURE);
}

static void *zeros(size_t count, size_t size) {
    void *block = calloc(count, size);
    require(block != NULL);
    return block;
}

static struct part take_part(shmemx_grid_t grid) {
    struct part part = {.team = shmemx_grid_team(grid), .sites = 1};
    int dims[D], coords[D];
    size_t sides[D], padded_sites = 1, first = 0;
    shmemx_grid_dims(grid, dims, NULL);
    shmemx_grid_coords(grid, shmem_team_my_pe(part.team), coords);
    for (int d = D - 1; d >= 0; d--) {
        sides[d] = extents[d] / dims[d], part.strides[d] = padded_sites;
        first += padded_sites, part.sites *= sides[d], padded_sites *= sides[d] + 2;
    }
    part.padded = zeros(padded_sites, sizeof(double));
    part.padded_index = zeros(part.sites, sizeof(size_t)), part.global_index = zeros(part.sites, sizeof(size_t));
    for (size_t i = 0; i < part.sites; i++) {
        size_t rest = i, global_stride = 1;
        for (int d = D - 1; d >= 0; rest /= sides[d], global_stride *= extents[d], d--) {
            part.padded_index[i] += (rest % sides[d] + 1) * part.strides[d];
            part.global_index[i] += (rest % sides[d] + coords[d] * sides[d]) * global_stride;
        }
    }

    /* The top layer goes up, into the ghosts below the neighbour's part, and the bottom layer goes down. */
    shmemx_face_t faces[2 * D];
    for (int f = 0; f < 2 * D; f++) {
        const int d = f / 2, up = f % 2;
        const ptrdiff_t side = sides[d];
        faces[f] = (shmemx_face_t){.source = part.padded + first + (up ? side - 1 : 0) * part.strides[d],
                                   .dest = part.padded + first + (up ? -1 : side) * part.strides[d],
                                   .size = sizeof(double),
                                   .ndims = D};
        faces[f].shift[d] = up ? 1 : -1;
        for (int e = 0; e < D; e++) {
            faces[f].counts[e] = e == d ? 1 : sides[e];
            faces[f].dst[e] = faces[f].sst[e] = part.strides[e];
        }
    }
    require(shmemx_halo_create(grid, faces, 2 * D, &part.halo) == 0);
    return part;
}

static void apply(const struct part *part, double *out, const double *in) {
    for (size_t i = 0; i < part->sites; i++) part->padded[part->padded_index[i]] = in[i];
    shmemx_halo_start(part->halo);
    for (size_t i = 0; i < part->sites; i++) out[i] = (mass + 2 * D) * in[i];
    shmemx_halo_wait(part->halo);
    for (size_t i = 0; i < part->sites; i++) {
        const double *site = part->padded + part->padded_index[i];
        for (int d = 0; d < D; d++) out[i] -= site[part->strides[d]] + site[-part->strides[d]];
    }
}

static double dot(const struct part *part, const double *x, const double *y) {
    double sum;
    shmemx_exact_dot(part->team, &sum, x, y, part->sites);
    return sum;
}

/* Records the squared residual of each step, and checks the solution. */
static void solve(shmemx_grid_t grid, int source, double residuals[MAX_STEPS]) {
    const struct part part = take_part(grid);
    const size_t n = part.sites;
    double *b = zeros(5 * n, sizeof(double)), *x = b + n, *r = x + n, *p = r + n, *q = p + n;
    for (size_t i = 0; i < n; i++) {
        const size_t site = part.global_index[i];
        p[i] = r[i] = b[i] = (site * site + 7 * source * site) % 101 / 101.0;
    }
    residuals[0] = dot(&part, r, r);
    for (int step = 1; step < MAX_STEPS && residuals[step - 1] > tolerance * residuals[0]; step++) {
        apply(&part, q, p);
        const double alpha = residuals[step - 1] / dot(&part, p, q);
        for (size_t i = 0; i < n; i++) x[i] += alpha * p[i], r[i] -= alpha * q[i];
        residuals[step] = dot(&part, r, r);
        for (size_t i = 0; i < n; i++) p[i] = r[i] + residuals[step] / residuals[step - 1] * p[i];
    }
    apply(&part, q, x);
    for (size_t i = 0; i < n; i++) q[i] -= b[i];
    if (dot(&part, q, q) > 2 * tolerance * residuals[0]) fputs("the solution is wrong\n", stderr), require(0);
    shmemx_halo_destroy(part.halo);
    free(b), free(part.padded), free(part.padded_index), free(part.global_index);
}

int main(void) {
    shmem_init();
    int dims[D] = {0}, coords[D], cut = 0;
    shmemx_grid_t grid, slab;
    require(shmemx_grid_pick_dims(shmem_n_pes(), D, extents, dims) == 0);
    require(shmemx_grid_create(SHMEM_TEAM_WORLD, D, dims, (int[D]){1, 1, 1, 1}, NULL, &grid) == 0);
    static double whole[SOURCES][MAX_STEPS], split[MAX_STEPS];
    for (int source = 0; source < SOURCES; source++) solve(grid, source, whole[source]);

    /* Each slab across the first divided dimension holds a whole lattice of its own. */
    while (cut < D - 1 && dims[cut] == 1) cut++;
    const int slabs = dims[cut];
    dims[cut] = 1;
    require(shmemx_grid_split(grid, dims, &slab) == 0);
    shmemx_grid_coords(grid, shmem_team_my_pe(shmemx_grid_team(grid)), coords);
    solve(slab, coords[cut] % SOURCES, split);
    static int differs, any_differs;
    differs = memcmp(split, whole[coords[cut] % SOURCES], sizeof split) != 0;
    shmem_max_reduce(SHMEM_TEAM_WORLD, &any_differs, &differs, 1);

    if (shmem_my_pe() == 0) {
        for (int source = 0; source < SOURCES; source++)
            for (int step = 0; step < MAX_STEPS && whole[source][step] > 0; step++)
                printf("source %d, step %2d: residual %a\n", source, step, whole[source][step]);
        printf("%d PEs and their %d slabs %s\n", shmem_n_pes(), slabs, any_differs ? "differ" : "agree bit for bit");
    }
    shmemx_grid_destroy(slab);
    shmemx_grid_destroy(grid);
    shmem_finalize();
    return any_differs ? EXIT_FAILURE : EXIT_SUCCESS;
}
