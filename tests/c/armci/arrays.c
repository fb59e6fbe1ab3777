/* The system's prebuilt Global Arrays, against serial models. Every rank draws every rank's steps, and takes its own. */
#include "ranks.h"

#include <ga.h>
#include <macdecls.h>

enum { ROWS = 300, COLUMNS = 410, POINTS = 500 };

static double model[ROWS][COLUMNS], patch[ROWS * COLUMNS];

static int create(int type) {
    const int array = NGA_Create(type, 2, (int[]){ROWS, COLUMNS}, "array", NULL);
    CHECK(array);
    GA_Zero(array);
    memset(model, 0, sizeof model);
    return array;
}

static void draw_patch(int lo[2], int hi[2]) {
    for (int d = 0; d < 2; d++) {
        const int extent = d ? COLUMNS : ROWS, length = draw_length(extent - 1);
        lo[d] = draw(extent - length), hi[d] = lo[d] + length;
    }
}

#define EACH_ELEMENT(lo, hi)                                                                                           \
    for (int i = lo[0], at = 0; i <= hi[0]; i++)                                                                       \
        for (int j = lo[1]; j <= hi[1]; j++, at++)

static void check_patch(int array, int lo[2], int hi[2]) {
    ga_nbhdl_t handle;
    int width = hi[1] - lo[1] + 1;
    if (width % 2) NGA_Get(array, lo, hi, patch, &width);
    else NGA_NbGet(array, lo, hi, patch, &width, &handle), NGA_NbWait(&handle);
    EACH_ELEMENT(lo, hi) CHECK(patch[at] == model[i][j]);
}

static void check_whole(int array) {
    GA_Sync();
    check_patch(array, (int[]){0, 0}, (int[]){ROWS - 1, COLUMNS - 1});
    GA_Sync();
}

/* Ranks take turns. In its turn a rank puts, accumulates and gets with no fence. */
static void patches_follow_the_model(void) {
    const int array = create(C_DBL);
    for (int turn = 0; turn < rounds(3) * n_pes; turn++) {
        for (int step = 0; step < 30; step++) {
            int lo[2], hi[2];
            draw_patch(lo, hi);
            int width = hi[1] - lo[1] + 1, action = draw(3);
            double scale = 1 + draw(3);
            EACH_ELEMENT(lo, hi) patch[at] = turn + step + at % 100;
            if (action < 2) EACH_ELEMENT(lo, hi) model[i][j] = action ? model[i][j] + scale * patch[at] : patch[at];
            if (me != turn % n_pes) continue;
            if (action == 0) NGA_Put(array, lo, hi, patch, &width);
            if (action == 1) NGA_Acc(array, lo, hi, patch, &width, &scale);
            if (action == 2) check_patch(array, lo, hi);
        }
        GA_Sync();
    }
    check_whole(array);
    GA_Destroy(array);
}

static void all_ranks_add_at_once(void) {
    const int array = create(C_DBL);
    int subscripts[POINTS][2];
    double values[POINTS], scale = 2;
    for (int step = 0; step < 20 * n_pes; step++) {
        int lo[2], hi[2];
        draw_patch(lo, hi);
        EACH_ELEMENT(lo, hi) model[i][j] += scale * (patch[at] = step + at % 10);
        if (me == step % n_pes) NGA_Acc(array, lo, hi, patch, &(int){hi[1] - lo[1] + 1}, &scale);
        /* So few places that they repeat. */
        for (int p = 0; p < POINTS; p++) {
            subscripts[p][0] = draw(20) * (ROWS / 20), subscripts[p][1] = draw(20) * (COLUMNS / 20);
            model[subscripts[p][0]][subscripts[p][1]] += scale * (values[p] = p);
        }
        if (me == step % n_pes) NGA_Scatter_acc_flat(array, values, subscripts[0], POINTS, &scale);
    }
    check_whole(array);

    for (int p = 0; p < POINTS; p++) {
        const int place = p * (ROWS * COLUMNS / POINTS);
        subscripts[p][0] = place / COLUMNS, subscripts[p][1] = place % COLUMNS;
        model[subscripts[p][0]][subscripts[p][1]] = values[p] = -p;
    }
    if (me == n_pes - 1) NGA_Scatter_flat(array, values, subscripts[0], POINTS);
    check_whole(array);
    memset(values, 0, sizeof values);
    NGA_Gather_flat(array, values, subscripts[0], POINTS);
    for (int p = 0; p < POINTS; p++) CHECK(values[p] == -p);

    double least, squares = 0;
    int place[2];
    NGA_Select_elem(array, "min", &least, place);
    CHECK(least == 1 - POINTS && model[place[0]][place[1]] == least);
    for (int i = 0; i < ROWS * COLUMNS; i++) squares += model[i / COLUMNS][i % COLUMNS] * model[i / COLUMNS][i % COLUMNS];
    CHECK(GA_Ddot(array, array) == squares);
    GA_Destroy(array);
}

