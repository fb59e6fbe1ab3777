/* Collectives of every size, on several kinds of group, against a serial result.
 *
 * No barrier separates the calls, and all use the same two buffers. So each also shows that a PE's dest is not written
 * before it enters, nor its source read before then or after it has left.
 */
#include "../cases.h"

#include <sys/resource.h>

enum kind { BROADCAST, FCOLLECT, COLLECT, ALLTOALL, ALLTOALLS, REDUCE, INSCAN, EXSCAN, KINDS };
static const char *const kind_names[] = {"broadcast", "fcollect", "collect", "alltoall",
                                         "alltoalls", "reduce",   "inscan",  "exscan"};
enum { MARGIN = 16, MAX_STRIDE = 3, GROUPS = 7 };

/* A team or an active set. The rank is -1 on PEs outside it. */
struct group {
    const char *name;
    int rank, size;
    shmem_team_t team;
    bool is_active_set;
    int first, log_stride;
    long *work;
};
#define ACTIVE_SET(group) (group)->first, (group)->log_stride, (group)->size, (group)->work

/* One call, on 32-bit words. `count` is the length that the routine is given. */
struct call {
    enum kind kind;
    size_t count, dst, sst;
    int root;
    bool in_place;
    uint64_t tag;
};

static struct group groups[GROUPS];
static uint32_t *sources, *dests;

static struct group from_team(const char *name, shmem_team_t team) {
    return (struct group){.name = name, .rank = shmem_team_my_pe(team), .size = shmem_team_n_pes(team), .team = team};
}

static struct group active_set(const char *name, int first, int log_stride) {
    int stride = 1 << log_stride;
    long *work = symmetric(SHMEM_SYNC_SIZE * sizeof *work);
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++) work[i] = SHMEM_SYNC_VALUE;
    int rank = me >= first && (me - first) % stride == 0 ? (me - first) / stride : -1;
    return (struct group){name,       rank, (n_pes - 1 - first) / stride + 1, SHMEM_TEAM_INVALID, true, first,
                          log_stride, work};
}

static void prepare(void) {
    size_t room = largest() + (n_pes * MAX_STRIDE + 4 * MARGIN) * sizeof(uint32_t);
    sources = symmetric(room);
    dests = symmetric(room);
    groups[0] = from_team("the world", SHMEM_TEAM_WORLD);
    groups[1] = from_team("a reversed team", reversed_team());
    groups[2] = from_team("every other PE, backwards", team_of(n_pes - 1, -2, (n_pes + 1) / 2));
    groups[3] = from_team("all but the first", team_of(n_pes > 1, 1, n_pes - (n_pes > 1)));
    groups[4] = from_team("the shared team", SHMEM_TEAM_SHARED);
    groups[5] = active_set("the whole active set", 0, 0);
    groups[6] = active_set("an active set of odd PEs", n_pes > 1, 1);
    shmem_barrier_all();
}

/* Word i of a PE's source is base + i * STEP, so a sum over PEs has a closed form. */
#define STEP 2654435761u
static uint32_t base(const struct call *call, int rank) { return mix(call->tag, rank); }

static size_t contribution(const struct call *call, int rank) {
    if (call->kind != COLLECT) return call->count;
    uint64_t choice = mix(rank, call->tag);
    return choice % 4 == 0 ? 0 : call->count - choice / 4 % (call->count / 2 + 1);
}

static void verify_series(const uint32_t *words, size_t stride, size_t count, uint32_t first, uint32_t step) {
    size_t right_words = 0;
    while (right_words < count && words[right_words * stride] == first) right_words++, first += step;
    CHECK_EQUAL(right_words, count);
}

