/* ARMCI's one-sided calls against serial models. */
#include <complex.h>

#include "ranks.h"

enum { PUT, ACC, GET };
#define WORDS (1 << 17)

/* Runs of words at a fixed step, in two levels. The local side is packed. */
struct section {
    size_t first, run, counts[2], steps[2];
};

static size_t words_in(const struct section *s) { return s->run * s->counts[0] * s->counts[1]; }

static size_t place(const struct section *s, size_t i) {
    const size_t row = i / s->run;
    return s->first + i % s->run + row % s->counts[0] * s->steps[0] + row / s->counts[0] * s->steps[1];
}

/* All start near the block's start, so that most overlap the one before. */
static struct section draw_section(void) {
    struct section s = {.first = draw(16), .run = 1 + draw_length(WORDS / 4)};
    size_t span = s.run;
    for (int level = 0; level < 2; level++) {
        s.steps[level] = span + draw(3);
        const size_t most = (WORDS - 16) / s.steps[level];
        s.counts[level] = most > 1 && draw(2) ? 1 + draw_length((most < 300 ? most : 300) - 1) : 1;
        span += (s.counts[level] - 1) * s.steps[level];
    }
    return s;
}

static int move_section(int action, const struct section *s, long *local, long *block, long scale, armci_hdl_t *handle) {
    int count[] = {s->run * 8, s->counts[0], s->counts[1]}, far[] = {s->steps[0] * 8, s->steps[1] * 8};
    int near[] = {count[0], count[0] * count[1]};
    long *remote = block + s->first;
    if (!handle && action == PUT) return ARMCI_PutS(local, near, remote, far, count, 2, right);
    if (!handle && action == GET) return ARMCI_GetS(remote, far, local, near, count, 2, right);
    if (!handle) return ARMCI_AccS(ARMCI_ACC_LNG, &scale, local, near, remote, far, count, 2, right);
    if (action == PUT) return ARMCI_NbPutS(local, near, remote, far, count, 2, right, handle);
    if (action == GET) return ARMCI_NbGetS(remote, far, local, near, count, 2, right, handle);
    return ARMCI_NbAccS(ARMCI_ACC_LNG, &scale, local, near, remote, far, count, 2, right, handle);
}

static int move_vector(int action, const struct section *s, long *local, long *block, long scale, armci_hdl_t *handle) {
    static void *near[300 * 300], *far[300 * 300];
    const int runs = s->counts[0] * s->counts[1], half = runs / 2;
    for (int i = 0; i < runs; i++) near[i] = local + i * s->run, far[i] = block + place(s, i * s->run);
    void **from = action == GET ? far : near, **to = action == GET ? near : far;
    armci_giov_t iov[] = {{from, to, s->run * 8, half}, {from + half, to + half, s->run * 8, runs - half}};
    if (action == PUT) return handle ? ARMCI_NbPutV(iov, 2, right, handle) : ARMCI_PutV(iov, 2, right);
    if (action == GET) return handle ? ARMCI_NbGetV(iov, 2, right, handle) : ARMCI_GetV(iov, 2, right);
    return handle ? ARMCI_NbAccV(ARMCI_ACC_LNG, &scale, iov, 2, right, handle)
                  : ARMCI_AccV(ARMCI_ACC_LNG, &scale, iov, 2, right);
}

