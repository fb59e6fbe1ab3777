/* What the cases of channels share. */
#include "../cases.h"

#include <shmemx.h>

static inline shmemx_channel_t channel_on(shmem_team_t team, shmemx_handler_t handler, void *user) {
    shmemx_channel_t channel = SHMEMX_CHANNEL_INVALID;
    CHECK_EQUAL(shmemx_channel_create(team, handler, user, &channel), 0);
    return channel;
}

static inline long total_of(long mine) {
    shmemx_sum_reduce_to(SHMEM_TEAM_WORLD, &mine, &mine, 1, SHMEMX_ALL_PES);
    return mine;
}

/* A handler whose `user` is a long. */
static inline void count_message(const void *message, size_t bytes, int from, void *user) {
    (void)message, (void)bytes, (void)from;
    ++*(long *)user;
}
