/* Starting and ending the library, and what it holds in between. */
#include "../cases.h"

#include <dirent.h>
#include <sys/socket.h>

static int is_initialized(void) {
    int answer = -1;
    shmem_query_initialized(&answer);
    return answer != 0;
}

static void expect_initialized(int thread) { CHECK(is_initialized() || thread < 0); }

SCENARIO(initializations_nest) {
    CHECK(!is_initialized());
    start();
    shmem_init();
    long *word = symmetric(sizeof *word);
    shmem_team_t team = reversed_team();
    if (me == 0) usleep(10000);
    shmem_long_p(word, 1 + me, right);
    /* An inner finalize is a barrier, and frees nothing. */
    shmem_finalize();
    in_threads(1, expect_initialized);
    CHECK_EQUAL(*word, 1 + left);
    CHECK_EQUAL(shmem_long_g(word, right), 1 + me);
    CHECK_EQUAL(shmem_team_sync(team), 0);
    shmem_finalize();
    CHECK(!is_initialized());
    /* One too many does no harm. */
    shmem_finalize();
}

/* Run with a heap of 64 MiB: each round leaves most of it allocated, along with a team, a context and an active set. */
SCENARIO(the_library_starts_again) {
    static long stamp, sum, work[SHMEM_SYNC_SIZE] = {[0 ... SHMEM_SYNC_SIZE - 1] = SHMEM_SYNC_VALUE};
    for (long round = 1; round <= 5; round++) {
        start();
        long *block = symmetric(48 * MIB);
        CHECK_EQUAL(*block, 0);
        *block = round;
        shmem_team_t team = reversed_team();
        shmem_long_sum_reduce(team, &sum, block, 1);
        CHECK_EQUAL(sum, round * n_pes);
        shmem_barrier(0, 0, n_pes, work);
        shmem_ctx_t ctx;
        CHECK_EQUAL(shmem_ctx_create(0, &ctx), 0);
        shmem_ctx_long_p(ctx, &stamp, round, right);
        shmem_finalize();
        CHECK(!is_initialized());
        CHECK_EQUAL(stamp, round);
    }
}

/* PE 0 still reads from the others after they have returned from main. */
SCENARIO(start_pes_finalizes_at_exit) {
    static int word;
    start_pes(12345);
    start_pes(0);
    word = me = _my_pe();
    CHECK(me == shmem_my_pe() && _num_pes() == shmem_n_pes());
    shmem_barrier_all();
    if (me != 0) return;
    usleep(50000);
    for (int pe = 0; pe < _num_pes(); pe++) CHECK_EQUAL(shmem_int_g(&word, pe), pe);
}

SCENARIO(queries) {
    int provided, queried, major, minor;
    char name[SHMEM_MAX_NAME_LEN];
    CHECK(SHMEM_THREAD_SINGLE < SHMEM_THREAD_FUNNELED && SHMEM_THREAD_FUNNELED < SHMEM_THREAD_SERIALIZED &&
          SHMEM_THREAD_SERIALIZED < SHMEM_THREAD_MULTIPLE);
    for (int level = SHMEM_THREAD_SINGLE; level <= SHMEM_THREAD_MULTIPLE; level++) {
        CHECK(shmem_init_thread(level, &provided) == 0 && provided >= level);
        me = shmem_my_pe();
        shmem_query_thread(&queried);
        CHECK_EQUAL(queried, provided);
        shmem_info_get_version(&major, &minor);
        CHECK(major == 1 && minor == 6 && major == SHMEM_MAJOR_VERSION && minor == SHMEM_MINOR_VERSION);
        shmem_info_get_name(name);
        CHECK(strcmp(name, SHMEM_VENDOR_STRING) == 0);
        shmem_pcontrol(1, "anything", 2.0);
        shmem_finalize();
    }
}

/* Prints the first PE of each PE's host. */
SCENARIO(placement) {
    static int first, firsts[1024];
    start();
    first = shmem_team_translate_pe(SHMEM_TEAM_SHARED, 0, SHMEM_TEAM_WORLD);
    shmem_int_fcollect(SHMEM_TEAM_WORLD, firsts, &first, 1);
    for (int pe = 0; me == 0 && pe < n_pes; pe++) printf("%d%c", firsts[pe], pe + 1 < n_pes ? ' ' : '\n');
    shmem_finalize();
}

/* The last PE ends the job, while the others wait, compute or sleep with output in their buffers. */
SCENARIO(global_exit) {
    static long never;
    start();
    printf("[PE %d]", me);
    shmem_barrier_all();
    if (me == n_pes - 1) shmem_global_exit(atoi(argument));
    if (me % 3 == 0) shmem_barrier_all();
    if (me % 3 == 1) poll_until(&never, 1);
    for (;;) sleep(1);
}

static void end_the_job_again(void) {
    printf("[handler]");
    shmem_global_exit(9);
}

SCENARIO(global_exit_in_its_own_handler) {
    start();
    if (me != 0) shmem_barrier_all();
    atexit(end_the_job_again);
    shmem_global_exit(7);
}

static int count_descriptors(bool network_only) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        int domain = AF_UNIX;
        if (entry->d_name[0] == '.' || atoi(entry->d_name) == dirfd(folder)) continue;
        getsockopt(atoi(entry->d_name), SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
        count += !network_only || domain == AF_INET || domain == AF_INET6;
    }
    closedir(folder);
    return count;
}

static bool has_mapped(const char *name) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    bool found = false;
    while (fgets(line, sizeof line, maps)) found |= strstr(line, name) != NULL;
    fclose(maps);
    return found;
}

SCENARIO(one_host_is_light) {
    start();
    shmem_barrier_all();
    /* The PE's share of what it maps. VmRSS counts shared code whole, in pieces whose size the page cache chooses. */
    size_t share = figure_in("/proc/self/smaps_rollup", "Pss:");
    doing("%zu KiB resident, %zu KiB its share", memory_figure("VmRSS") / KIB, share / KIB);
    CHECK(share < 3 * MIB);
    shmem_barrier_all();
    CHECK_EQUAL(count_descriptors(true), 0);
    CHECK(!has_mapped("libfabric.so"));
    shmem_finalize();
}

/* Prints the most that any PE holds after it has talked to its neighbours and joined in a few collectives. */
SCENARIO(footprint) {
    static long word, held[4];
    start();
    shmem_long_atomic_fetch_inc(&word, right);
    shmem_barrier_all();
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &word, &word, 1);
    CHECK_EQUAL(word, n_pes);
    held[0] = memory_figure("RssAnon") / KIB;
    held[1] = memory_figure("RssShmem") / KIB;
    held[2] = count_descriptors(false);
    held[3] = count_descriptors(true);
    shmem_long_max_reduce(SHMEM_TEAM_WORLD, held, held, LENGTH(held));
    if (me == 0)
        printf("private KiB: %ld\nshared KiB: %ld\ndescriptors: %ld\nsockets: %ld\n", held[0], held[1], held[2],
               held[3]);
    shmem_finalize();
}

SCENARIO(barriers_for_ever) {
    start();
    shmem_barrier_all();
    puts("started");
    for (;;) {
        shmem_barrier_all();
        usleep(1000);
    }
}
