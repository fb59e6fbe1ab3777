/* Grids number their PEs as C arrays do, and their halos deliver what the model does. */
#include "model.h"

enum { MAX_DIMS = 4, MAX_FACES = 9 };

struct view {
    int ndims, dims[MAX_DIMS], periodic[MAX_DIMS], coords[MAX_DIMS];
    shmem_team_t team;
};

static struct view view_of(shmemx_grid_t grid) {
    struct view v = {.team = shmemx_grid_team(grid)};
    v.ndims = shmemx_grid_dims(grid, v.dims, v.periodic);
    for (int d = v.ndims - 1, rest = shmem_team_my_pe(v.team); d >= 0; rest /= v.dims[d--])
        v.coords[d] = rest % v.dims[d];
    return v;
}

static int model_neighbour(const struct view *v, const int *shift, int sign) {
    int pe = 0;
    for (int d = 0; d < v->ndims; d++) {
        const int coord = v->coords[d] + sign * shift[d];
        if (!v->periodic[d] && (coord < 0 || coord >= v->dims[d])) return -1;
        pe = pe * v->dims[d] + (coord + 8 * v->dims[d]) % v->dims[d];
    }
    return pe;
}

CASE(coordinates_neighbours_and_subgrids) {
    for (int round = 0; round < rounds(40); round++) {
        doing("round %d", round);
        shmemx_grid_t grid = draw_grid(MAX_DIMS), subgrid;
        const struct view v = view_of(grid);
        int coords[MAX_DIMS], shift[MAX_DIMS], dims[MAX_DIMS];
        CHECK_EQUAL(shmem_team_n_pes(v.team), n_pes);
        CHECK_EQUAL(shmemx_grid_coords(grid, shmem_team_my_pe(v.team), coords), 0);
        CHECK_SAME(coords, v.coords, v.ndims * sizeof(int));
        CHECK(shmemx_grid_coords(grid, n_pes, coords) && shmemx_grid_coords(grid, -1, coords));
        for (int d = 0; d < v.ndims; d++) {
            shift[d] = draw(2) ? 0 : (int)draw(15) - 7, coords[d] = v.coords[d] + shift[d];
            do dims[d] = 1 + draw(v.dims[d]);
            while (v.dims[d] % dims[d]);
        }
        CHECK_EQUAL(shmemx_grid_neighbor(grid, shift), model_neighbour(&v, shift, 1));
        CHECK_EQUAL(shmemx_grid_pe(grid, coords), model_neighbour(&v, shift, 1));

        CHECK_EQUAL(shmemx_grid_split(grid, dims, &subgrid), 0);
        const struct view sub = view_of(subgrid);
        CHECK_SAME(sub.dims, dims, v.ndims * sizeof(int));
        CHECK_SAME(sub.periodic, v.periodic, v.ndims * sizeof(int));
        for (int pe = 0; pe < shmem_team_n_pes(sub.team); pe++) {
            shmemx_grid_coords(subgrid, pe, coords);
            for (int d = 0; d < v.ndims; d++) coords[d] += v.coords[d] / dims[d] * dims[d];
            CHECK_EQUAL(shmem_team_translate_pe(sub.team, pe, v.team), shmemx_grid_pe(grid, coords));
        }
        shmemx_grid_destroy(grid);
        shmem_team_sync(sub.team);
        shmemx_grid_destroy(subgrid);
    }
}

/* For 8 PEs on two hosts: each holds a square, unless told to hold a row. */
SCENARIO(hosts_hold_blocks) {
    start();
    const int rows[] = {1, 4}, squares[] = {2, 2};
    for (int overridden = 0; overridden < 2; overridden++) {
        shmemx_grid_t grid;
        CHECK_EQUAL(shmemx_grid_create(SHMEM_TEAM_WORLD, 2, (int[]){2, 0}, NULL, overridden ? rows : NULL, &grid), 0);
        const struct view v = view_of(grid);
        const int *block = overridden ? rows : squares;
        const int corner[] = {v.coords[0] / block[0] * block[0], v.coords[1] / block[1] * block[1]};
        CHECK(shmem_team_translate_pe(v.team, shmemx_grid_pe(grid, corner), SHMEM_TEAM_SHARED) >= 0);
        shmemx_grid_destroy(grid);
    }
    shmem_finalize();
}

static uint64_t tag(int pe, int face, int exchange) { return mix(mix(pe, face), exchange); }

