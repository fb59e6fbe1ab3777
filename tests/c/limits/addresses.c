/* The heap under `ulimit -v 2097152`. */
#include "../cases.h"

#include <shmemx.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { WORDS = 50000 };

/* Every kind of operation, on words that all members have zeroed. */
static void use(long *words) {
    static long theirs[WORDS];
    long *data = words + 8, *sums = data + WORDS, *counter = words, *flag = words + 1, *lock = words + 2;
    for (int i = 0; i < WORDS; i++) theirs[i] = i + me;
    shmem_barrier_all();
    shmem_long_put_signal(data, theirs, WORDS, (uint64_t *)flag, 1, SHMEM_SIGNAL_SET, right);
    shmem_long_wait_until(flag, SHMEM_CMP_EQ, 1);
    for (int i = 0; i < WORDS; i++) CHECK_EQUAL(data[i], i + left);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, sums, data, WORDS);
    for (int i = 0; i < WORDS; i++) CHECK_EQUAL(sums[i], i * n_pes + n_pes * (n_pes - 1) / 2);
    shmem_long_iget(theirs, data, 1, 7, 100, right);
    for (int i = 0; i < 100; i++) CHECK_EQUAL(theirs[i], 7 * i + me);
    shmem_long_atomic_inc(counter, 0);
    shmemx_long_acc(words + 3, &(long){1}, 2, 1, 0);
    shmem_set_lock(lock);
    shmem_long_p(words + 4, shmem_long_g(words + 4, 0) + 3, 0);
    shmem_clear_lock(lock);
    shmem_barrier_all();
    if (me == 0) CHECK(*counter == n_pes && words[3] == 2 * n_pes && words[4] == 3 * n_pes);
    shmem_long_broadcast(SHMEM_TEAM_WORLD, sums, data, WORDS, 1);
    for (int i = 0; i < WORDS; i++) CHECK_EQUAL(sums[i], i);
    shmem_barrier_all();
}

static void use_both_ends(char *block, size_t length) {
    size_t used = (8 + 2 * WORDS) * sizeof(long);
    CHECK(block);
    use(memset(block, 0, used));
    use(memset(block + length - used, 0, used));
}

static void a_child_has_its_own(char *block) {
    int status;
    *block = 7;
    pid_t child = fork();
    if (child == 0) _exit((*block)++);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7 && *block == 7);
}

SCENARIO(blocks_beyond_the_neighbours_views) {
    const size_t length = 400 * MIB;
    start();
    int neighbour = shmem_team_translate_pe(SHMEM_TEAM_SHARED, 0, SHMEM_TEAM_WORLD);
    char *first = shmem_malloc(MIB), *large = shmem_malloc(length), *later = shmem_malloc(20 * MIB);
    char *teams = shmemx_team_malloc(SHMEM_TEAM_WORLD, MIB);
    /* What fitted before is as fast as before. */
    CHECK(shmem_ptr(first, neighbour) && shmem_ptr(later, neighbour) && shmem_ptr(teams, neighbour));
    use_both_ends(large, length);
    use_both_ends(teams, MIB);
    a_child_has_its_own(large);
    a_child_has_its_own(first);
    CHECK(!shmem_malloc(GIB));
    shmem_free(large);

    /* A block that grows past the end of the views moves. */
    *later = 9;
    CHECK((later = shmem_realloc(later, 100 * MIB)) && *later == 9);
    use_both_ends(later, 100 * MIB);
    shmem_free(later);
    large = shmemx_team_malloc(SHMEM_TEAM_WORLD, length);
    use_both_ends(large, length);
    shmemx_team_free(SHMEM_TEAM_WORLD, large);
    large = shmem_calloc(length, 1);
    CHECK(large && large[0] == 0 && large[length - 1] == 0);
    shmem_free(large);

    /* The program gets the addresses back. */
    CHECK(mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    shmem_finalize();
}

SCENARIO(hosts_have_so_many_pes) {
    size_t length = atoi(getenv("SHMEM_SYMMETRIC_SIZE")) * MIB;
    start();
    CHECK_EQUAL(shmem_team_n_pes(SHMEM_TEAM_SHARED), atoi(argument));
    char *block = shmem_malloc(length);
    use_both_ends(block, length);
    for (int pe = 0; pe < n_pes; pe++)
        CHECK_EQUAL(shmem_ptr(block, pe) != NULL, shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0);
    shmem_finalize();
}