/* There is no fence, and lengths lie on both sides of every threshold. */
static void calls_take_effect_in_order(void) {
    static long model[WORDS], local[WORDS];
    char **blocks = blocks_of(sizeof model);
    long *block = (long *)blocks[right];
    for (int round = 0; round < rounds(400); round++) {
        const struct section s = draw_section();
        const int action = draw(3), is_vector = draw(3) == 0, ending = draw(3);
        const long scale = 1 + draw(5);
        doing("round %d: action %d on %zu runs of %zu words", round, action, words_in(&s) / s.run, s.run);
        for (size_t i = 0; i < words_in(&s); i++) local[i] = (round + me) * 1000003L + i;
        for (size_t i = 0; action != GET && i < words_in(&s); i++)
            model[place(&s, i)] = action == PUT ? local[i] : model[place(&s, i)] + scale * local[i];
        armci_hdl_t handle;
        ARMCI_INIT_HANDLE(&handle);
        CHECK_EQUAL((is_vector ? move_vector : move_section)(action, &s, local, block, scale, ending ? &handle : NULL), 0);
        if (ending == 1) CHECK_EQUAL(ARMCI_Wait(&handle), 0);
        while (ending == 2 && ARMCI_Test(&handle) != 0) continue;
        for (size_t i = 0; action == GET && i < words_in(&s); i++) CHECK_EQUAL(local[i], model[place(&s, i)]);
        if (draw(4) == 0) {
            long old;
            ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, block + s.first, -3, right);
            CHECK_EQUAL(old, model[s.first]);
            model[s.first] -= 3;
        }
    }
    ARMCI_Get(block, local, sizeof local, right);
    CHECK_SAME(local, model, sizeof model);
    free_blocks(blocks);
}

/* A handle takes operations on several ranks, short and long, and need not have been initialised. */
static void handles_cover_all_their_operations(void) {
    const size_t lengths[] = {8, 200 * KIB, 3000}, room = 200 * KIB;
    char **blocks = blocks_of(room), *got = malloc(n_pes * LENGTH(lengths) * room);
    fill(blocks[me], room, me);
    ARMCI_Barrier();
    for (int ending = 0; ending < 4; ending++) {
        armci_hdl_t handle;
        fill(&handle, sizeof handle, ending);
        memset(got, 0, n_pes * LENGTH(lengths) * room);
        for (size_t i = 0; i < n_pes * LENGTH(lengths); i++)
            ARMCI_NbGet(blocks[i % n_pes], got + i * room, lengths[i / n_pes], i % n_pes, ending < 2 ? &handle : NULL);
        if (ending == 0) ARMCI_Wait(&handle);
        while (ending == 1 && ARMCI_Test(&handle) != 0) continue;
        if (ending == 2) ARMCI_WaitAll();
        for (int proc = 0; ending == 3 && proc < n_pes; proc++) ARMCI_WaitProc(proc);
        for (size_t i = 0; i < n_pes * LENGTH(lengths); i++) CHECK_FILLED(got + i * room, lengths[i / n_pes], i % n_pes);
    }
    free(got);
    free_blocks(blocks);
}

/* All ranks add to every second element of rank 0, and then twice to the first one in a vector call. */
#define CHECK_ACCUMULATES(type, code, factor)                                                                          \
    do {                                                                                                               \
        char **blocks = blocks_of(200 * sizeof(type));                                                                 \
        type scale = factor, terms[100], *sums = (type *)blocks[0];                                                    \
        for (int i = 0; i < 100; i++) terms[i] = i + 1;                                                                \
        int count[] = {sizeof(type), 100}, near = sizeof(type), far = 2 * sizeof(type);                                \
        for (int i = 0; i < 10; i++) ARMCI_AccS(code, &scale, terms, &near, sums, &far, count, 1, 0);                  \
        ARMCI_AccV(code, &scale, &(armci_giov_t){(void *[]){terms, terms}, (void *[]){sums, sums}, near, 2}, 1, 0);    \
        ARMCI_Acc(code, &scale, terms, sums, near, 0);                                                                 \
        ARMCI_Barrier();                                                                                               \
        for (int i = 0; me == 0 && i < 200; i++) CHECK(sums[i] == (i % 2 ? 0 : scale * n_pes * (i ? 5 * i + 10 : 13))); \
        free_blocks(blocks);                                                                                           \
    } while (0)

static void accumulates_are_atomic_in_every_type(void) {
    CHECK_ACCUMULATES(int, ARMCI_ACC_INT, -3);
    CHECK_ACCUMULATES(long, ARMCI_ACC_LNG, 1L << 40);
    CHECK_ACCUMULATES(float, ARMCI_ACC_FLT, 0.5f);
    CHECK_ACCUMULATES(double, ARMCI_ACC_DBL, -1.25);
    CHECK_ACCUMULATES(float complex, ARMCI_ACC_CPL, 2 - I);
    CHECK_ACCUMULATES(double complex, ARMCI_ACC_DCP, 0.5 + 3 * I);
}

