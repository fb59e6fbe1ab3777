/* Groups, the message layer, and starts, ends, and living beside OpenSHMEM. */
#include "ranks.h"

static long term(int rank, int i) { return (long)(mix(rank, i) % 7) - 3; }

static long combined(const char *op, long a, long b) {
    if (op[0] == 'a') return combined(op + 3, labs(a), labs(b));
    if (op[0] == '+') return a + b;
    if (op[0] == '*') return a * b;
    if (op[0] == 'm') return (op[1] == 'a') == (a > b) ? a : b;
    if (!strcmp(op, "&&") || !strcmp(op, "land")) return a && b;
    if (!strcmp(op, "||") || !strcmp(op, "lor")) return a || b;
    return op[0] == '&' || !strcmp(op, "band") ? a & b : a | b;
}

#define CHECK_REDUCTION(type, call)                                                                                    \
    do {                                                                                                               \
        type x[50];                                                                                                    \
        for (int i = 0; i < 50; i++) x[i] = term(me, i);                                                               \
        call;                                                                                                          \
        for (int i = 0; i < 50; i++) {                                                                                 \
            long expected = term(0, i);                                                                                \
            for (int rank = 1; rank < n_pes; rank++) expected = combined(op, expected, term(rank, i));                 \
            CHECK(x[i] == expected);                                                                                   \
        }                                                                                                              \
    } while (0)

static void every_operator_reduces(void) {
    char *ops[] = {"+", "*", "max  ", "min", "absmax", "absmin", "or", "&&", "||", "&", "|", "land", "lor", "band", "bor"};
    for (size_t index = 0; index < LENGTH(ops); index++) {
        char *op = ops[index];
        doing("the operator %s", op);
        CHECK_REDUCTION(int, armci_msg_igop(x, 50, op));
        CHECK_REDUCTION(long, armci_msg_lgop(x, 50, op));
        CHECK_REDUCTION(long long, armci_msg_gop_scope(SCOPE_MASTERS, x, 50, op, ARMCI_LONG_LONG));
        if (index >= 6) continue;
        CHECK_REDUCTION(float, armci_msg_fgop(x, 50, op));
        CHECK_REDUCTION(double, armci_msg_reduce(x, 50, op, ARMCI_DOUBLE));
    }
    int alone = me;
    armci_msg_gop_scope(SCOPE_NODE, &alone, 1, "+", ARMCI_INT);
    CHECK_EQUAL(alone, me);
}

static void selections_skip_ranks_that_do_not_contribute(void) {
    struct {
        double key;
        int rank;
    } record = {me, me};
    armci_msg_sel(&record, sizeof record, "min", ARMCI_DOUBLE, me != 0);
    CHECK(record.key == 1 && record.rank == 1);
    int tied[] = {INT32_MIN, me};
    armci_msg_sel_scope(SCOPE_ALL, tied, sizeof tied, "max", ARMCI_INT, me != 0);
    CHECK_EQUAL(tied[1], 1);
    tied[1] = me;
    armci_msg_sel(tied, sizeof tied, "max", ARMCI_INT, 0);
    CHECK_EQUAL(tied[1], me);
}

/* Each rank sends the size of its subtree up. */
static void messages_climb_the_tree(void) {
    int root, up, children[2], size = 1, part, len;
    armci_msg_bintree(SCOPE_ALL, &root, &up, &children[0], &children[1]);
    if (children[0] >= 0) armci_msg_rcv(5, &part, sizeof part, &len, children[0]), size += part;
    if (children[1] >= 0) CHECK_EQUAL(armci_msg_rcvany(5, &part, sizeof part, &len), children[1]), size += part;
    CHECK(children[0] < 0 || len == sizeof part);
    if (up >= 0) armci_msg_snd(5, &size, sizeof size, up);
    armci_msg_bcast(&size, sizeof size, root);
    CHECK_EQUAL(size, n_pes);
}

static void use_group(ARMCI_Group *group, const int *members, int size) {
    int rank, mpi_rank, sum = me, mpi_sum, word = me;
    CHECK_EQUAL(ARMCI_Group_rank(group, &rank), 0);
    MPI_Comm_rank(group->comm, &mpi_rank);
    CHECK(group->size == size && members[rank] == me && mpi_rank == rank);
    armci_msg_group_igop(&sum, 1, "+", group);
    MPI_Allreduce(&me, &mpi_sum, 1, MPI_INT, MPI_SUM, group->comm);
    armci_msg_group_bcast_scope(SCOPE_ALL, &word, sizeof word, members[size - 1], group);
    CHECK(sum == mpi_sum && word == members[size - 1]);

    void *blocks[size];
    CHECK_EQUAL(ARMCI_Malloc_group(blocks, rank * 1000, group), 0);
    CHECK(!blocks[0]);
    for (int i = 1; rank == 0 && i < size; i++) ARMCI_PutValueInt(i, (char *)blocks[i] + 996, ARMCI_Absolute_id(group, i));
    ARMCI_AllFence();
    armci_msg_group_barrier(group);
    if (rank) CHECK_EQUAL(*(int *)((char *)blocks[rank] + 996), rank);
    CHECK_EQUAL(ARMCI_Free_group(blocks[rank], group), 0);
}