/* PEs pause at random and nothing else holds them together, so neighbours run ahead as far as they can. */
static void exchange_and_check(shmemx_halo_t halo, const struct view *v, const shmemx_face_t *faces,
                               const struct section *sections, int count, int exchange) {
    const int rank = shmem_team_my_pe(v->team);
#define BUFFER(f, side) \
    ((char *)(side == DEST ? faces[f].dest : faces[f].source) - sections[f].first[side] * faces[f].size)
#define BYTES(f, side) (sections[f].span[side] * faces[f].size)
    for (int f = 0; f < count; f++) {
        fill(BUFFER(f, SOURCE), BYTES(f, SOURCE), tag(rank, f, exchange));
        memset(BUFFER(f, DEST), FILLER, BYTES(f, DEST));
    }
    const uint64_t chance = mix(draw(1 << 30), me);
    shmemx_halo_start(halo);
    for (int f = 0; f < count; f++) memset(BUFFER(f, SOURCE), 0, BYTES(f, SOURCE));
    if (chance % 5 == 0) usleep(1000);
    if (chance % 2) shmemx_halo_wait(halo);
    while (!shmemx_halo_test(halo)) {}
    for (int f = 0; f < count; f++) {
        const int from = model_neighbour(v, faces[f].shift, -1);
        const size_t size = faces[f].size;
        char *sent = BUFFER(f, SOURCE), *expected = memset(malloc(BYTES(f, DEST)), FILLER, BYTES(f, DEST));
        fill(sent, BYTES(f, SOURCE), tag(from, f, exchange));
        for (size_t i = 0; from >= 0 && i < sections[f].elements; i++)
            memcpy(expected + place(&sections[f], DEST, i) * size, sent + place(&sections[f], SOURCE, i) * size, size);
        CHECK_SAME(BUFFER(f, DEST), expected, BYTES(f, DEST));
        free(expected);
    }
}

CASE(halos_deliver_every_face) {
    for (int round = 0; round < rounds(40); round++) {
        shmemx_grid_t grid = draw_grid(MAX_DIMS);
        const struct view v = view_of(grid);
        const int count = draw(MAX_FACES + 1);
        shmemx_face_t faces[MAX_FACES];
        struct section sections[MAX_FACES];
        for (int f = 0; f < count; f++) {
            const size_t size = draw(2) ? 8 : 1 + draw(40);
            const struct section *s = &sections[f];
            sections[f] = draw_section(largest() / (round % 4 ? 256 : 2) / size);
            faces[f] = (shmemx_face_t){.dest = (char *)malloc(s->span[DEST] * size) + s->first[DEST] * size,
                                       .source = (char *)malloc(s->span[SOURCE] * size) + s->first[SOURCE] * size,
                                       .size = size,
                                       .ndims = s->ndims};
            for (int d = 0; d < v.ndims; d++) faces[f].shift[d] = draw(2) ? 0 : (int)draw(5) - 2;
            for (int d = 0; d < s->ndims; d++) {
                faces[f].counts[d] = s->counts[d];
                faces[f].dst[d] = s->strides[DEST][d], faces[f].sst[d] = s->strides[SOURCE][d];
            }
        }
        shmemx_halo_t halos[2];
        for (int h = 0; h < 2; h++) CHECK_EQUAL(shmemx_halo_create(grid, faces, count, &halos[h]), 0);
        for (int exchange = 0; exchange < 6; exchange++) {
            doing("round %d, exchange %d", round, exchange);
            exchange_and_check(halos[draw(4) == 0], &v, faces, sections, count, exchange);
        }
        shmemx_grid_destroy(grid);
        for (int h = 0; h < 2; h++) shmemx_halo_destroy(halos[h]);
        for (int f = 0; f < count; f++) free(BUFFER(f, DEST)), free(BUFFER(f, SOURCE));
    }
}

/* Nothing comes back to the head of an open chain, yet it must not overwrite what the next PE has still to read. */
CASE(a_one_way_halo_holds_its_sender_back) {
    long sent, received = -1;
    shmemx_grid_t grid;
    shmemx_halo_t halo;
    CHECK_EQUAL(shmemx_grid_create(SHMEM_TEAM_WORLD, 1, &n_pes, NULL, NULL, &grid), 0);
    const shmemx_face_t face = {.shift = {1}, .dest = &received, .source = &sent, .size = sizeof sent};
    CHECK_EQUAL(shmemx_halo_create(grid, &face, 1, &halo), 0);
    const bool is_head = shmem_team_my_pe(shmemx_grid_team(grid)) == 0;
    for (sent = 0; sent < rounds(1000); sent++) {
        shmemx_halo_start(halo);
        if (!is_head && sent % 100 == 0) usleep(2000);
        shmemx_halo_wait(halo);
        CHECK_EQUAL(received, is_head ? -1 : sent);
    }
    shmemx_halo_destroy(halo);
    shmemx_grid_destroy(grid);
}
