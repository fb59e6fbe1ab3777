/* C += alpha A B, as Global Arrays does it. The even and the odd PEs form a group each, with matrices of its own whose
 * blocks differ in size. Members draw tasks from a counter, get two patches, and accumulate their product into C.
 *
 *   oshcc -O2 matrix_multiply.c -o matrix_multiply && oshrun -n 6 ./matrix_multiply
 */
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 150, TILE = 32, TILES = (N + TILE - 1) / TILE };
static const double alpha = 0.5;

/* The group's members stand in a grid of dims[0] by dims[1], and each holds one block of every matrix. */
static shmem_team_t group;
static int members, dims[2], color;

struct range {
    int from, to;
};

static void require(int holds) {
    if (!holds) shmem_global_exit(EXIT_FAILURE);
}

static int length(struct range r) { return r.to - r.from; }

static struct range overlap(struct range a, struct range b) {
    return (struct range){a.from > b.from ? a.from : b.from, a.to < b.to ? a.to : b.to};
}

static struct range share(int part, int parts) { return (struct range){N * part / parts, N * (part + 1) / parts}; }
static struct range rows_of(int member) { return share(member / dims[1], dims[0]); }
static struct range columns_of(int member) { return share(member % dims[1], dims[1]); }
static struct range tile(int index) { return overlap((struct range){index * TILE, (index + 1) * TILE}, share(0, 1)); }

/* Small integers, so that sums are exact in any order. */
static double a_at(int i, int j) { return (i + 3 * j + color) % 7 - 3; }
static double b_at(int i, int j) { return (5 * i + j) % 11 - 5; }
static double c_at(int i, int j) { return i - j; }

#define EACH_OWN(i, j, element, matrix)                                                                                \
    const int member = shmem_team_my_pe(group);                                                                        \
    double *element = matrix[member];                                                                                  \
    for (int i = rows_of(member).from; i < rows_of(member).to; i++)                                                    \
        for (int j = columns_of(member).from; j < columns_of(member).to; j++, element++)

/* Returns the address of every member's block. */
static void **create_matrix(double (*at)(int, int)) {
    const int me = shmem_team_my_pe(group);
    void **matrix = calloc(members, sizeof *matrix);
    const size_t bytes = length(rows_of(me)) * length(columns_of(me)) * sizeof(double);
    require(matrix && shmemx_group_malloc(group, bytes, matrix) == 0);
    EACH_OWN(i, j, element, matrix) *element = at(i, j);
    return matrix;
}

/* Starts to get a patch from the members that hold it, or to accumulate it there. */
static void move_patch(void **matrix, struct range rows, struct range columns, double patch[TILE][TILE], int gets) {
    for (int member = 0; member < members; member++) {
        const struct range r = overlap(rows, rows_of(member)), c = overlap(columns, columns_of(member));
        if (length(r) <= 0 || length(c) <= 0) continue;
        const size_t counts[] = {length(r), length(c)};
        const ptrdiff_t in_block[] = {length(columns_of(member)), 1}, in_patch[] = {TILE, 1};
        double *near = &patch[r.from - rows.from][c.from - columns.from], *far = matrix[member];
        far += (r.from - rows_of(member).from) * in_block[0] + c.from - columns_of(member).from;
        const int pe = shmem_team_translate_pe(group, member, SHMEM_TEAM_WORLD);
        if (gets) shmemx_get_nd_nb(near, far, 2, counts, in_patch, in_block, pe, NULL);
        else shmemx_acc_nd(far, near, alpha, 2, counts, in_block, in_patch, pe);
    }
}

static void multiply(void **a, void **b, void **c) {
    static int next_task;
    const int leader = shmem_team_translate_pe(group, 0, SHMEM_TEAM_WORLD);
    shmem_team_sync(group);
    for (int task; (task = shmem_atomic_fetch_inc(&next_task, leader)) < TILES * TILES * TILES;) {
        const struct range is = tile(task % TILES), js = tile(task / TILES % TILES), ks = tile(task / TILES / TILES);
        double left[TILE][TILE], right[TILE][TILE], product[TILE][TILE] = {{0}};
        move_patch(a, is, ks, left, 1);
        move_patch(b, ks, js, right, 1);
        shmem_quiet();
        for (int i = 0; i < length(is); i++)
            for (int k = 0; k < length(ks); k++)
                for (int j = 0; j < length(js); j++) product[i][j] += left[i][k] * right[k][j];
        move_patch(c, is, js, product, 0);
    }
    shmem_quiet();
    shmem_team_sync(group);
}

int main(void) {
    shmem_init();
    color = shmem_my_pe() % 2;
    int *pes = calloc(shmem_n_pes(), sizeof *pes);
    require(pes != NULL);
    for (int pe = color; pe < shmem_n_pes(); pe += 2) pes[members++] = pe;
    require(shmemx_team_create(SHMEM_TEAM_WORLD, members, pes, &group) == 0);
    require(shmemx_grid_pick_dims(members, 2, NULL, dims) == 0);

    void **matrices[] = {create_matrix(a_at), create_matrix(b_at), create_matrix(c_at)};
    multiply(matrices[0], matrices[1], matrices[2]);

    static int wrong, all_wrong;
    EACH_OWN(i, j, element, matrices[2]) {
        double expected = c_at(i, j);
        for (int k = 0; k < N; k++) expected += alpha * a_at(i, k) * b_at(k, j);
        wrong += *element != expected;
    }
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &all_wrong, &wrong, 1);
    if (shmem_my_pe() == 0) printf("each group multiplied %d by %d matrices: %d wrong elements\n", N, N, all_wrong);

    for (int m = 0; m < 3; m++) shmemx_group_free(group, matrices[m][member]), free(matrices[m]);
    free(pes);
    shmem_team_destroy(group);
    shmem_finalize();
    return all_wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