/* The even and the odd ranks pass their own lists at once, from the highest down. */
static void groups_nest(void) {
    int members[n_pes], size = 0, rank;
    for (int proc = n_pes - 1; proc >= 0; proc--)
        if (proc % 2 == me % 2) members[size++] = proc;
    ARMCI_Group world, half, first, split;
    ARMCI_Group_get_world(&world);
    ARMCI_Group_create(size, members, &half);
    use_group(&half, members, size);

    ARMCI_Group_set_default(&half);
    ARMCI_Group_create(1, (int[]){0}, &first);
    if (me == members[0]) use_group(&first, members, 1);
    else CHECK(ARMCI_Group_rank(&first, &rank) != 0 && first.comm == MPI_COMM_NULL);
    free_blocks(blocks_of(8));
    ARMCI_Group_set_default(&world);
    ARMCI_Group_free(&first), ARMCI_Group_free(&half);

    CHECK_EQUAL(ARMCIX_Group_split(&world, me % 2, -me, &split), 0);
    use_group(&split, members, size);
    ARMCI_Group_free(&split);
}

static void no_rank_gets_a_block_if_one_has_no_room(void) {
    void *blocks[n_pes];
    const int saved = dup(STDERR_FILENO);
    CHECK(freopen("/dev/null", "w", stderr));
    const int status = ARMCI_Malloc(blocks, me == n_pes - 1 ? 1L << 60 : 8);
    CHECK(dup2(saved, STDERR_FILENO) >= 0 && status != 0 && !blocks[me]);
}

SCENARIO(collectives) {
    start_ranks();
    STEP(every_operator_reduces);
    STEP(selections_skip_ranks_that_do_not_contribute);
    STEP(messages_climb_the_tree);
    STEP(groups_nest);
    STEP(no_rank_gets_a_block_if_one_has_no_room);
    end_ranks();
}

static void pass_ranks_round(void) {
    learn_ranks();
    char **blocks = blocks_of(sizeof(int));
    ARMCI_PutValueInt(me + 1, blocks[right], right);
    ARMCI_Barrier();
    CHECK_EQUAL(*(int *)blocks[me], left + 1);
    free_blocks(blocks);
}

/* Rank 0 stays out, and the others make two worlds. */
SCENARIO(sub_communicators) {
    int rank, size;
    MPI_Comm part;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank ? rank % 2 : MPI_UNDEFINED, -rank, &part);
    if (rank) {
        CHECK(ARMCI_Init_mpi_comm(part) != 0);
        /* Global Arrays calls this next. */
        ARMCI_Init();
        MPI_Comm_size(part, &size);
        CHECK_EQUAL(armci_msg_nproc(), size);
        pass_ranks_round();
        ARMCI_Finalize(), ARMCI_Finalize();
    }
    me = rank;
    MPI_Finalize();
}

/* ARMCI starts MPI, and ends it at exit. */
SCENARIO(sessions) {
    char *local[2];
    for (int session = 0; session < 2; session++) {
        CHECK(!ARMCI_Initialized());
        ARMCI_Init_args(NULL, NULL), ARMCI_Init(), ARMCI_Finalize();
        CHECK(ARMCI_Initialized());
        pass_ranks_round();
        fill(local[session] = ARMCI_Malloc_local(MIB), MIB, session);
        ARMCI_Finalize(), ARMCI_Finalize();
    }
    for (int session = 0; session < 2; session++) {
        CHECK_FILLED(local[session], MIB, session);
        CHECK_EQUAL(ARMCI_Free_local(local[session]), 0);
    }
    CHECK(!ARMCI_Malloc_local(0) && !ARMCI_Malloc_local(1L << 60) && ARMCI_Free_local(NULL) == 0);
    /* The last one is never finalized, and has a put under way at exit. */
    static char data[MIB];
    ARMCI_Init();
    ARMCI_NbPut(data, blocks_of(MIB)[right], MIB, right, NULL);
}

/* Many programs end MPI and never finalize ARMCI. The argument says whether this one does so afterwards. */
SCENARIO(mpi_ends_first) {
    start_ranks();
    pass_ranks_round();
    MPI_Finalize();
    if (strcmp(argument, "finalize") == 0) ARMCI_Finalize();
}

/* The argument says which library starts first. It ends first too, and the other goes on. */
SCENARIO(with_openshmem) {
    const bool armci_is_first = strcmp(argument, "armci") == 0;
    MPI_Init(NULL, NULL);
    if (armci_is_first) ARMCI_Init(), start();
    else start(), ARMCI_Init();
    CHECK_EQUAL(armci_msg_me(), me);
    long *word = shmem_calloc(1, sizeof *word);
    char **blocks = blocks_of(sizeof(long));
    ARMCI_PutValueLong(me, word, right);
    shmem_long_p((long *)blocks[right], me, right);
    ARMCI_AllFence(), shmem_barrier_all();
    CHECK(*word == left && *(long *)blocks[me] == left);
    free_blocks(blocks);
    if (armci_is_first) {
        ARMCI_Finalize();
        CHECK_EQUAL(shmem_long_g(word, right), me);
        shmem_finalize();
    } else {
        shmem_finalize();
        pass_ranks_round();
        ARMCI_Finalize();
    }
    MPI_Finalize();
}