static void verify(const struct group *group, const struct call *call, const uint32_t *dest) {
    size_t count = call->count;
    if (call->kind == BROADCAST) {
        if (group->is_active_set && group->rank == call->root && !call->in_place) CHECK_UNTOUCHED(dest, count * 4);
        else verify_series(dest, 1, count, base(call, call->root), STEP);
    } else if (call->kind >= REDUCE) {
        uint32_t sum = 0, ranks = call->kind == REDUCE ? group->size : group->rank + (call->kind == INSCAN);
        for (uint32_t rank = 0; rank < ranks; rank++) sum += base(call, rank);
        verify_series(dest, 1, count, sum, ranks * STEP);
    } else {
        uint32_t skipped = call->kind >= ALLTOALL ? group->rank * count * call->sst : 0;
        for (int rank = 0; rank < group->size; rank++) {
            size_t words = contribution(call, rank);
            verify_series(dest, call->dst, words, base(call, rank) + skipped * STEP, call->sst * STEP);
            for (size_t gap = 1; gap < call->dst; gap++)
                verify_series(dest + gap, call->dst, words, FILLER * 0x01010101u, 0);
            dest += words * call->dst;
        }
    }
}

static void invoke(const struct group *group, const struct call *call, uint32_t *dest, uint32_t *source) {
    size_t count = contribution(call, group->rank);
    shmem_team_t team = group->team;
    if (group->is_active_set) {
        /* The library leaves pWrk alone, as programs often make it too small. */
        static int scratch[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
        switch (call->kind) {
        case BROADCAST: shmem_broadcast32(dest, source, count, call->root, ACTIVE_SET(group)); break;
        case FCOLLECT: shmem_fcollect32(dest, source, count, ACTIVE_SET(group)); break;
        case COLLECT: shmem_collect32(dest, source, count, ACTIVE_SET(group)); break;
        case ALLTOALL: shmem_alltoall32(dest, source, count, ACTIVE_SET(group)); break;
        case ALLTOALLS: shmem_alltoalls32(dest, source, call->dst, call->sst, count, ACTIVE_SET(group)); break;
        default:
            shmem_int_sum_to_all((int *)dest, (int *)source, count, group->first, group->log_stride, group->size,
                                 scratch, group->work);
        }
        for (int i = 0; i < SHMEM_SYNC_SIZE; i++) CHECK_EQUAL(group->work[i], SHMEM_SYNC_VALUE);
        return;
    }
    switch (call->kind) {
    case BROADCAST: CHECK(!shmem_uint32_broadcast(team, dest, source, count, call->root)); break;
    case FCOLLECT: CHECK(!shmem_uint32_fcollect(team, dest, source, count)); break;
    case COLLECT: CHECK(!shmem_uint32_collect(team, dest, source, count)); break;
    case ALLTOALL: CHECK(!shmem_uint32_alltoall(team, dest, source, count)); break;
    case ALLTOALLS: CHECK(!shmem_uint32_alltoalls(team, dest, source, call->dst, call->sst, count)); break;
    case REDUCE: CHECK(!shmem_uint32_sum_reduce(team, dest, source, count)); break;
    case INSCAN: CHECK(!shmem_uint32_sum_inscan(team, dest, source, count)); break;
    default: CHECK(!shmem_uint32_sum_exscan(team, dest, source, count));
    }
}

/* Makes a call whose larger buffer holds about `bytes`. A late PE sleeps before it enters, with its buffers in use. */
static void run(const struct group *group, enum kind kind, size_t bytes, bool is_late) {
    struct call call = {.kind = group->is_active_set && kind > REDUCE ? REDUCE : kind, .tag = draw(SIZE_MAX)};
    if (group->rank < 0) return;
    bool is_gather = FCOLLECT <= kind && kind <= ALLTOALLS;
    call.dst = kind == ALLTOALLS ? 1 + mix(call.tag, -1) % MAX_STRIDE : 1;
    call.sst = kind == ALLTOALLS ? 1 + mix(call.tag, -2) % MAX_STRIDE : 1;
    call.root = mix(call.tag, -3) % group->size;
    call.in_place = !is_gather && mix(call.tag, -4) % 3 == 0;
    size_t unit = 4 * (is_gather ? group->size : 1) * (call.dst > call.sst ? call.dst : call.sst);
    call.count = (bytes + unit - 1) / unit;
    doing("%s of %zu words on %s, root %d, in place %d, strides %zu and %zu", kind_names[call.kind], call.count,
          group->name, call.root, call.in_place, call.dst, call.sst);

    size_t source_words = call.count * (kind == ALLTOALL || kind == ALLTOALLS ? group->size * call.sst : 1),
           dest_words = 0;
    for (int rank = 0; rank < (is_gather ? group->size : 1); rank++) dest_words += contribution(&call, rank) * call.dst;
    uint32_t *dest = dests + MARGIN + mix(call.tag, -5) % 4;
    uint32_t *source = call.in_place ? dest : sources + mix(call.tag, -6) % 4, first = base(&call, group->rank);
    memset(dest - MARGIN, FILLER, (dest_words + 2 * MARGIN) * 4);
    if (is_late) {
        usleep(2000);
        CHECK_UNTOUCHED(dest, dest_words * 4);
    }
    for (size_t i = 0; i < source_words; i++) source[i] = first + i * STEP;

    invoke(group, &call, dest, source);
    if (!call.in_place) {
        verify_series(source, 1, source_words, first, STEP);
        memset(source, 0, source_words * 4);
    }
    verify(group, &call, dest);
    CHECK_UNTOUCHED(dest - MARGIN, MARGIN * 4);
    CHECK_UNTOUCHED(dest + dest_words, MARGIN * 4);
}

CASE(collectives_of_all_sizes) {
    prepare();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        for (size_t bytes = 4; bytes < largest(); bytes *= 4) {
            run(&groups[0], kind, bytes, false);
            run(&groups[1 + draw(GROUPS - 1)], kind, bytes / 2 + draw(bytes / 2), false);
        }
        run(&groups[1], kind, largest(), false);
    }
}

