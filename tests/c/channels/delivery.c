/* Every message arrives once, whole and in order, before the finish returns. */
#include "channels.h"

enum { MAX_PES = 128 };

/* A message's length and bytes follow from its sender, its receiver and its place among theirs. */
struct ledger {
    shmemx_channel_t channel;
    int me, pes, busy;
    bool has_long_messages;
    size_t largest, sent[MAX_PES], received[MAX_PES];
    long echoes;
};

static size_t length_of(const struct ledger *ledger, uint64_t tag, size_t index) {
    if (!ledger->has_long_messages) return index / 700 % 2 ? tag % 41 : index / 1400 % 6 * 4;
    return tag % 3 == 0 ? (tag >> 8) % ledger->largest : ((size_t)1024 << (tag >> 8) % 7) - (tag >> 20) % 48;
}

static void send_next(struct ledger *ledger, int pe) {
    const size_t index = ledger->sent[pe]++;
    const uint64_t tag = mix(ledger->me * MAX_PES + pe, index);
    const size_t length = length_of(ledger, tag, index);
    char *message = malloc(length + 1);
    fill(message + 1, length, tag);
    shmemx_channel_send(ledger->channel, length ? message + 1 : NULL, length, pe);
    free(message);
}

static void check_next(const void *message, size_t bytes, int from, void *user) {
    struct ledger *ledger = user;
    CHECK(!ledger->busy++ && from >= 0 && from < ledger->pes);
    const size_t index = ledger->received[from]++;
    const uint64_t tag = mix(from * MAX_PES + ledger->me, index);
    CHECK_EQUAL(bytes, length_of(ledger, tag, index));
    CHECK_FILLED(message, bytes, tag);
    CHECK(bytes < 8 || (uintptr_t)message % (bytes % 16 ? 8 : 16) == 0);
    if (ledger->echoes > 0) ledger->echoes--, send_next(ledger, (from + index) % ledger->pes);
    ledger->busy--;
}

static void exchange(shmem_team_t team, bool has_long_messages, int count) {
    static size_t sent[MAX_PES], expected[MAX_PES];
    if (team == SHMEM_TEAM_INVALID) return;
    struct ledger ledger = {.me = shmem_team_my_pe(team), .pes = shmem_team_n_pes(team), .largest = largest()};
    ledger.has_long_messages = has_long_messages;
    ledger.channel = channel_on(team, check_next, &ledger);
    for (int round = 0; round < 4; round++) {
        /* In turn nobody sends, all do, all but one, and all with handlers that send too. */
        ledger.echoes = round == 3 ? count : 0;
        for (int i = 0; i < (round == 0 || (round == 2 && ledger.me == 0) ? 0 : count); i++)
            send_next(&ledger, mix(i, ledger.me) % ledger.pes);
        shmemx_channel_finish(ledger.channel);
        memcpy(sent, ledger.sent, sizeof sent);
        shmem_team_sync(team);
        shmem_size_alltoall(team, expected, sent, 1);
        CHECK_SAME(ledger.received, expected, ledger.pes * sizeof *expected);
    }
    shmemx_channel_destroy(ledger.channel);
}

CASE(short_messages) { exchange(SHMEM_TEAM_WORLD, false, rounds(60000)); }

CASE(long_messages) { exchange(SHMEM_TEAM_WORLD, true, rounds(60)); }

CASE(teams) {
    exchange(reversed_team(), false, rounds(5000));
    exchange(team_of(0, 2, (n_pes + 1) / 2), true, rounds(20));
    exchange(SHMEM_TEAM_SHARED, false, rounds(5000));
    exchange(team_of(n_pes - 1, 1, 1), false, 100);
}

static long round_now, handled;

static void check_round(const void *message, size_t bytes, int from, void *user) {
    (void)bytes, (void)from, (void)user;
    CHECK_EQUAL(*(const long *)message, round_now);
    handled++;
}

