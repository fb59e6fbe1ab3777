/* Splitting teams, and what teams and contexts report. */
#include "../cases.h"

/* Checks a team against the list of its members, and that it works at once. */
static void verify_team(shmem_team_t team, const int *members, int size) {
    static int mine, gathered[1024];
    int rank = -1;
    for (int i = 0; i < size; i++)
        if (members[i] == me) rank = i;
    CHECK_EQUAL(shmem_team_my_pe(team), rank);
    CHECK_EQUAL(team == SHMEM_TEAM_INVALID, rank < 0);
    if (rank < 0) return;
    CHECK_EQUAL(shmem_team_n_pes(team), size);
    int found = 0;
    for (int pe = 0; pe < n_pes; pe++) found += shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, team) >= 0;
    CHECK_EQUAL(found, size);
    for (int i = 0; i < size; i++) {
        CHECK_EQUAL(shmem_team_translate_pe(team, i, SHMEM_TEAM_WORLD), members[i]);
        CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_WORLD, members[i], team), i);
    }
    mine = me;
    CHECK(size <= (int)LENGTH(gathered));
    shmem_int_fcollect(team, gathered, &mine, 1);
    CHECK_SAME(gathered, members, size * sizeof *members);
}

/* PEs outside the parent go through the motions, to keep their random sequence in step. */
static void split_at_random(shmem_team_t parent, const int *members, int size, int depth) {
    int first = draw(size), stride = (int)draw(7) - 3;
    int most = stride > 0 ? (size - 1 - first) / stride + 1 : stride < 0 ? first / -stride + 1 : 1;
    int count = draw(2) ? most : 1 + (int)draw(most), chosen[count];
    for (int i = 0; i < count; i++) chosen[i] = members[first + i * stride];
    doing("%d PEs from %d by %d, of %d", count, first, stride, size);
    shmem_team_t team;
    CHECK_EQUAL(shmem_team_split_strided(parent, first, stride, count, NULL, 0, &team) != 0,
                parent == SHMEM_TEAM_INVALID);
    verify_team(team, chosen, count);
    if (depth > 0) split_at_random(team, chosen, count, depth - 1);
    shmem_team_destroy(team);
}

CASE(nested_splits) {
    int world[n_pes];
    for (int pe = 0; pe < n_pes; pe++) world[pe] = pe;
    verify_team(SHMEM_TEAM_WORLD, world, n_pes);
    for (int round = 0; round < rounds(40); round++) split_at_random(SHMEM_TEAM_WORLD, world, n_pes, 2);
}

CASE(grids) {
    shmem_team_t parent = reversed_team(), row, column;
    int rank = n_pes - 1 - me, members[n_pes];
    for (int asked = 1; asked <= n_pes + 2; asked += 1 + asked / 4 * 3) {
        int width = asked < n_pes ? asked : n_pes, size = 0;
        doing("width %d", asked);
        shmem_team_config_t three = {.num_contexts = 3}, found;
        CHECK_EQUAL(shmem_team_split_2d(parent, asked, NULL, 0, &row, &three, SHMEM_TEAM_NUM_CONTEXTS, &column), 0);
        for (int i = 0; i < n_pes; i++)
            if (i / width == rank / width) members[size++] = n_pes - 1 - i;
        verify_team(row, members, size);
        size = 0;
        for (int i = rank % width; i < n_pes; i += width) members[size++] = n_pes - 1 - i;
        verify_team(column, members, size);
        CHECK(shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &found) == 0 && found.num_contexts == 0);
        CHECK(shmem_team_get_config(column, SHMEM_TEAM_NUM_CONTEXTS, &found) == 0 && found.num_contexts == 3);
        shmem_team_destroy(row);
        shmem_team_destroy(column);
    }
}

CASE(the_shared_team_holds_the_pes_with_pointers) {
    char *block = symmetric(1);
    int members[n_pes], size = 0;
    for (int pe = 0; pe < n_pes; pe++)
        if (shmem_ptr(block, pe)) members[size++] = pe;
    verify_team(SHMEM_TEAM_SHARED, members, size);
    shmem_team_t last;
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_SHARED, size - 1, 0, 1, NULL, 0, &last), 0);
    verify_team(last, &members[size - 1], 1);
    shmem_team_destroy(last);
}

CASE(bad_splits_fail_everywhere) {
    int triplets[][3] = {{-1, 1, 1}, {n_pes, 1, 1}, {0, 1, n_pes + 1}, {0, -1, 2},     {0, 1, 0},
                         {0, 1, -1}, {0, 0, 2},     {0, INT32_MAX, 3}, {0, 1 << 30, 5}};
    for (size_t i = 0; i < LENGTH(triplets); i++) {
        shmem_team_t team = SHMEM_TEAM_WORLD;
        doing("triplet %zu", i);
        CHECK(
            shmem_team_split_strided(SHMEM_TEAM_WORLD, triplets[i][0], triplets[i][1], triplets[i][2], NULL, 0, &team));
        CHECK(team == SHMEM_TEAM_INVALID);
    }
}

