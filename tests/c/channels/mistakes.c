/* Misuse of channels. */
#include "channels.h"

static shmemx_channel_t channel;

static bool is(const char *mistake) { return strcmp(argument, mistake) == 0; }

static void finish_inside(const void *message, size_t bytes, int from, void *user) {
    (void)message, (void)bytes, (void)from, (void)user;
    if (is("finish_in_handler")) shmemx_channel_finish(channel);
    if (is("destroy_in_handler")) shmemx_channel_destroy(channel);
}

SCENARIO(fatal) {
    start();
    channel = channel_on(SHMEM_TEAM_WORLD, finish_inside, NULL);
    shmemx_channel_t other = channel_on(SHMEM_TEAM_WORLD, finish_inside, NULL);
    shmemx_channel_send(channel, &me, sizeof me, right);
    if (is("pe")) shmemx_channel_send(channel, &me, sizeof me, n_pes);
    if (is("negative_pe")) shmemx_channel_send(channel, &me, sizeof me, -1);
    if (is("null")) shmemx_channel_send(channel, NULL, 8, right);
    if (is("invalid")) shmemx_channel_send(SHMEMX_CHANNEL_INVALID, &me, sizeof me, right);
    if (is("destroyed")) shmemx_channel_destroy(channel), shmemx_channel_send(channel, &me, sizeof me, right);
    if (is("twice")) shmemx_channel_destroy(channel), shmemx_channel_destroy(channel);
    if (me == 1 && is("other_channel")) shmemx_channel_finish(other);
    if (me == 1 && is("other_call")) shmemx_channel_destroy(channel);
    if (me == 1 && is("barrier")) shmem_barrier_all();
    if (me == 1 && is("left")) exit(0);
    if (is("finalized")) shmem_finalize(), start();
    shmemx_channel_finish(channel);
    shmem_finalize();
}

SCENARIO(refused) {
    start();
    shmemx_channel_t made = (shmemx_channel_t)&made;
    CHECK(shmemx_channel_create(SHMEM_TEAM_INVALID, count_message, NULL, &made) && made == SHMEMX_CHANNEL_INVALID);
    CHECK(shmemx_channel_create(SHMEM_TEAM_WORLD, me ? count_message : NULL, NULL, &made) && !made);
    shmemx_channel_destroy(made);
    shmemx_channel_send(channel_on(SHMEM_TEAM_WORLD, count_message, NULL), NULL, 0, right);
    shmem_finalize();
}
