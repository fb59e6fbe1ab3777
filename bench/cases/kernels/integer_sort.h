/* After ISx: each PE deals its `count` keys into a bucket for each PE, reserves room there with an atomic, puts the
 * bucket, and counts the keys that it gets. The time is that of one sort. */
enum { BUCKET_WIDTH = 1 << 10 };

static long sort_once(const int *keys, size_t count, int *dealt, int *received, long *filled, int *ranks) {
    size_t ends[npes], start = 0;
    memset(ends, 0, sizeof ends);
    for (size_t i = 0; i < count; i++) ends[keys[i] / BUCKET_WIDTH]++;
    for (int pe = 0; pe < npes; pe++) start += ends[pe], ends[pe] = start - ends[pe];
    for (size_t i = 0; i < count; i++) dealt[ends[keys[i] / BUCKET_WIDTH]++] = keys[i];
    for (int step = 0; step < npes; step++) {
        const int pe = (me + step) % npes;
        const size_t first = pe ? ends[pe - 1] : 0, size = ends[pe] - first;
        shmem_int_put(received + shmem_long_atomic_fetch_add(filled, size, pe), dealt + first, size, pe);
    }
    shmem_barrier_all();
    const long mine = *filled;
    *filled = 0;
    memset(ranks, 0, BUCKET_WIDTH * sizeof *ranks);
    for (long i = 0; i < mine; i++) ranks[received[i] - me * BUCKET_WIDTH]++;
    return sum_over_pes(mine);
}

static int key(uint64_t *state) { return draw(state) * BUCKET_WIDTH * npes >> 31; }

static double integer_sort(long n, size_t count) {
    int *keys = malloc(count * sizeof *keys), *dealt = malloc(count * sizeof *dealt), ranks[BUCKET_WIDTH];
    int *received = symmetric(2 * count * sizeof *received);
    long *filled = symmetric(sizeof *filled), total = 0;
    uint64_t state = me;
    for (size_t i = 0; i < count; i++) keys[i] = dealt[i] = key(&state);
    *filled = 0, memset(received, 0, 2 * count * sizeof *received);
    TIMED_TOGETHER(total = sort_once(keys, count, dealt, received, filled, ranks));
    check(total == (long)count * npes, "the number of keys");
    for (int pe = 0; pe < npes; pe++) {
        state = pe;
        for (size_t i = 0; i < count; i++) {
            const int k = key(&state);
            if (k / BUCKET_WIDTH == me) ranks[k % BUCKET_WIDTH]--;
        }
    }
    for (int k = 0; k < BUCKET_WIDTH; k++) check(ranks[k] == 0, "the count of a key");
    free(keys), free(dealt), shmem_free(filled), shmem_free(received);
    return took;
}