/* One list has short segments in two blocks, with a freed one between them, and names each place twice. */
static void vectors_span_blocks(void) {
    enum { PLACES = 100 };
    char **low = blocks_of(PLACES * 4), **gap = blocks_of(MIB), **high = blocks_of(PLACES * 4);
    free_blocks(gap);
    long values[2 * PLACES];
    void *near[2 * PLACES], *far[2 * PLACES];
    for (int i = 0; i < 2 * PLACES; i++)
        values[i] = i, near[i] = values + i, far[i] = (i % 2 ? low : high)[right] + i % PLACES / 2 * 8;
    ARMCI_PutV(&(armci_giov_t){near, far, 8, 2 * PLACES}, 1, right);
    ARMCI_AccV(ARMCI_ACC_LNG, &(long){1}, &(armci_giov_t){near, far, 8, 2 * PLACES}, 1, right);
    ARMCI_GetV(&(armci_giov_t){far, near, 8, 2 * PLACES}, 1, right);
    for (int i = 0; i < 2 * PLACES; i++) CHECK_EQUAL(values[i], 3 * (i % PLACES) + 2 * PLACES);
    free_blocks(low), free_blocks(high);
}

static void values_and_swaps(void) {
    char **blocks = blocks_of(32), *far = blocks[right];
    ARMCI_PutValueInt(-7, far, right), ARMCI_NbPutValueFloat(1.5f, far + 4, right, NULL);
    ARMCI_PutValueLong(1L << 50, far + 8, right), ARMCI_PutValueDouble(-0.25, far + 16, right);
    CHECK(ARMCI_GetValueFloat(far + 4, right) == 1.5f && ARMCI_GetValueDouble(far + 16, right) == -0.25);
    int small = 11;
    long large = -(1L << 45);
    ARMCI_Rmw(ARMCI_SWAP, &small, far, 0, right), ARMCI_Rmw(ARMCI_SWAP_LONG, &large, far + 8, 0, right);
    CHECK(small == -7 && large == 1L << 50 && ARMCI_GetValueLong(far + 8, right) == -(1L << 45));
    ARMCI_Rmw(ARMCI_FETCH_AND_ADD, &small, far, 4, right);
    CHECK(small == 11 && ARMCI_GetValueInt(far, right) == 15 && ARMCI_GetValueFloat(far + 4, right) == 1.5f);
    free_blocks(blocks);
}

/* The target calls nothing while it waits. */
static void flags_follow_their_data(void) {
    const int lengths[] = {8, 5000, 300 * KIB, 64, 70 * KIB};
    char **blocks = blocks_of(600 * KIB), **flags = blocks_of(sizeof(int)), *data = malloc(600 * KIB);
    for (int i = 0; i < (int)LENGTH(lengths) * 2; i++) {
        int count[] = {lengths[i / 2], 1 + i % 2}, stride = 300 * KIB;
        fill(data, count[0], i), fill(data + stride, count[0], i);
        if (i % 2) ARMCI_PutS_flag(data, &stride, blocks[right], &stride, count, 1, (int *)flags[right], i + 1, right);
        else ARMCI_Put_flag(data, blocks[right], count[0], (int *)flags[right], i + 1, right);
        while (__atomic_load_n((int *)flags[me], __ATOMIC_ACQUIRE) != i + 1) sched_yield();
        CHECK_FILLED(blocks[me] + i % 2 * stride, count[0], i);
        armci_msg_barrier();
    }
    free(data);
    free_blocks(flags), free_blocks(blocks);
}

