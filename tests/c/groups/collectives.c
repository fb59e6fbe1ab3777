/* Collectives of random teams against serial models. Each member has its own choice of private or symmetric memory. */
#include "groups.h"
#include <math.h>

static void *buffer(size_t size, uint64_t choice) {
    bool is_private = mix(me, choice) % 3 != 0;
    char *block = is_private ? malloc(size + 17) : shmemx_local_malloc(size + 17);
    memset(block, FILLER, size + 17);
    block[0] = is_private;
    return block + 16;
}

static void discard(void *buffer) {
    char *block = (char *)buffer - 16;
    block[0] ? free(block) : shmemx_local_free(block);
}

static int draw_root(const struct group *group) { return draw(3) ? (int)draw(group->size) : SHMEMX_ALL_PES; }
static bool gets_result(const struct group *group, int root) { return root == SHMEMX_ALL_PES || root == group->rank; }

CASE(movement) {
    for (int round = 0; round < rounds(40); round++) {
        struct group group = draw_group();
        size_t length = draw_length(largest() / group.size), total = length * group.size;
        int root = draw(group.size);
        if (group.rank < 0) continue;
        char *source = buffer(total, 2 * round), *dest = buffer(total, 2 * round + 1);
        for (int i = 0; i < group.size; i++) fill(source + i * length, length, mix(group.rank, i));
        shmemx_broadcastmem(group.team, dest, source, length, root);
        CHECK_FILLED(dest, length, mix(root, 0));
        shmemx_alltoallmem(group.team, dest, source, length);
        for (int i = 0; i < group.size; i++) CHECK_FILLED(dest + i * length, length, mix(i, group.rank));
        shmemx_collectmem(group.team, dest, source, group.rank % 2 ? 0 : length);
        for (int i = 0; i < group.size; i += 2) CHECK_FILLED(dest + i / 2 * length, length, mix(i, 0));
        discard(source), discard(dest), shmem_team_destroy(group.team);
    }
}

CASE(alltoallv) {
    for (int round = 0; round < rounds(60); round++) {
        struct group group = draw_group();
        size_t counts[MAX_PES][MAX_PES], most = draw_length(largest() / 4 / group.size), stride = most + 1;
        size_t offsets[MAX_PES], reversed[MAX_PES], room[MAX_PES];
        for (int from = 0; from < group.size; from++)
            for (int to = 0; to < group.size; to++) counts[from][to] = draw(4) ? draw(most + 1) : 0;
        int mean = draw(4 * group.size), victim = draw(group.size);
        if (group.rank < 0) continue;
        bool drops = group.rank == mean && counts[victim][mean] > 0;
        int *source = buffer(4 * stride * group.size, 2 * round), *dest = buffer(4 * stride * group.size, 2 * round + 1);
        for (int i = 0; i < group.size; i++) {
            offsets[i] = i * stride, reversed[i] = (group.size - 1 - i) * stride;
            room[i] = drops && i == victim ? counts[i][mean] - 1 : counts[i][group.rank] + i % 2;
            fill(source + offsets[i], 4 * counts[group.rank][i], mix(group.rank, i));
        }
        CHECK_EQUAL(shmemx_int_alltoallv(group.team, dest, reversed, room, source, offsets, counts[group.rank]), drops);
        for (int i = 0; i < group.size; i++) {
            CHECK_EQUAL(room[i], drops && i == victim ? 0 : counts[i][group.rank]);
            CHECK_FILLED(dest + reversed[i], 4 * room[i], mix(i, group.rank));
            CHECK_UNTOUCHED(dest + reversed[i] + room[i], 4 * (stride - room[i]));
        }
        discard(source), discard(dest), shmem_team_destroy(group.team);
    }
}

CASE(sums_to_a_root) {
    for (int round = 0; round < rounds(80); round++) {
        struct group group = draw_group();
        size_t count = round % 10 ? draw_length(largest() / 8) : largest() / 8;
        int root = draw_root(&group), in_place = draw(2);
        if (group.rank < 0) continue;
        doing("%zu elements to %d of %d", count, root, group.size);
        long *source = buffer(8 * count, 2 * round), *dest = in_place ? source : buffer(8 * count, 2 * round + 1);
        for (size_t i = 0; i < count; i++) source[i] = (long)(i + 1) << group.rank;
        bool has_result = gets_result(&group, root);
        CHECK_EQUAL(shmemx_long_sum_reduce_to(group.team, has_result ? dest : NULL, source, count, root), 0);
        for (size_t i = 0; i < count; i++) {
            if (has_result) CHECK_EQUAL(dest[i], (i + 1) * ((1L << group.size) - 1));
            if (!has_result || !in_place) CHECK_EQUAL(source[i], (i + 1) << group.rank);
        }
        if (!in_place) discard(dest);
        discard(source), shmem_team_destroy(group.team);
    }
}