/* For jobs so large that every step is slow. */
CASE(each_collective_twice) {
    prepare();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        run(&groups[0], kind, 4, false);
        run(&groups[1 + kind % (GROUPS - 1)], kind, largest(), false);
    }
}

CASE(random_collectives_with_late_pes) {
    prepare();
    for (int round = 0; round < rounds(300); round++) {
        const struct group *group = &groups[draw(GROUPS)];
        size_t bytes = draw_length(largest() / 8);
        bool is_late = (int)draw(4 * n_pes) == me;
        run(group, draw(KINDS), bytes, is_late);
    }
}

CASE(empty_collectives) {
    prepare();
    for (const struct group *group = groups; group < groups + GROUPS; group++) {
        for (enum kind kind = 0; kind < KINDS; kind++) {
            if (group->rank >= 0) invoke(group, &(struct call){.kind = kind, .dst = 1, .sst = 1}, NULL, NULL);
        }
        run(group, REDUCE, 4, false);
    }
}

/* Every PE stamps its neighbour's word and then meets the group, in each of the ways to do that. */
CASE(barriers_and_syncs) {
    prepare();
    long *stamps = symmetric(GROUPS * sizeof *stamps);
    for (long round = 1; round <= rounds(200); round++) {
        size_t index = draw(GROUPS), way = draw(4);
        const struct group *group = &groups[index];
        if ((int)draw(16 * n_pes) == me) usleep(2000);
        if (group->rank < 0) continue;
        int next = (group->rank + 1) % group->size;
        if (group->is_active_set) next = group->first + (next << group->log_stride);
        else next = shmem_team_translate_pe(group->team, next, SHMEM_TEAM_WORLD);
        doing("way %zu on %s", way, group->name);
        shmem_long_atomic_set(&stamps[index], round, next);

        if (group->is_active_set && way < 2) shmem_barrier(ACTIVE_SET(group));
        else if (index == 0 && way == 0) shmem_barrier_all();
        else {
            shmem_quiet();
            if (group->is_active_set && way == 2) shmem_sync(group->first, group->log_stride, group->size, group->work);
            else if (group->is_active_set) (shmem_sync)(ACTIVE_SET(group));
            else if (index == 0 && way == 1) shmem_sync_all();
            else CHECK_EQUAL(way == 2 ? shmem_sync(group->team) : shmem_team_sync(group->team), 0);
        }
        CHECK(shmem_long_atomic_fetch(&stamps[index], me) >= round);
    }
}

