/* The ways to make a team, each beside a model of its members. */
#include "program.h"

static void add(struct team *team, const struct team *parent, int rank) {
    if (rank == parent->rank) team->rank = team->size;
    team->pes[team->size++] = parent->pes[rank];
}

static struct team empty(const char *origin) {
    return (struct team){.origin = origin, .handle = SHMEM_TEAM_INVALID, .rank = -1};
}

struct team world(void) {
    struct team team = {.origin = "world", .handle = SHMEM_TEAM_WORLD, .size = n_pes, .rank = me};
    for (int pe = 0; pe < n_pes; pe++) team.pes[pe] = pe;
    return team;
}

/* Of two sizes up to `most` the greater, as larger teams have more ways to go wrong. */
static int pick_size(int most) {
    int one = pick(most), other = pick(most);
    return 1 + (one > other ? one : other);
}

static struct team strided(const struct team *parent, bool whole) {
    struct team team = empty("strided");
    int stride = whole || pick(2) ? 1 : 1 + pick(3), most = (parent->size - 1) / stride + 1;
    int size = whole ? most : pick_size(most), first = pick(parent->size - (size - 1) * stride);
    if (!whole && pick(3) == 0) {
        first += (size - 1) * stride;
        stride = -stride;
    }
    for (int i = 0; i < size; i++) add(&team, parent, first + i * stride);
    CHECK_EQUAL(shmem_team_split_strided(parent->handle, first, stride, size, NULL, 0, &team.handle), 0);
    return team;
}

static void grid(const struct team *parent, bool whole, struct team teams[2]) {
    int width = whole ? parent->size : 1 + (int)pick(parent->size);
    teams[0] = empty("row");
    teams[1] = empty("column");
    for (int rank = 0; rank < parent->size; rank++) {
        if (rank / width == parent->rank / width) add(&teams[0], parent, rank);
        if (rank % width == parent->rank % width) add(&teams[1], parent, rank);
    }
    CHECK_EQUAL(shmem_team_split_2d(parent->handle, width, NULL, 0, &teams[0].handle, NULL, 0, &teams[1].handle), 0);
}

static struct team by_colour(const struct team *parent, bool whole) {
    struct team team = empty("colour");
    int colours[MAX_PES], keys[MAX_PES], colour_count = 1 + pick(3), key_count = whole ? 1 : 1 + pick(4);
    for (int rank = 0; rank < parent->size; rank++) {
        colours[rank] = whole ? 0 : pick(8) == 0 ? -1 : (int)pick(colour_count);
        keys[rank] = pick(key_count);
    }
    int colour = colours[parent->rank];
    for (int key = 0; key < key_count && colour >= 0; key++)
        for (int rank = 0; rank < parent->size; rank++)
            if (colours[rank] == colour && keys[rank] == key) add(&team, parent, rank);
    CHECK_EQUAL(shmemx_team_split_color(parent->handle, colour, keys[parent->rank], &team.handle), 0);
    return team;
}

static struct team by_list(const struct team *parent, bool whole) {
    struct team team = empty("list");
    int ranks[MAX_PES], size = whole ? parent->size : pick_size(parent->size);
    for (int i = 0; i < parent->size; i++) {
        int other = whole ? i : (int)pick(i + 1);
        ranks[i] = i;
        ranks[i] = ranks[other];
        ranks[other] = i;
    }
    for (int i = 0; i < size; i++) add(&team, parent, ranks[i]);
    bool others_call = pick(2);
    if (team.rank >= 0 || others_call) CHECK_EQUAL(shmemx_team_create(parent->handle, size, ranks, &team.handle), 0);
    return team;
}

/* Each set gets arrays that nobody has used since the last barrier of all PEs. */
static struct team active_set(const struct team *parent, bool whole) {
    static long syncs[2048][SYNCS_OF_A_SET * SHMEM_SYNC_SIZE];
    static size_t sets;
    _Static_assert(SHMEM_SYNC_VALUE == 0, "the arrays start as zeros");
    if (++sets % LENGTH(syncs) == 0) shmem_barrier_all();
    struct team team = empty("active set");
    team.syncs = syncs[sets % LENGTH(syncs)];
    team.log_stride = whole || pick(2) ? 0 : pick(3);
    int stride = 1 << team.log_stride, most = (parent->size - 1) / stride + 1;
    int size = whole ? most : pick_size(most), first = pick(parent->size - (size - 1) * stride);
    for (int i = 0; i < size; i++) add(&team, parent, first + i * stride);
    return team;
}

static void check_members(const struct team *team) {
    CHECK_EQUAL(team->handle != SHMEM_TEAM_INVALID, team->rank >= 0);
    if (team->rank < 0) return;
    CHECK_EQUAL(shmem_team_my_pe(team->handle), team->rank);
    CHECK_EQUAL(shmem_team_n_pes(team->handle), team->size);
    for (int rank = 0; rank < team->size; rank++)
        CHECK_EQUAL(shmem_team_translate_pe(team->handle, rank, SHMEM_TEAM_WORLD), team->pes[rank]);
}

int make_teams(const struct team *parent, enum way way, bool whole, struct team teams[2]) {
    static const char *const names[WAYS] = {"strided split", "2-D split", "split by colour", "list", "active set"};
    describe(" %s", names[way]);
    switch (way) {
    case STRIDED: teams[0] = strided(parent, whole); break;
    case GRID: grid(parent, whole, teams); break;
    case COLOUR: teams[0] = by_colour(parent, whole); break;
    case LIST: teams[0] = by_list(parent, whole); break;
    default: teams[0] = active_set(parent, whole); return 1;
    }
    int count = way == GRID ? 2 : 1;
    for (int i = 0; i < count; i++) check_members(&teams[i]);
    return count;
}

void destroy_team(const struct team *team) {
    if (team->handle != SHMEM_TEAM_INVALID) shmem_team_destroy(team->handle);
}