CASE(each_operator_to_a_root) {
    unsigned mine = 2 * me + 3, found[7], expected[7] = {3, 3, 3, 3, 3, 3, 3};
    for (unsigned other = 5; other < 2u * n_pes + 3; other += 2) {
        expected[0] += other, expected[1] *= other, expected[2] = other;
        expected[4] &= other, expected[5] |= other, expected[6] ^= other;
    }
    shmemx_sum_reduce_to(SHMEM_TEAM_WORLD, &found[0], &mine, 1, n_pes - 1);
    shmemx_prod_reduce_to(SHMEM_TEAM_WORLD, &found[1], &mine, 1, n_pes - 1);
    shmemx_max_reduce_to(SHMEM_TEAM_WORLD, &found[2], &mine, 1, n_pes - 1);
    shmemx_min_reduce_to(SHMEM_TEAM_WORLD, &found[3], &mine, 1, n_pes - 1);
    shmemx_and_reduce_to(SHMEM_TEAM_WORLD, &found[4], &mine, 1, n_pes - 1);
    shmemx_or_reduce_to(SHMEM_TEAM_WORLD, &found[5], &mine, 1, n_pes - 1);
    shmemx_xor_reduce_to(SHMEM_TEAM_WORLD, &found[6], &mine, 1, n_pes - 1);
    if (me == n_pes - 1) CHECK_SAME(found, expected, sizeof found);
}

/* x -> scale * x + shift. Composing such maps is associative, and does not commute. */
struct map {
    _Alignas(16) uint64_t scale;
    uint64_t shift;
};

static struct map map_of(int rank, size_t i) { return (struct map){2 * (i + rank) + 3, i * rank + 1}; }
static struct map compose(struct map a, struct map b) { return (struct map){a.scale * b.scale, a.shift * b.scale + b.shift}; }

static void compose_all(void *left, const void *right, size_t count, void *maps_each) {
    CHECK_EQUAL(((uintptr_t)left | (uintptr_t)right) % _Alignof(struct map), 0);
    struct map *a = left;
    const struct map *b = right;
    for (size_t i = 0; i < count * *(size_t *)maps_each; i++) a[i] = compose(a[i], b[i]);
}

CASE(a_users_operator_keeps_the_order) {
    for (int round = 0; round < rounds(120); round++) {
        struct group group = draw_group();
        size_t most = largest() / sizeof(struct map), each = draw(2) ? 1 : 1 + draw_length(most - 1);
        size_t count = round % 20 ? draw_length(most / each) : most / each, size = each * sizeof(struct map);
        int root = draw_root(&group), in_place = draw(2);
        if (group.rank < 0) continue;
        doing("%zu elements of %zu bytes to %d of %d", count, size, root, group.size);
        struct map *source = buffer(count * size, 2 * round);
        struct map *dest = in_place ? source : buffer(count * size, 2 * round + 1);
        for (size_t i = 0; i < count * each; i++) source[i] = map_of(group.rank, i);
        CHECK_EQUAL(shmemx_user_reduce_to(group.team, dest, source, count, size, compose_all, &each, root), 0);
        for (size_t i = 0; i < count * each && gets_result(&group, root); i++) {
            struct map expected = map_of(0, i);
            for (int rank = 1; rank < group.size; rank++) expected = compose(expected, map_of(rank, i));
            CHECK(dest[i].scale == expected.scale && dest[i].shift == expected.shift);
        }
        if (!in_place) discard(dest);
        discard(source), shmem_team_destroy(group.team);
    }
}

static float value_of(int rank, size_t i) { return mix(rank, i) % 4 ? (float)(mix(i, rank) % 3) - 1 : NAN; }
static long location_of(int rank, size_t i) { return (long)(mix(rank + 99, i) % 50) - 25; }

