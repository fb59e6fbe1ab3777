/* A slow receiver slows its senders, and no pattern of full buffers blocks the job. */
#include "channels.h"

#include <malloc.h>

static char block[4 * KIB];
/* Windows, backlogs and spare batches stay well below this. */
enum { FLOOD = 8000, BOUND = 8 * MIB };

static size_t allocated(void) {
    const struct mallinfo2 now = mallinfo2();
    return now.uordblks + now.hblkhd;
}

struct stage {
    shmemx_channel_t channel;
    size_t before;
    long handled;
};

/* Passes messages along to the last PE, which is slow at first. */
static void pass_along(const void *message, size_t bytes, int from, void *user) {
    (void)from;
    struct stage *stage = user;
    if (me < n_pes - 1) shmemx_channel_send(stage->channel, message, bytes, me + 1);
    else if (stage->handled < 3) usleep(100000);
    if (stage->handled++ % 64 == 0) CHECK(allocated() < stage->before + BOUND);
}

CASE(a_slow_receiver_slows_a_chain_of_handlers) {
    struct stage stage = {0};
    const int first = n_pes > 4 ? n_pes - 4 : 0;
    stage.channel = channel_on(SHMEM_TEAM_WORLD, pass_along, &stage);
    stage.before = allocated();
    for (int i = 0; i < FLOOD && me == first; i++) shmemx_channel_send(stage.channel, block, sizeof block, me);
    CHECK(allocated() < stage.before + BOUND);
    shmemx_channel_destroy(stage.channel);
    CHECK_EQUAL(stage.handled, me >= first ? FLOOD : 0);
}

/* A request is a word, and its reply a block. */
static void answer(const void *message, size_t bytes, int from, void *user) {
    (void)message;
    struct stage *stage = user;
    if (bytes == sizeof block) stage->handled++;
    else shmemx_channel_send(stage->channel, block, sizeof block, from);
}

CASE(replies_outgrow_their_requests) {
    for (int channels = 1; channels <= 2; channels++) {
        struct stage stage = {0};
        stage.channel = channel_on(SHMEM_TEAM_WORLD, answer, &stage);
        shmemx_channel_t requests = channels == 1 ? stage.channel : channel_on(SHMEM_TEAM_WORLD, answer, &stage);
        for (long i = 0; i < rounds(4000); i++) shmemx_channel_send(requests, &i, sizeof i, i % 2 ? left : right);
        shmemx_channel_finish(requests);
        CHECK_EQUAL(stage.handled, rounds(4000));
        if (channels == 2) shmemx_channel_destroy(requests);
        shmemx_channel_destroy(stage.channel);
    }
}

CASE(a_receiver_may_wait_elsewhere_for_its_sender) {
    long count = 0, *flag = symmetric(sizeof *flag);
    shmemx_channel_t channel = channel_on(SHMEM_TEAM_WORLD, count_message, &count);
    for (long way = 1; way <= 3; way++) {
        for (int i = 0; i < 1000 && me == 0; i++) shmemx_channel_send(channel, block, sizeof block, left);
        for (int pe = 0; pe < n_pes && me == 0; pe++) shmem_long_atomic_set(flag, way, pe);
        if (way == 1) shmem_barrier_all();
        if (way == 2) shmem_long_wait_until(flag, SHMEM_CMP_EQ, way);
        while (way == 3 && !shmem_long_test(flag, SHMEM_CMP_EQ, way)) continue;
        CHECK(me == 0 || count == 0);
        shmemx_channel_finish(channel);
        CHECK_EQUAL(count, me == n_pes - 1 ? 1000 : 0);
        count = 0;
    }
    shmemx_channel_destroy(channel);
}

static shmemx_channel_t of_a_thread;

static void send_and_end(int thread) {
    (void)thread;
    for (int i = 0; i < (me == 0 ? 1000 : 1); i++) shmemx_channel_send(of_a_thread, block, sizeof block, left);
}

CASE(a_receivers_thread_may_end_before_the_finish) {
    long count = 0;
    of_a_thread = channel_on(SHMEM_TEAM_WORLD, count_message, &count);
    in_threads(1, send_and_end);
    shmem_barrier_all();
    shmemx_channel_destroy(of_a_thread);
    CHECK_EQUAL(total_of(count), 999 + n_pes);
}

static void answer_at_length(const void *message, size_t bytes, int from, void *user) {
    (void)message;
    static char reply[256 * KIB];
    struct stage *stage = user;
    if (bytes < sizeof reply) shmemx_channel_send(stage->channel, reply, sizeof reply, from);
    else if (stage->handled++ == 0) usleep(100000);
    CHECK(allocated() < stage->before + BOUND);
}

CASE(long_replies_do_not_pile_up) {
    struct stage stage = {0};
    stage.channel = channel_on(SHMEM_TEAM_WORLD, answer_at_length, &stage);
    stage.before = allocated();
    for (long i = 0; i < 100 && me == 1; i++) shmemx_channel_send(stage.channel, &i, sizeof i, 0);
    shmemx_channel_destroy(stage.channel);
    CHECK_EQUAL(stage.handled, me == 1 ? 100 : 0);
}

/* For the counts in the debugging log and in a profile. */
CASE(a_hundred_bytes_for_everyone) {
    long count = 0;
    shmemx_channel_t channel = channel_on(SHMEM_TEAM_WORLD, count_message, &count);
    for (int i = 0; i < 10 * n_pes; i++) shmemx_channel_send(channel, block, 10, i % n_pes);
    shmemx_channel_destroy(channel);
    CHECK_EQUAL(count, 10 * n_pes);
}