static void a_counter_gives_each_task_once(void) {
    const int counter = create(C_LONG);
    int takers[200] = {0};
    for (long task; (task = NGA_Read_inc(counter, (int[]){ROWS - 1, COLUMNS - 1}, 1)) < 200;) takers[task]++;
    GA_Igop(takers, 200, "+");
    for (int task = 0; task < 200; task++) CHECK_EQUAL(takers[task], 1);
    GA_Destroy(counter);
}

static void ghost_cells_wrap_round(void) {
    int dims[] = {24, 30}, lo[2], hi[2], held[2], width;
    const int array = NGA_Create_ghosts(C_INT, 2, dims, (int[]){2, 2}, "ghosts", NULL);
    int whole[24][30], *local;
    fill(whole, sizeof whole, 3);
    if (me == 0) NGA_Put(array, (int[]){0, 0}, (int[]){23, 29}, whole, &dims[1]);
    GA_Update_ghosts(array);
    NGA_Distribution(array, me, lo, hi);
    NGA_Access_ghosts(array, held, &local, &width);
    for (int i = 0; i < held[0]; i++)
        for (int j = 0; j < held[1]; j++) CHECK_EQUAL(local[i * width + j], whole[(lo[0] + i + 22) % 24][(lo[1] + j + 28) % 30]);
    NGA_Release_ghosts(array);
    GA_Destroy(array);
}

/* Global Arrays lets a rank follow the pointer to any patch on its node. */
static void patches_of_a_node_can_be_read_in_place(void) {
    const int array = create(C_DBL), node = GA_Cluster_nodeid();
    int lo[2], hi[2], width;
    double *first;
    NGA_Distribution(array, me, lo, hi);
    NGA_Put(array, lo, lo, &(double){me + 1}, &(int){1});
    GA_Sync();
    for (int index = 0; index < GA_Cluster_nprocs(node); index++) {
        NGA_Distribution(array, GA_Cluster_procid(node, index), lo, hi);
        NGA_Access(array, lo, hi, &first, &width);
        CHECK(*first == GA_Cluster_procid(node, index) + 1);
        NGA_Release(array, lo, hi);
    }
    GA_Destroy(array);
}

static void groups_have_their_own_arrays(void) {
    int members[n_pes], size = 0;
    for (int rank = me % 2; rank < n_pes; rank += 2) members[size++] = rank;
    const int group = GA_Pgroup_create(members, size);
    GA_Pgroup_set_default(group);
    const int array = create(C_DBL);
    int lo[] = {0, 0}, hi[] = {ROWS - 1, COLUMNS - 1};
    EACH_ELEMENT(lo, hi) model[i][j] = size * (patch[at] = at + me % 2);
    NGA_Acc(array, lo, hi, patch, &(int){COLUMNS}, &(double){1});
    check_whole(array);
    GA_Destroy(array);
    GA_Pgroup_set_default(GA_Pgroup_get_world());
    GA_Pgroup_destroy(group);
}

static void a_sync_lets_a_message_through(void) {
    static char data[4 * MIB];
    MPI_Request request = MPI_REQUEST_NULL;
    fill(data, sizeof data, me);
    if (me == 0) MPI_Isend(data, sizeof data, MPI_BYTE, n_pes - 1, 0, MPI_COMM_WORLD, &request);
    if (me == n_pes - 1) MPI_Recv(data, sizeof data, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    GA_Sync();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_FILLED(data, sizeof data, me == n_pes - 1 ? 0 : me);
}

SCENARIO(arrays) {
    MPI_Init(NULL, NULL);
    GA_Initialize();
    CHECK(MA_init(C_DBL, 1 << 20, 1 << 20));
    learn_ranks();
    STEP(patches_follow_the_model);
    STEP(all_ranks_add_at_once);
    STEP(a_counter_gives_each_task_once);
    STEP(ghost_cells_wrap_round);
    STEP(patches_of_a_node_can_be_read_in_place);
    STEP(groups_have_their_own_arrays);
    STEP(a_sync_lets_a_message_through);
    GA_Terminate();
    MPI_Finalize();
}
