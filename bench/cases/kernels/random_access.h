/* After HPC Challenge's RandomAccess: each PE xors random words into a table of which each has `words`. The time is
 * that of one update. */
static double random_access(long n, size_t words) {
    uint64_t *table = symmetric(words * sizeof *table), state = me;
    for (size_t i = 0; i < words; i++) table[i] = i;
    TIMED_TOGETHER(const uint32_t at = draw(&state) * words * npes >> 31;
                   shmem_uint64_atomic_xor(&table[at / npes], state, at % npes));
    for (int pe = 0; pe < npes; pe++) {
        state = pe;
        for (long i = 0; i < n; i++) {
            const uint32_t at = draw(&state) * words * npes >> 31;
            if ((int)(at % npes) == me) table[at / npes] ^= state;
        }
    }
    for (size_t i = 0; i < words; i++) check(table[i] == i, "the table after undoing the updates");
    shmem_free(table);
    return took;
}
