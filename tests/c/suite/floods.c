/* A sender that outruns its target is slowed: memory stays bounded, and nothing is lost. The argument is a count. */
#include "../cases.h"

#include <signal.h>
#include <sys/socket.h>

/* Keeping the floods that the tests send would take several times as much. */
#define MAX_GROWTH (32 * MIB)

static char mark(size_t i) { return 1 + i % 101; }

static void verify_growth(size_t before) {
    size_t peak = memory_figure("VmHWM");
    printf("PE %d: peak memory %zu KiB before, %zu KiB after\n", me, before / KIB, peak / KIB);
    CHECK(peak < before + MAX_GROWTH);
}

/* The first PE puts to the last, each byte once, while that one sleeps. */
static void flood_last_pe(void (*before_flood)(void)) {
    static long finished;
    size_t count = atol(argument);
    char *bytes = symmetric(count);
    if (me == n_pes - 1) memset(bytes, FILLER, count);
    shmem_barrier_all();
    size_t before = memory_figure("VmHWM");
    if (me == 0) {
        if (before_flood) before_flood();
        for (size_t i = 0; i < count; i++) shmem_char_p(&bytes[i], mark(i), n_pes - 1);
        shmem_fence();
        shmem_long_p(&finished, 1, n_pes - 1);
    }
    if (me == n_pes - 1) {
        while (!__atomic_load_n(&finished, __ATOMIC_ACQUIRE)) usleep(50000);
        for (size_t i = 0; i < count; i++) CHECK(bytes[i] == mark(i));
    }
    shmem_barrier_all();
    verify_growth(before);
    shmem_finalize();
}

SCENARIO(flood_at_a_sleeping_target) {
    start();
    flood_last_pe(NULL);
}

static int process;

static void *resume_later(void *target) {
    sleep(1);
    CHECK_EQUAL(kill((intptr_t)target, SIGCONT), 0);
    return NULL;
}

/* Not even the target's helper thread runs. Test hosts share their process ids. */
static void stop_target(void) {
    intptr_t target = shmem_int_g(&process, n_pes - 1);
    pthread_t thread;
    CHECK(target > 1 && kill(target, SIGSTOP) == 0);
    CHECK_EQUAL(pthread_create(&thread, NULL, resume_later, (void *)target), 0);
}

SCENARIO(flood_at_a_stopped_target) {
    process = getpid();
    start();
    flood_last_pe(stop_target);
}

/* Over TCP, neither a signal nor a fence waits for the payload before it. If one did, nobody would resume the target. */
SCENARIO(signals_and_fences_do_not_wait_for_a_stopped_target) {
    static uint64_t arrived;
    process = getpid();
    start();
    size_t length = atol(argument);
    char *dest = symmetric(2 * length), *source = malloc(2 * length);
    fill(source, 2 * length, 1);
    if (me == 0) {
        int target = shmem_int_g(&process, 1);
        /* This fetches the key. */
        shmem_getmem(dest, dest, 2 * length, 1);
        CHECK(target > 1 && kill(target, SIGSTOP) == 0);
        shmem_putmem_nbi(dest, source, length, 1);
        shmem_fence();
        shmem_putmem_signal_nbi(dest + length, source + length, length, &arrived, 1, SHMEM_SIGNAL_SET, 1);
        CHECK_EQUAL(kill(target, SIGCONT), 0);
    } else {
        shmem_signal_wait_until(&arrived, SHMEM_CMP_EQ, 1);
        CHECK_SAME(dest, source, 2 * length);
    }
    shmem_finalize();
    free(source);
}

/* A provider may replace a connection that was reset. A put that went down with it must not pass for delivered. */
SCENARIO(a_put_is_lost_with_its_connection) {
    process = getpid();
    start();
    size_t length = 200 * KIB;
    char *dest = symmetric(length), *source = malloc(length);
    fill(source, length, 1);
    if (me == 0) {
        int target = shmem_int_g(&process, 1);
        shmem_getmem(dest, dest, length, 1);
        CHECK(target > 1 && kill(target, SIGSTOP) == 0);
        usleep(100000);
        (strcmp(argument, "nbi") ? shmem_putmem : shmem_putmem_nbi)(dest, source, length, 1);
        for (int fd = 3; fd < 256; fd++) {
            struct sockaddr peer;
            if (!getpeername(fd, &peer, &(socklen_t){sizeof peer}) && peer.sa_family == AF_INET)
                CHECK_EQUAL(connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof peer), 0);
        }
        CHECK_EQUAL(kill(target, SIGCONT), 0);
        usleep(300000);
        shmem_quiet();
    } else {
        sleep(1);
    }
    shmem_barrier_all();
    if (me == 1) CHECK_SAME(dest, source, length);
    shmem_finalize();
    free(source);
}

/* Requests that need answers flow both ways, which deadlocks a design whose answers queue behind requests. */
SCENARIO(flood_from_all_to_all) {
    enum { BLOCK = 3000 };
    static long total, table[BLOCK / sizeof(long)];
    static char sink[BLOCK];
    start();
    long count = atol(argument), (*fetched)[LENGTH(table)] = calloc(n_pes, sizeof table);
    for (size_t i = 0; i < LENGTH(table); i++) table[i] = me;
    for (int pe = 0; pe < n_pes; pe++) shmem_long_atomic_fetch(&total, pe);
    shmem_barrier_all();
    size_t before = memory_figure("VmHWM");
    for (long i = 0; i < count; i++) {
        for (int pe = 0; pe < n_pes; pe++) {
            shmem_long_atomic_add(&total, i, pe);
            if (i % 4 == 0) shmem_long_get_nbi(fetched[pe], table, i % 256 ? 1 : LENGTH(table), pe);
            if (i % 256 == 1) shmem_putmem_nbi(sink, table, BLOCK, pe);
        }
    }
    shmem_barrier_all();
    CHECK_EQUAL(total, n_pes * (count * (count - 1) / 2));
    for (int pe = 0; pe < n_pes; pe++) CHECK(fetched[pe][0] == pe && fetched[pe][LENGTH(table) - 1] == pe);
    verify_growth(before);
    shmem_finalize();
}

/* On a slow link each of these takes longer than the network's time-out, while the other PE waits for an answer. */
SCENARIO(one_long_put_and_get) {
    start();
    size_t count = atol(argument);
    char *there = symmetric(count), *back = symmetric(count);
    fill(back, count, me);
    shmem_barrier_all();
    if (me == 0) shmem_putmem_nbi(there, back, count, 1);
    else usleep(100000);
    shmem_barrier_all();
    if (me == 1) shmem_getmem_nbi(there, back, count, 0);
    else usleep(100000);
    shmem_barrier_all();
    if (me == 1) CHECK_FILLED(there, count, 0);
    shmem_finalize();
}