CASE(invalid_handles) {
    static shmem_team_t invalid = SHMEM_TEAM_INVALID, world = SHMEM_TEAM_WORLD;
    static shmem_ctx_t no_context = SHMEM_CTX_INVALID, usual = SHMEM_CTX_DEFAULT;
    shmem_team_t row = world, column = world;
    shmem_team_config_t config;
    shmem_ctx_t ctx = usual;
    CHECK(shmem_team_my_pe(invalid) == -1 && shmem_team_n_pes(invalid) == -1);
    CHECK(shmem_team_translate_pe(invalid, 0, world) == -1 && shmem_team_translate_pe(world, 0, invalid) == -1);
    CHECK(shmem_team_translate_pe(world, n_pes, world) == -1 && shmem_team_translate_pe(world, -1, world) == -1);
    CHECK(shmem_team_get_config(invalid, SHMEM_TEAM_NUM_CONTEXTS, &config) != 0);
    CHECK(shmem_team_split_2d(invalid, 1, NULL, 0, &row, NULL, 0, &column) != 0 && row == invalid && column == invalid);
    CHECK(shmem_team_create_ctx(invalid, 0, &ctx) != 0 && ctx == no_context);
    row = world;
    CHECK(shmem_ctx_get_team(no_context, &row) != 0 && row == invalid);
    shmem_team_destroy(invalid);
    shmem_ctx_fence(no_context);
    shmem_ctx_quiet(no_context);
    shmem_ctx_session_start(no_context, 0, NULL, 0);
    shmem_ctx_destroy(no_context);
}

CASE(contexts_know_their_teams) {
    shmem_team_config_t asked = {.num_contexts = 5}, found;
    shmem_team_t team, reported;
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_get_team(SHMEM_CTX_DEFAULT, &reported) == 0 && reported == SHMEM_TEAM_WORLD);
    CHECK(shmem_ctx_create(0, &ctx) == 0 && shmem_ctx_get_team(ctx, &reported) == 0 && reported == SHMEM_TEAM_WORLD);
    shmem_ctx_destroy(ctx);
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, n_pes, &asked, SHMEM_TEAM_NUM_CONTEXTS, &team), 0);
    CHECK(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &found) == 0 && found.num_contexts == 5);
    CHECK(shmem_team_create_ctx(team, 0, &ctx) == 0 && shmem_ctx_get_team(ctx, &reported) == 0 && reported == team);

    /* Destroying the team destroys the context, which completes its put. */
    long *word = symmetric(sizeof *word);
    shmem_ctx_long_p(ctx, word, 1 + me, right);
    shmem_team_destroy(team);
    shmem_sync_all();
    CHECK_EQUAL(*word, 1 + left);
}

CASE(contexts_on_part_of_the_world) {
    shmem_team_t teams[] = {team_of(0, 2, (n_pes + 1) / 2), SHMEM_TEAM_SHARED};
    long *words = symmetric(LENGTH(teams) * sizeof *words);
    for (size_t i = 0; i < LENGTH(teams); i++) {
        if (teams[i] == SHMEM_TEAM_INVALID) continue;
        int rank = shmem_team_my_pe(teams[i]), size = shmem_team_n_pes(teams[i]);
        shmem_ctx_t ctx;
        CHECK_EQUAL(shmem_team_create_ctx(teams[i], SHMEM_CTX_PRIVATE, &ctx), 0);
        shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &(shmem_ctx_session_config_t){.total_ops = 1},
                                SHMEM_CTX_SESSION_TOTAL_OPS);
        shmem_ctx_long_atomic_add(ctx, &words[i], 1 + me, (rank + 1) % size);
        shmem_ctx_session_stop(ctx);
        shmem_ctx_destroy(ctx);
        shmem_team_sync(teams[i]);
        CHECK_EQUAL(words[i], 1 + shmem_team_translate_pe(teams[i], (rank + size - 1) % size, SHMEM_TEAM_WORLD));
    }
}

/* The team's end frees those that are left, and each only once. */
CASE(contexts_are_destroyed_in_any_order) {
    enum { COUNT = 50 };
    shmem_team_t team;
    shmem_ctx_t contexts[COUNT];
    long *arrivals = symmetric(sizeof *arrivals);
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, n_pes, NULL, 0, &team), 0);
    for (int i = 0; i < COUNT; i++) CHECK_EQUAL(shmem_team_create_ctx(team, 0, &contexts[i]), 0);
    for (int i = 0; i < 4 * COUNT; i++) {
        shmem_ctx_t *context = &contexts[draw(COUNT)];
        shmem_ctx_long_atomic_inc(*context, arrivals, right);
        shmem_ctx_destroy(*context);
        CHECK_EQUAL(shmem_team_create_ctx(team, 0, context), 0);
    }
    for (int i = 0; i < COUNT; i++) shmem_ctx_long_atomic_inc(contexts[i], arrivals, right);
    shmem_team_destroy(team);
    shmem_sync_all();
    CHECK_EQUAL(*arrivals, 5 * COUNT);
}

CASE(many_teams_and_contexts_at_once) {
    static int value, sum;
    int count = rounds(300);
    shmem_team_t teams[count];
    shmem_ctx_t contexts[count];
    long *arrivals = symmetric(sizeof *arrivals);
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, n_pes, NULL, 0, &teams[i]), 0);
        CHECK_EQUAL(shmem_team_create_ctx(teams[i], 0, &contexts[i]), 0);
        shmem_ctx_long_atomic_inc(contexts[i], arrivals, right);
    }
    for (value = 0; value < count; value++) {
        shmem_int_sum_reduce(teams[value], &sum, &value, 1);
        CHECK_EQUAL(sum, value * n_pes);
        shmem_ctx_destroy(contexts[value]);
        shmem_team_destroy(teams[value]);
    }
    shmem_sync_all();
    CHECK_EQUAL(*arrivals, count);
}

CASE(a_loop_of_splits_and_destroys_holds_no_memory) {
    size_t before = memory_figure("RssShmem");
    if (me != 0) usleep(100000);
    for (int i = 0; i < rounds(5000); i++) {
        shmem_team_t team;
        CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, n_pes, NULL, 0, &team), 0);
        shmem_team_destroy(team);
    }
    CHECK(memory_figure("RssShmem") < before + 8 * MIB);
}
