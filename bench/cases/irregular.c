/* Irregular kernels on C channels: a histogram and an index-gather over a table that is dealt to the PEs, and a breadth-first
 * search. Each PE draws its indexes and edges beforehand. A kernel's time is for 2^20 of them on each PE.
 */
#include "with_shmem.h"

#include <shmemx.h>

enum { INDEXES = 1 << 20, TABLE = 10000, VERTICES = 1 << 17, DEGREE = INDEXES / VERTICES, PE_BITS = 20 };

/* A place holds its PE in the low bits, and its index there in the rest. */
static int pe_of(int64_t place) { return place & ((1 << PE_BITS) - 1); }
static int64_t index_of(int64_t place) { return place >> PE_BITS; }

/* The `i`th place that a PE draws, among so many on each PE. */
static int64_t drawn(int pe, long i, long per_pe) {
    uint64_t state = ((uint64_t)pe * INDEXES + i + 1) * 0x9e3779b97f4a7c15;
    state ^= state >> 29;
    const uint64_t entry = draw(&state) % (per_pe * npes);
    return entry / npes << PE_BITS | entry % npes;
}

static int64_t places[INDEXES], gathered[INDEXES], table[TABLE], frontiers[VERTICES];
static int levels[VERTICES], level;
static long found;

static void draw_places(long per_pe) {
    for (long i = 0; i < INDEXES; i++) places[i] = drawn(me, i, per_pe);
}

static void visit(int64_t vertex) {
    if (levels[vertex] < 0) levels[vertex] = level, frontiers[found++] = vertex;
}

struct pair {
    int64_t slot, value;
};

static shmemx_channel_t channel, replies;

static void on_bin(const void *message, size_t bytes, int from, void *user) {
    (void)bytes, (void)from, (void)user;
    table[*(const int64_t *)message]++;
}

static void on_request(const void *message, size_t bytes, int from, void *user) {
    (void)bytes, (void)user;
    const struct pair *request = message, reply = {request->slot, table[request->value]};
    shmemx_channel_send(replies, &reply, sizeof reply, from);
}

static void on_reply(const void *message, size_t bytes, int from, void *user) {
    (void)bytes, (void)from, (void)user;
    const struct pair *reply = message;
    gathered[reply->slot] = reply->value;
}

static void on_vertex(const void *message, size_t bytes, int from, void *user) {
    (void)bytes, (void)from, (void)user;
    visit(*(const int64_t *)message);
}

static void open_channels(shmemx_handler_t handler, shmemx_handler_t reply_handler) {
    check(!shmemx_channel_create(SHMEM_TEAM_WORLD, handler, NULL, &channel), "a channel");
    replies = SHMEMX_CHANNEL_INVALID;
    check(!reply_handler || !shmemx_channel_create(SHMEM_TEAM_WORLD, reply_handler, NULL, &replies), "a channel");
}

static void close_channels(void) { shmemx_channel_destroy(channel), shmemx_channel_destroy(replies); }

static void count_bins(void) {
    for (long i = 0; i < INDEXES; i++) {
        const int64_t bin = index_of(places[i]);
        shmemx_channel_send(channel, &bin, sizeof bin, pe_of(places[i]));
    }
    shmemx_channel_finish(channel);
}

static void gather(void) {
    for (long i = 0; i < INDEXES; i++) {
        const struct pair request = {i, index_of(places[i])};
        shmemx_channel_send(channel, &request, sizeof request, pe_of(places[i]));
    }
    shmemx_channel_finish(channel);
}

static void follow_edges(long first, long end) {
    for (long f = first; f < end; f++)
        for (const int64_t *edge = places + frontiers[f] * DEGREE, *last = edge + DEGREE; edge < last; edge++) {
            const int64_t vertex = index_of(*edge);
            shmemx_channel_send(channel, &vertex, sizeof vertex, pe_of(*edge));
        }
    shmemx_channel_finish(channel);
}