/* Nothing but the finish separates the rounds. */
CASE(a_finish_handles_nothing_of_the_next_round) {
    shmemx_channel_t channel = channel_on(SHMEM_TEAM_WORLD, check_round, NULL);
    for (round_now = 0; round_now < rounds(300); round_now++) {
        handled = 0;
        for (int pe = 0; pe < n_pes; pe++) shmemx_channel_send(channel, &round_now, sizeof round_now, pe);
        shmemx_channel_progress(channel);
        shmemx_channel_finish(channel);
        CHECK_EQUAL(handled, n_pes);
    }
    shmemx_channel_destroy(channel);
}

static shmemx_channel_t web[3];

/* A message is a depth and a seed. Above depth 0 it leads to `*user` more, on any channel. */
static void branch(const void *message, size_t bytes, int from, void *user) {
    (void)from;
    const uint64_t *node = message;
    handled++;
    for (int i = 0; i < *(int *)user && node[0] > 0; i++) {
        const uint64_t child[] = {node[0] - 1, mix(node[1], i)};
        shmemx_channel_send(web[child[1] % LENGTH(web)], child, bytes, (child[1] >> 8) % n_pes);
    }
}

CASE(handlers_send_on_each_others_channels) {
    int fan_out;
    for (size_t i = 0; i < LENGTH(web); i++) web[i] = channel_on(SHMEM_TEAM_WORLD, branch, &fan_out);
    for (fan_out = 1; fan_out <= 2; fan_out++) {
        const uint64_t root[] = {fan_out == 1 ? rounds(300) : rounds(100) < 100 ? 16 : 21, 7};
        handled = 0;
        if (me == n_pes - 1) shmemx_channel_send(web[0], root, sizeof root, 0);
        shmemx_channel_finish(web[fan_out]);
        CHECK_EQUAL(total_of(handled), fan_out == 1 ? root[0] + 1 : (2ul << root[0]) - 1);
    }
    for (size_t i = 0; i < LENGTH(web); i++) shmemx_channel_destroy(web[i]);
}

static void pass_on(const void *message, size_t bytes, int from, void *user) {
    shmemx_channel_send(*(shmemx_channel_t *)user, message, bytes, n_pes - 1 - from);
}

CASE(a_handler_sends_on_another_teams_channel) {
    long count = 0;
    shmemx_channel_t second = channel_on(reversed_team(), count_message, &count);
    shmemx_channel_t first = channel_on(SHMEM_TEAM_WORLD, pass_on, &second);
    for (long i = 0; i < rounds(200000); i++) shmemx_channel_send(first, &i, sizeof i, right);
    shmemx_channel_destroy(first);
    shmemx_channel_destroy(second);
    CHECK_EQUAL(count, rounds(200000));
}

static void add_at_sender(const void *message, size_t bytes, int from, void *user) {
    (void)message, (void)bytes;
    shmem_long_atomic_inc(user, from);
}

CASE(a_finish_completes_what_handlers_have_started) {
    long *count = symmetric(sizeof *count);
    shmemx_channel_t channel = channel_on(SHMEM_TEAM_WORLD, add_at_sender, count);
    for (int i = 0; i < 1000; i++) shmemx_channel_send(channel, NULL, 0, i % n_pes);
    shmemx_channel_finish(channel);
    CHECK_EQUAL(*count, 1000);
    shmemx_channel_destroy(channel);
}

CASE(progress_delivers_before_the_finish) {
    long count = 0;
    shmemx_channel_t channel = channel_on(SHMEM_TEAM_WORLD, count_message, &count);
    shmemx_channel_send(channel, "", 1, right);
    do shmemx_channel_progress(channel);
    while (count == 0);
    shmem_barrier_all();
    shmemx_channel_destroy(channel);
    CHECK_EQUAL(count, 1);
}

static shmem_team_t own_teams[2];

static void use_own_team(int thread) {
    long count = 0;
    shmemx_channel_t channel = channel_on(own_teams[thread], count_message, &count);
    for (long i = 0; i < rounds(20000) * n_pes; i++) shmemx_channel_send(channel, &i, sizeof i, i % n_pes);
    shmemx_channel_destroy(channel);
    CHECK_EQUAL(count, rounds(20000) * n_pes);
}

CASE(threads_with_teams_of_their_own) {
    for (size_t i = 0; i < LENGTH(own_teams); i++) own_teams[i] = team_of(0, 1, n_pes);
    in_threads(LENGTH(own_teams), use_own_team);
}
