/* The routines of shmemx that no peer has in a like form. */
static double exact_sum(long n, size_t bytes) {
    double *terms = (double *)source, sum = 0;
    for (size_t i = 0; i < bytes / 8; i++) terms[i] = 0.5 + i % 2;
    TIMED_TOGETHER(shmemx_double_exact_sum(WORLD, &sum, terms, 1, bytes / 8));
    check(sum == npes * (0.5 * (bytes / 8) + bytes / 16), "an exact sum");
    return took;
}

enum { PUT, GET, ACC };

/* `count` single doubles, scattered over the last PE's table. */
static double indexed(long n, size_t count) {
    enum { TABLE = 1 << 16 };
    static double table[TABLE];
    double *packed = (double *)source;
    size_t *indices = (size_t *)dest;
    for (size_t i = 0; i < count; i++)
        indices[i] = i * 40503 % TABLE, table[indices[i]] = variant == GET ? i : 0, packed[i] = variant == GET ? 0 : i;
    TIMED_ON_ZERO(if (variant == PUT) shmemx_double_put_indexed(table, packed, indices, 1, count, far);
                  if (variant == GET) shmemx_double_get_indexed(packed, table, indices, 1, count, far);
                  if (variant == ACC) shmemx_double_acc_indexed(table, packed, 1, indices, 1, count, far);
                  shmem_quiet());
    for (size_t i = 0; me == (variant == GET ? 0 : far) && i < count; i++)
        check(packed[i] == i && table[indices[i]] == i * (variant == ACC ? n : 1), "an indexed element");
    return took;
}

enum { MAX, FETCH_MAX, ADD, FETCH_ADD };

/* Each operation changes a double on the last PE. */
static double numeric_atomic(long n, size_t kind) {
    static double word;
    double fetched = 0;
    word = 0;
    TIMED_ON_ZERO(if (kind == MAX) shmemx_double_atomic_max(&word, i + 1, far);
                  if (kind == FETCH_MAX) fetched = shmemx_double_atomic_fetch_max(&word, i + 1, far);
                  if (kind == ADD) shmemx_double_atomic_add(&word, 1, far);
                  if (kind == FETCH_ADD) fetched = shmemx_double_atomic_fetch_add(&word, 1, far));
    check((me != far || word == n) && (me != 0 || kind == MAX || kind == ADD || fetched == n - 1), "an atomic");
    return took;
}

static double placed_lock(long n, size_t unused) {
    static long lock, counter;
    counter = unused;
    TIMED_TOGETHER(shmemx_set_lock_at(&lock, 0); shmem_long_p(&counter, shmem_long_g(&counter, 0) + 1, 0);
                   shmemx_clear_lock_at(&lock, 0));
    check(me != 0 || counter == n * npes, "a lock on one PE");
    return took / npes;
}

static double own_block(long n, size_t of_team) {
    TIMED_TOGETHER(void *block = of_team ? shmemx_team_malloc(WORLD, 4 * KIB) : shmemx_local_malloc(4 * KIB);
                   check(block != NULL, "a block");
                   of_team ? shmemx_team_free(WORLD, block) : shmemx_local_free(block));
    return took;
}

#define CASES_WITHOUT_PEER                                                                       \
    {"exact-sum", exact_sum, 0, {8, LARGEST, 32}}, {"put-indexed", indexed, PUT, {1, 4096, 64}}, \
    {"get-indexed", indexed, GET, {1, 4096, 64}}, {"acc-indexed", indexed, ACC, {1, 4096, 64}},  \
    {"atomic-max", numeric_atomic, MAX}, {"atomic-fetch-max", numeric_atomic, FETCH_MAX},        \
    {"atomic-add-double", numeric_atomic, ADD}, {"atomic-fetch-add-double", numeric_atomic, FETCH_ADD}, \
    {"lock-at", placed_lock}, {"local-malloc", own_block, 0}, {"team-malloc", own_block, 1}