static double histogram(long n, size_t unused) {
    (void)unused;
    draw_places(TABLE), memset(table, 0, sizeof table);
    open_channels(on_bin, NULL);
    TIMED_TOGETHER(count_bins());
    close_channels();
    for (int pe = 0; pe < npes; pe++)
        for (long i = 0; i < INDEXES; i++) {
            const int64_t place = drawn(pe, i, TABLE);
            if (pe_of(place) == me) table[index_of(place)] -= n;
        }
    for (int i = 0; i < TABLE; i++) check(table[i] == 0, "a bin's count");
    return took;
}

static double index_gather(long n, size_t unused) {
    (void)unused;
    draw_places(TABLE), memset(gathered, -1, sizeof gathered);
    for (int64_t i = 0; i < TABLE; i++) table[i] = i << PE_BITS | me;
    open_channels(on_request, on_reply);
    TIMED_TOGETHER(gather());
    close_channels();
    check(memcmp(gathered, places, sizeof places) == 0, "a gathered value");
    return took;
}

static void search(void) {
    memset(levels, -1, sizeof levels), found = level = 0;
    if (me == 0) visit(0);
    for (long first = 0, end; longest((end = found) - first); first = end) level++, follow_edges(first, end);
}

/* Searches the whole graph alone. */
static void check_levels(void) {
    int *expected = memset(malloc(sizeof levels * npes), -1, sizeof levels * npes);
    int64_t *queue = calloc(npes, sizeof frontiers);
    expected[0] = 0;
    for (long q = 0, queued = 1; q < queued; q++)
        for (int edge = 0; edge < DEGREE; edge++) {
            const int64_t end = drawn(pe_of(queue[q]), index_of(queue[q]) * DEGREE + edge, VERTICES);
            int *theirs = &expected[pe_of(end) * VERTICES + index_of(end)];
            if (*theirs < 0) *theirs = expected[pe_of(queue[q]) * VERTICES + index_of(queue[q])] + 1, queue[queued++] = end;
        }
    check(memcmp(levels, expected + me * VERTICES, sizeof levels) == 0, "the level of a vertex");
    free(expected), free(queue);
}

static double breadth_first(long n, size_t unused) {
    (void)unused;
    draw_places(VERTICES);
    open_channels(on_vertex, NULL);
    TIMED_TOGETHER(search());
    close_channels();
    check_levels();
    return took;
}

/* Every PE sends words to the next, whose handler adds them up. The time is that of a thousand. */
static void on_word(const void *message, size_t bytes, int from, void *user) {
    (void)bytes, (void)from, (void)user;
    found += *(const long *)message;
}

static double thousand_messages(long n, size_t unused) {
    (void)unused;
    const int next = (me + 1) % npes;
    found = 0;
    open_channels(on_word, NULL);
    TIMED_TOGETHER({
        for (long word = 0; word < 1000; word++) shmemx_channel_send(channel, &word, sizeof word, next);
        if (i == n - 1) shmemx_channel_finish(channel);
    });
    close_channels();
    check(found == n * 999 * 500, "the sum of the words");
    return took;
}

static double one_message_and_finish(long n, size_t unused) {
    (void)unused;
    const long word = 1;
    found = 0;
    open_channels(on_word, NULL);
    TIMED_TOGETHER(shmemx_channel_send(channel, &word, sizeof word, (me + 1) % npes), shmemx_channel_finish(channel));
    close_channels();
    check(found == n, "the sum of the words");
    return took;
}

static double blocking_atomic(long n, size_t unused) {
    (void)unused;
    static long counter;
    counter = 0;
    TIMED_TOGETHER(if (me == 0) check(shmem_long_atomic_fetch_inc(&counter, npes - 1) == i, "the counter"));
    return took;
}

static const struct timed_case cases[] = {
    {"histogram", histogram, 0, {0}},
    {"index-gather", index_gather, 0, {0}},
    {"breadth-first", breadth_first, 0, {0}},
    {"thousand-messages", thousand_messages, 0, {0}},
    {"message-and-finish", one_message_and_finish, 0, {0}},
    {"blocking-atomic", blocking_atomic, 0, {0}},
};

MAIN(cases, start, finish)
