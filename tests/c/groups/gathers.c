/* Gathers to a root, and scatters from one. */
#include "groups.h"

static void gather_and_scatter(const struct group *group, int root, size_t length, char *all, char *own, uint64_t tag) {
    bool is_root = group->rank == root;
    doing("%zu bytes, root %d of %d", length, root, group->size);
    memset(all, FILLER, group->size * length + 8);
    fill(own, length, tag + group->rank);
    CHECK_EQUAL(shmemx_gathermem(group->team, is_root ? all : NULL, own, length, root), 0);
    for (int i = 0; is_root && i < group->size; i++) CHECK_FILLED(all + i * length, length, tag + i);
    CHECK_UNTOUCHED(all + group->size * length, 8);

    memset(own, FILLER, length + 8);
    CHECK_EQUAL(shmemx_scatter(group->team, own, is_root ? all : NULL, length, root), 0);
    CHECK_FILLED(own, length, tag + group->rank);
    CHECK_UNTOUCHED(own + length, 8);
}

CASE(blocks_reach_a_root_and_return) {
    size_t room = (n_pes + 1) * (largest() + 8);
    char *heap = symmetric(room), *private = malloc(room);
    for (int round = 0; round < rounds(100); round++) {
        struct group group = draw_group();
        size_t length = round % 10 ? draw_length(largest()) : largest(), root = draw(group.size);
        char *all = mix(me, round) % 2 ? heap : private, *own = mix(round, me) % 2 ? heap : private;
        if (group.rank >= 0) gather_and_scatter(&group, root, length, all + largest() + 8, own, 100 * round);
        shmem_team_destroy(group.team);
    }
    free(private);
}
