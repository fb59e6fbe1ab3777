/* Which adapters and endpoints carry the traffic. */
#include "measure.h"

/* Further endpoints open in the background, and carry nothing until they have their connections and keys. */
enum { ROUNDS_TO_OPEN = 12 };

static long *words;

/* Every PE reports. */
CASE(short_puts) {
    words = symmetric(sizeof *words);
    start_counting(false);
    shmem_long_p(words, me + 1, (me + n_pes / 2) % n_pes);
    shmem_quiet();
    stop_counting();
    shmem_barrier_all();
    report(sizeof *words, *words == (me + n_pes / 2) % n_pes + 1);
}

static void sample_long(void (*transfer)(char *dest, char *source, size_t length), int receiver) {
    const size_t length = 4 * MIB;
    char *dest = symmetric(length), *source = symmetric(length);
    fill(source, length, 1);
    for (int round = -ROUNDS_TO_OPEN; round < 3; round++) {
        memset(dest, FILLER, length);
        shmem_barrier_all();
        start_counting(false);
        transfer(dest, source, length);
        shmem_barrier_all();
        stop_counting();
        if (me == receiver) CHECK_SAME(dest, source, length);
        if (round >= 0) report(length, true);
    }
}

static void put(char *dest, char *source, size_t length) {
    if (me == 0) shmem_putmem(dest, source, length, 1);
}

static void get(char *dest, char *source, size_t length) {
    if (me == 0) shmem_getmem(dest, source, length, 1);
}

static void broadcast(char *dest, char *source, size_t length) {
    shmem_broadcastmem(SHMEM_TEAM_WORLD, dest, source, length, 0);
}

CASE(long_put) { sample_long(put, 1); }
CASE(long_get) { sample_long(get, 0); }
CASE(long_broadcast) { sample_long(broadcast, 1); }

enum { THREADS = 3 };
static pthread_barrier_t together;

static void put_and_get_privately(int thread) {
    shmem_ctx_t context;
    CHECK_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context), 0);
    for (int round = -10 * ROUNDS_TO_OPEN; round < SAMPLES; round++) {
        if (pthread_barrier_wait(&together) == PTHREAD_BARRIER_SERIAL_THREAD) start_counting(false);
        pthread_barrier_wait(&together);
        shmem_ctx_long_p(context, &words[thread], round, 1);
        shmem_ctx_quiet(context);
        CHECK_EQUAL(shmem_ctx_long_g(context, &words[thread], 1), round);
        if (pthread_barrier_wait(&together) != PTHREAD_BARRIER_SERIAL_THREAD) continue;
        stop_counting();
        if (round >= 0) report(sizeof *words, true);
    }
    shmem_ctx_destroy(context);
}

CASE(private_contexts) {
    words = symmetric(THREADS * sizeof *words);
    pthread_barrier_init(&together, NULL, THREADS);
    if (me == 0) in_threads(THREADS, put_and_get_privately);
    shmem_barrier_all();
}