CASE(extremes_with_locations) {
    for (int round = 0; round < rounds(40); round++) {
        struct group group = draw_group();
        enum { MOST = 2000 };
        size_t count = draw_length(MOST);
        bool is_max = draw(2), by_rank = draw(2);
        float values[MOST];
        long locations[MOST], *given = by_rank ? NULL : locations;
        if (group.rank < 0) continue;
        for (size_t i = 0; i < count; i++) values[i] = value_of(group.rank, i), locations[i] = location_of(group.rank, i);
        if (is_max) shmemx_maxloc_reduce(group.team, values, locations, values, given, count);
        else shmemx_minloc_reduce(group.team, values, locations, values, given, count);
        for (size_t i = 0; i < count; i++) {
            float best = NAN;
            long first = 99;
            for (int rank = 0; rank < group.size; rank++) best = (is_max ? fmaxf : fminf)(best, value_of(rank, i));
            for (int rank = 0; rank < group.size; rank++) {
                long location = by_rank ? rank : location_of(rank, i);
                if ((isnan(best) || value_of(rank, i) == best) && location < first) first = location;
            }
            CHECK(isnan(best) ? isnan(values[i]) : values[i] == best);
            CHECK_EQUAL(locations[i], first);
        }
        shmem_team_destroy(group.team);
    }
}

/* Integers of up to 53 bits, at scales that a double cannot add but 128 bits can. */
static __int128 term(int round, size_t i) { return (__int128)((int64_t)mix(round, i) >> 11) * (1L << mix(i, round) % (1 + round % 57)); }

CASE(exact_sums_match_wide_integers) {
    for (int round = 0; round < rounds(80); round++) {
        struct group group = draw_group();
        size_t width = draw(2) ? 1 : 1 + draw_length(600), rows = draw_length(30000 / width), first = 0, own = 0;
        for (size_t rank = 0, dealt = 0; rank < (size_t)group.size; rank++) {
            size_t share = rank + 1 == (size_t)group.size ? rows - dealt : draw(rows - dealt + 1);
            if (rank == (size_t)group.rank) first = dealt * width, own = share;
            dealt += share;
        }
        if (group.rank < 0) continue;
        double *terms = buffer(8 * own * width, round), *factors = buffer(8 * own * width, 0), sums[width], dot;
        float *narrow = buffer(4 * own * width, 1), narrow_sums[width];
        for (size_t i = 0; i < own * width; i++)
            narrow[i] = terms[i] = term(round, first + i), factors[i] = (int)((first + i) % 7) - 3;
        CHECK_EQUAL(shmemx_exact_sum(group.team, sums, terms, width, own), 0);
        CHECK_EQUAL(shmemx_exact_sum(group.team, narrow_sums, narrow, width, own), 0);
        CHECK_EQUAL(shmemx_exact_dot(group.team, &dot, terms, factors, own * width), 0);
        __int128 products = 0;
        for (size_t column = 0; column < width; column++) {
            __int128 sum = 0, narrow_sum = 0;
            for (size_t i = column; i < rows * width; i += width) {
                sum += term(round, i), narrow_sum += (__int128)(float)term(round, i);
                products += term(round, i) * ((int)(i % 7) - 3);
            }
            CHECK(sums[column] == (double)sum && narrow_sums[column] == (float)narrow_sum);
        }
        CHECK(dot == (double)products);
        discard(terms), discard(factors), discard(narrow), shmem_team_destroy(group.team);
    }
}

CASE(exact_sums_of_special_values) {
    bool first = me == 0, last = me == n_pes - 1;
    double terms[2][3] = {{first ? INFINITY : 1, first ? INFINITY : 1, 1e308}, {last ? -INFINITY : 1, 1, 0}}, sums[3];
    shmemx_double_exact_sum(SHMEM_TEAM_WORLD, sums, terms[0], 3, 2);
    CHECK(isnan(sums[0]) && sums[1] == INFINITY && sums[2] == 1e308 * n_pes);
}

/* For one PE on each host. A copy through working space would show as shared memory. */
SCENARIO(long_private_buffers_are_filled_in_place) {
    start();
    const size_t length = 6 * MIB + 3, before = memory_figure("RssShmem");
    char *source = malloc(length), *dest = malloc(n_pes * length);
    fill(source, length, me);
    for (int root = 0; root < n_pes; root++) {
        shmemx_broadcastmem(SHMEM_TEAM_WORLD, dest, source, length, root);
        CHECK_FILLED(dest, length, root);
    }
    shmemx_fcollectmem(SHMEM_TEAM_WORLD, dest, source, length);
    for (int pe = 0; pe < n_pes; pe++) CHECK_FILLED(dest + pe * length, length, pe);
    CHECK(memory_figure("RssShmem") < before + MIB);

    for (int pe = 0; pe < n_pes; pe++) fill(dest + pe * length, length, mix(me, pe));
    shmemx_alltoallmem(SHMEM_TEAM_WORLD, dest, dest, length);
    for (int pe = 0; pe < n_pes; pe++) CHECK_FILLED(dest + pe * length, length, mix(pe, me));
    free(source), free(dest);
    shmem_finalize();
}
