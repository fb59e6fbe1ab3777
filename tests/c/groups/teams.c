/* Teams from lists, by colour and of leaders. */
#include "groups.h"

struct group whole_world(void) {
    struct group world = {SHMEM_TEAM_WORLD, n_pes, me, {0}};
    CHECK(n_pes <= MAX_PES);
    for (int pe = 0; pe < n_pes; pe++) world.pes[pe] = pe;
    return world;
}

struct group draw_subgroup(const struct group *parent) {
    struct group group = {SHMEM_TEAM_INVALID, 0, -1, {0}};
    int ranks[MAX_PES], wanted = draw(2) ? parent->size : 1 + (int)draw(parent->size);
    for (int i = 0; i < parent->size; i++) ranks[i] = i;
    /* Members that keep their order take other paths between hosts. */
    for (int i = draw(3) ? parent->size - 1 : 0; i > 0; i--) {
        int other = draw(i + 1), held = ranks[i];
        ranks[i] = ranks[other], ranks[other] = held;
    }
    for (; group.size < wanted; group.size++) {
        group.pes[group.size] = parent->pes[ranks[group.size]];
        if (group.pes[group.size] == me) group.rank = group.size;
    }
    bool outsiders_call = draw(2);
    if (group.rank >= 0 || (outsiders_call && parent->rank >= 0))
        CHECK_EQUAL(shmemx_team_create(parent->team, group.size, ranks, &group.team), 0);
    return group;
}

struct group draw_group(void) {
    struct group world = whole_world();
    return draw_subgroup(&world);
}

void verify_group(const struct group *group) {
    int gathered[MAX_PES], found = 0;
    CHECK_EQUAL(shmem_team_my_pe(group->team), group->rank);
    CHECK_EQUAL(group->team == SHMEM_TEAM_INVALID, group->rank < 0);
    if (group->rank < 0) return;
    CHECK_EQUAL(shmem_team_n_pes(group->team), group->size);
    for (int pe = 0; pe < n_pes; pe++) found += shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, group->team) >= 0;
    CHECK_EQUAL(found, group->size);
    for (int i = 0; i < group->size; i++)
        CHECK_EQUAL(shmem_team_translate_pe(group->team, i, SHMEM_TEAM_WORLD), group->pes[i]);
    CHECK_EQUAL(shmemx_fcollectmem(group->team, gathered, &me, sizeof me), 0);
    CHECK_SAME(gathered, group->pes, group->size * sizeof me);
}

static void add_member(struct group *group, int pe) {
    if (pe == me) group->rank = group->size;
    group->pes[group->size++] = pe;
}

CASE(lists_nest_and_split) {
    for (int round = 0; round < rounds(60); round++) {
        struct group outer = draw_group(), inner = draw_subgroup(&outer), even = {SHMEM_TEAM_INVALID, 0, -1, {0}};
        for (int i = 0; i < outer.size; i += 2) add_member(&even, outer.pes[i]);
        shmem_team_split_strided(outer.team, 0, 2, even.size, NULL, 0, &even.team);
        verify_group(&outer), verify_group(&inner), verify_group(&even);
        shmem_team_destroy(outer.team), shmem_team_destroy(inner.team), shmem_team_destroy(even.team);
    }
}

CASE(colours) {
    for (int round = 0; round < rounds(60); round++) {
        struct group parent = draw_group(), model = {SHMEM_TEAM_INVALID, 0, -1, {0}};
        int colors[MAX_PES], keys[MAX_PES];
        for (int i = 0; i < parent.size; i++) colors[i] = (int)draw(4) - 1, keys[i] = (int)draw(3) - 1;
        if (parent.rank < 0) continue;
        int color = colors[parent.rank];
        for (int key = -1; key <= 1 && color >= 0; key++)
            for (int i = 0; i < parent.size; i++)
                if (colors[i] == color && keys[i] == key) add_member(&model, parent.pes[i]);
        /* Twice, because a PE that joins no team must stay in step with those that do. */
        for (int again = 0; again < 2; again++) {
            CHECK_EQUAL(shmemx_team_split_color(parent.team, color, keys[parent.rank], &model.team), 0);
            verify_group(&model);
            shmem_team_destroy(model.team);
        }
        CHECK_EQUAL(shmemx_team_split_color(parent.team, 7, 0, &model.team), 0);
        shmem_team_destroy(parent.team);
        parent.team = model.team;
        verify_group(&parent);
        shmem_team_destroy(parent.team);
    }
}

CASE(hosts_and_their_leaders) {
    int hosts = 0;
    for (int pe = 0; pe < n_pes; pe++) {
        bool is_neighbour = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0;
        CHECK_EQUAL(shmemx_host_of(pe) == shmemx_host_of(me), is_neighbour);
        CHECK(shmemx_host_of(pe) <= hosts);
        hosts += shmemx_host_of(pe) == hosts;
    }
    CHECK_EQUAL(shmemx_n_hosts(), hosts);
    CHECK(shmemx_host_of(-1) == -1 && shmemx_host_of(n_pes) == -1);
    for (int round = 0; round < rounds(20); round++) {
        struct group parent = draw_group(), leaders = {SHMEM_TEAM_INVALID, 0, -1, {0}};
        bool is_led[MAX_PES] = {false};
        if (parent.rank < 0) continue;
        for (int i = 0; i < parent.size; i++) {
            if (!is_led[shmemx_host_of(parent.pes[i])]) add_member(&leaders, parent.pes[i]);
            is_led[shmemx_host_of(parent.pes[i])] = true;
        }
        CHECK_EQUAL(shmemx_team_split_leaders(parent.team, &leaders.team), 0);
        verify_group(&leaders);
        shmem_team_destroy(leaders.team), shmem_team_destroy(parent.team);
    }
}

CASE(ten_thousand_at_once) {
    static struct group groups[10000];
    int count = rounds(LENGTH(groups));
    for (int i = 0; i < count; i++) groups[i] = draw_group();
    for (int i = count - 1; i >= 0; i -= 37) verify_group(&groups[i]);
    for (int i = 0; i < count; i++) shmem_team_destroy(groups[i].team);
}
