/* Atomics, signals, waits and locks. */
static void *zeroed(size_t bytes) { return memset(dest, 0, bytes); }

/* PE 0 repeats CALL on the last PE's `word`, which starts as 0. It then holds FINAL, and the last call gave FETCHED. */
#define ATOMIC(NAME, TYPE, CALL, FINAL, FETCHED)           \
    static double NAME(long n, size_t unused) {            \
        TYPE *word = zeroed(sizeof *word), got = unused;   \
        TIMED_ON_ZERO(CALL);                               \
        check(me != far || *word == (TYPE)(FINAL), #NAME); \
        check(me != 0 || got == (TYPE)(FETCHED), #NAME);   \
        return took;                                       \
    }

#define ATOMICS(NAME, TYPE)                                                                                    \
    ATOMIC(set_##NAME, TYPE, shmem_##NAME##_atomic_set(word, i + 1, far), n, 0)                                \
    ATOMIC(fetch_##NAME, TYPE, got += shmem_##NAME##_atomic_fetch(word, far) + 1, 0, n)                        \
    ATOMIC(add_##NAME, TYPE, shmem_##NAME##_atomic_add(word, 3, far), 3 * n, 0)                                \
    ATOMIC(inc_##NAME, TYPE, shmem_##NAME##_atomic_inc(word, far), n, 0)                                       \
    ATOMIC(fetch_add_##NAME, TYPE, got = shmem_##NAME##_atomic_fetch_add(word, 3, far), 3 * n, 3 * (n - 1))    \
    ATOMIC(swap_##NAME, TYPE, got = shmem_##NAME##_atomic_swap(word, i + 1, far), n, n - 1)                    \
    ATOMIC(compare_swap_##NAME, TYPE, got = shmem_##NAME##_atomic_compare_swap(word, i, i + 1, far), n, n - 1) \
    ATOMIC(xor_##NAME, TYPE, shmem_##NAME##_atomic_xor(word, i ^ (i + 1), far), n, 0)                          \
    ATOMIC(fetch_or_##NAME, TYPE, got = shmem_##NAME##_atomic_fetch_or(word, 5, far), 5, n > 1 ? 5 : 0)
ATOMICS(uint, unsigned)
ATOMICS(ulong, unsigned long)
ATOMIC(swap_double, double, got = shmem_double_atomic_swap(word, i + 1, far), n, n - 1)

#define ATOMICS_CASES(NAME)                                                                           \
    {"set-" #NAME, set_##NAME}, {"fetch-" #NAME, fetch_##NAME}, {"add-" #NAME, add_##NAME},           \
    {"inc-" #NAME, inc_##NAME}, {"fetch-add-" #NAME, fetch_add_##NAME}, {"swap-" #NAME, swap_##NAME}, \
    {"compare-swap-" #NAME, compare_swap_##NAME}, {"xor-" #NAME, xor_##NAME}, {"fetch-or-" #NAME, fetch_or_##NAME}

static double fetch_add_nbi(long n, size_t unused) {
    long *words = zeroed(WINDOW * sizeof *words), got[WINDOW] = {unused};
#if HAS_1_5
    TIMED_ON_ZERO(shmem_long_atomic_fetch_add_nbi(&got[i % WINDOW], &words[i % WINDOW], 1, far);
                  if (i % WINDOW == WINDOW - 1) shmem_quiet());
#else
    TIMED_ON_ZERO(got[i % WINDOW] = shmem_long_atomic_fetch_add(&words[i % WINDOW], 1, far));
#endif
    check(me != 0 || got[(n - 1) % WINDOW] == (n - 1) / WINDOW, "fetch_add_nbi");
    return took;
}

static double shared_counter(long n, size_t unused) {
    long *counter = zeroed(sizeof *counter + unused);
    TIMED_TOGETHER(shmem_long_atomic_fetch_inc(counter, 0));
    check(me != 0 || *counter == n * npes, "a shared counter");
    return took / npes;
}

static double fenced_put(long n, size_t unused) {
    long *word = zeroed(sizeof *word + unused);
    TIMED_ON_ZERO(shmem_long_p(word, i + 1, far); shmem_fence());
    check(me != far || *word == n, "fenced puts");
    return took;
}

static void put_signal(size_t bytes, uint64_t *signal, uint64_t value, int pe) {
#if HAS_1_5
    shmem_putmem_signal(dest, source, bytes, signal, value, SHMEM_SIGNAL_SET, pe);
#else
    shmem_putmem(dest, source, bytes, pe);
    shmem_fence();
    shmem_long_atomic_set((long *)signal, value, pe);
#endif
}

/* One way of a ping-pong. */
static double signalled(long n, size_t bytes) {
    uint64_t *signal = memset(dest + buffer_bytes / 2, 0, sizeof *signal);
    fill(source, bytes, me), zeroed(bytes);
    TIMED_IF(me == 0 || me == far,
             if (me == 0) put_signal(bytes, signal, i + 1, far);
             shmem_long_wait_until((long *)signal, SHMEM_CMP_EQ, i + 1);
             if (me == far) put_signal(bytes, signal, i + 1, 0));
    check((me != 0 && me != far) || holds(dest, bytes, far - me, 0), "put with signal");
    return took / 2;
}

/* One step of a token round all PEs, which wait for it or, in variant 1, test for it. */
static double ring(long n, size_t tests) {
    long *token = zeroed(sizeof *token);
    TIMED(if (me == 0) shmem_long_p(token, i + 1, 1);
          if (tests) while (!shmem_long_test(token, SHMEM_CMP_EQ, i + 1));
          else shmem_long_wait_until(token, SHMEM_CMP_EQ, i + 1);
          if (me != 0) shmem_long_p(token, i + 1, (me + 1) % npes));
    check(*token == n, "the token");
    return took / npes;
}

enum { ALL, ANY, SOME, ALL_VECTOR };

/* Returns how many variables it found to be 1, or for ANY the index of one plus 1. */
static size_t watch(long *flags, size_t count, size_t *indices, long *ones) {
#if HAS_1_5
    if (variant == ALL) return shmem_long_wait_until_all(flags, count, NULL, SHMEM_CMP_EQ, 1), count;
    if (variant == ANY) return shmem_long_wait_until_any(flags, count, NULL, SHMEM_CMP_EQ, 1) + 1;
    if (variant == SOME) return shmem_long_test_some(flags, count, indices, NULL, SHMEM_CMP_EQ, 1);
    return shmem_long_test_all_vector(flags, count, NULL, SHMEM_CMP_EQ, ones) * count;
#else
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        if (!shmem_long_test(&flags[i], SHMEM_CMP_EQ, ones[i])) continue;
        if (variant == ANY) return i + 1;
        indices[found++] = i;
    }
    return found;
#endif
}

/* Looks through variables that have been set: all of them, or for ANY and SOME the middle one. */
static double watched(long n, size_t count) {
    long *flags = zeroed(count * sizeof *flags), ones[count];
    size_t indices[count], found = 0;
    const int all = variant == ALL || variant == ALL_VECTOR;
    for (size_t i = 0; i < count; i++) ones[i] = 1, flags[i] = all || i == count / 2;
    TIMED_ON_ZERO(found += watch(flags, count, indices, ones));
    check(me != 0 || found == n * (all ? count : variant == ANY ? count / 2 + 1 : 1), "a vector of variables");
    return took;
}

static double lock_alone(long n, size_t tests) {
    static long lock;
    long held = 0;
    TIMED_ON_ZERO(if (tests) held += !shmem_test_lock(&lock);
                  else shmem_set_lock(&lock), held++;
                  shmem_clear_lock(&lock));
    check(me != 0 || held == n, "a free lock");
    return took;
}

#define ATOMIC_CASES                                                                                           \
    ATOMICS_CASES(uint), ATOMICS_CASES(ulong), {"swap-double", swap_double}, {"fetch-add-nbi", fetch_add_nbi}, \
    {"fenced-put", fenced_put}, {"put-signal", signalled, 0, {8, 2 * MIB, 4}},                                 \
    {"wait-all", watched, ALL, {4, 1024, 16}}, {"wait-any", watched, ANY, {4, 1024, 16}},                      \
    {"test-some", watched, SOME, {4, 1024, 16}}, {"test-all-vector", watched, ALL_VECTOR, {4, 1024, 16}},      \
    {"lock-alone", lock_alone, 0}, {"lock-test", lock_alone, 1}, {"shared-counter", shared_counter},           \
    {"ring-wait", ring, 0}, {"ring-test", ring, 1}