CASE(broadcasts_of_odd_byte_counts_from_every_root) {
    size_t most = largest() / 4;
    char *source = symmetric(most + 8), *dest = symmetric(most + 8);
    for (int round = 0; round < rounds(40); round++) {
        size_t length = draw_length(most - 1) | 1, at = draw(7);
        int root = n_pes - 1 - round % n_pes;
        doing("%zu bytes from %d", length, root);
        fill(source + 3, length, mix(round, me));
        memset(dest + at, FILLER, length + 1);
        shmem_broadcastmem(SHMEM_TEAM_WORLD, dest + at, source + 3, length, root);
        CHECK_FILLED(dest + at, length, mix(round, root));
        CHECK_UNTOUCHED(dest + at + length, 1);
    }
}

CASE(a_root_runs_ahead) {
    static char word[2048];
    for (int round = 0; round < rounds(2000); round++) {
        size_t length = round % 16 ? 8 : draw_length(sizeof word);
        if (me != n_pes / 2 && (round + me) % 500 == 0) usleep(10000);
        fill(word, length, mix(round, me));
        shmem_broadcastmem(SHMEM_TEAM_WORLD, word, word, length, n_pes / 2);
        CHECK_FILLED(word, length, mix(round, n_pes / 2));
    }
}

/* The terms differ so much in size that a sum depends on their order. */
CASE(sums_have_the_same_bits_everywhere_and_every_time) {
    size_t most = largest() / 32;
    double *terms = symmetric(most * 8), *sums = symmetric(most * 8), *again = symmetric(most * 8);
    for (size_t i = 0; i < most; i++) terms[i] = (double)(int64_t)mix(me, i) / (1ull << mix(i, me) % 40);
    for (size_t count = most; count > 0; count /= 7) {
        doing("%zu terms", count);
        shmem_double_sum_reduce(SHMEM_TEAM_WORLD, sums, terms, count);
        if ((int)draw(n_pes) == me) usleep(2000);
        shmem_double_sum_reduce(SHMEM_TEAM_WORLD, again, terms, count);
        CHECK_SAME(sums, again, count * 8);
        shmem_double_broadcast(SHMEM_TEAM_WORLD, again, sums, count, n_pes - 1);
        CHECK_SAME(sums, again, count * 8);
    }
}

CASE(collectives_mix_globals_constants_and_the_heap) {
    enum { WORDS = 40000 };
    static const int constants[WORDS] = {1, 2, [WORDS - 1] = 3};
    static int global[WORDS];
    int *heap = symmetric(sizeof global);
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, global, constants, WORDS);
    shmem_int_broadcast(SHMEM_TEAM_WORLD, heap, global, WORDS, n_pes - 1);
    for (int i = 0; i < WORDS; i++) CHECK_EQUAL(heap[i], n_pes * constants[i]);
    shmem_int_broadcast(SHMEM_TEAM_WORLD, global, constants, WORDS, 0);
    CHECK_SAME(global, constants, sizeof global);
}

/* The limit on file sizes leaves each PE 2 MiB of working space: less than 17 PEs' blocks for 18, twice. */
SCENARIO(alltoall_on_a_host_with_little_memory) {
    extern char __data_start, end;
    static char source[18][4 * KIB], dest[18][4 * KIB];
    rlim_t most = &end - &__data_start + 10 * MIB;
    CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){most, most}), 0);
    start();
    CHECK_EQUAL(n_pes, LENGTH(source));
    for (int pe = 0; pe < n_pes; pe++) fill(source[pe], sizeof *source, mix(me, pe));
    shmem_alltoallmem(SHMEM_TEAM_WORLD, dest, source, sizeof *source);
    for (int pe = 0; pe < n_pes; pe++) CHECK_FILLED(dest[pe], sizeof *dest, mix(pe, me));
    shmem_finalize();
}