/* A barrier of the message layer completes nothing, so only the fence can have done it. */
static void a_fence_completes_at_the_target(void) {
    char **blocks = blocks_of(MIB), *data = malloc(MIB);
    for (size_t length = 16; length <= MIB; length *= 16) {
        fill(data, length, length);
        ARMCI_Put(data, blocks[right], length, right);
        ARMCI_Fence(right);
        armci_msg_barrier();
        CHECK_FILLED(blocks[me], length, length);
        armci_msg_barrier();
    }
    free(data);
    free_blocks(blocks);
}

/* The mutex lies on another rank than the counter, and rank 0 has none. */
static void mutexes_exclude(void) {
    char **blocks = blocks_of(sizeof(int));
    ARMCI_Group world;
    ARMCI_Group_get_world(&world);
    CHECK_EQUAL(ARMCI_Create_mutexes(me), 0);
    armcix_mutex_hdl_t set = ARMCIX_Create_mutexes_hdl(2, &world);
    for (int i = 0; i < 40; i++) {
        if (i == 20) ARMCI_Barrier();
        if (i < 20) ARMCI_Lock(n_pes - 2, n_pes - 1);
        while (i >= 20 && ARMCIX_Trylock_hdl(set, 1, 0) != 0) continue;
        ARMCI_PutValueInt(ARMCI_GetValueInt(blocks[0], 0) + 1, blocks[0], 0);
        if (i < 20) ARMCI_Unlock(n_pes - 2, n_pes - 1);
        else ARMCIX_Unlock_hdl(set, 1, 0);
    }
    CHECK(ARMCIX_Destroy_mutexes_hdl(set) == 0 && ARMCI_Destroy_mutexes() == 0);
    CHECK_EQUAL(ARMCI_GetValueInt(blocks[0], 0), 40 * n_pes);
    free_blocks(blocks);
}

static char **of_threads;

static void work_in_thread(int thread) {
    enum { PART = 16 * KIB };
    long *ones = malloc(PART * 8), *got = malloc(PART * 8), *far = (long *)of_threads[right] + thread * PART;
    for (int i = 0; i < PART; i++) ones[i] = 1;
    for (int round = 1; round <= 20; round++) {
        const int words = round % 2 ? 1 : PART;
        armci_hdl_t handle;
        ARMCI_INIT_HANDLE(&handle);
        ARMCI_Acc(ARMCI_ACC_LNG, ones, ones, far, PART * 8, right);
        ARMCI_NbGet(far, got, words * 8, right, &handle);
        ARMCI_Wait(&handle);
        CHECK(got[0] == round && got[words - 1] == round);
        if (thread == 0) ARMCI_AllFence();
    }
    free(ones), free(got);
}

static void threads_keep_their_own_order(void) {
    of_threads = blocks_of(3 * 128 * KIB);
    in_threads(3, work_in_thread);
    free_blocks(of_threads);
}

static void sections_pack_and_unpack(void) {
    short cube[4][5][6], packed[3][2][4], copy[4][5][6] = {0};
    fill(cube, sizeof cube, 1);
    int stride[] = {sizeof cube[0][0], sizeof cube[0]}, count[] = {sizeof packed[0][0], 2, 3};
    armci_write_strided(&cube[1][2][1], 2, stride, count, (char *)packed);
    armci_read_strided(copy, 2, stride, count, (char *)packed);
    for (int k = 0; k < 3; k++)
        for (int j = 0; j < 2; j++) {
            CHECK_SAME(packed[k][j], &cube[k + 1][j + 2][1], 8);
            CHECK_SAME(copy[k][j], packed[k][j], 8);
            CHECK_EQUAL(copy[k][j][4], 0);
        }
}

SCENARIO(transfers) {
    start_ranks();
    STEP(calls_take_effect_in_order);
    STEP(handles_cover_all_their_operations);
    STEP(accumulates_are_atomic_in_every_type);
    STEP(vectors_span_blocks);
    STEP(values_and_swaps);
    STEP(flags_follow_their_data);
    STEP(a_fence_completes_at_the_target);
    STEP(mutexes_exclude);
    STEP(threads_keep_their_own_order);
    STEP(sections_pack_and_unpack);
    end_ranks();
}
