/* Waits that really wait, and the fairness of the _any forms. */
#include "../cases.h"

enum { COUNT = 9 };

/* Two arrays take turns, so that a cursor shared between them would skip elements. */
CASE(any_reports_every_element_in_the_end) {
    static int words[2][COUNT];
    int zeros[COUNT] = {0};
    for (int form = 0; form < 4; form++) {
        unsigned seen[2] = {0};
        for (int call = 0; call < 200 * COUNT; call++) {
            int *array = words[call % 2];
            size_t count = COUNT - 1;
            seen[call % 2] |=
                1u << (form == 0   ? shmem_int_test_any(array, count, NULL, SHMEM_CMP_EQ, 0)
                       : form == 1 ? shmem_int_wait_until_any(array, count, NULL, SHMEM_CMP_EQ, 0)
                       : form == 2 ? shmem_int_test_any_vector(array, count, NULL, SHMEM_CMP_EQ, zeros)
                                   : shmem_int_wait_until_any_vector(array, count, NULL, SHMEM_CMP_EQ, zeros));
        }
        doing("form %d", form);
        CHECK_EQUAL(seen[0] & seen[1], (1u << (COUNT - 1)) - 1);
    }
}

CASE(empty_sets_return_at_once) {
    shmem_long_wait_until_all(NULL, 0, NULL, SHMEM_CMP_EQ, 1);
    shmem_long_wait_until_all_vector(NULL, 0, NULL, SHMEM_CMP_EQ, NULL);
    CHECK_EQUAL(shmem_long_wait_until_any(NULL, 0, NULL, SHMEM_CMP_EQ, 1), SIZE_MAX);
    CHECK_EQUAL(shmem_long_wait_until_some(NULL, 0, NULL, NULL, SHMEM_CMP_EQ, 1), 0);
    CHECK_EQUAL(shmem_long_test_all(NULL, 0, NULL, SHMEM_CMP_EQ, 1), 1);
    CHECK_EQUAL(shmem_long_test_any_vector(NULL, 0, NULL, SHMEM_CMP_EQ, NULL), SIZE_MAX);
    CHECK_EQUAL(shmem_long_test_some_vector(NULL, 0, NULL, NULL, SHMEM_CMP_EQ, NULL), 0);
}

/* Each PE reports to all, a little late. Returns when the form under test has accounted for every report. */
static void gather_reports(long *reports, long round, int form) {
    int done[n_pes];
    size_t indices[n_pes];
    memset(done, 0, sizeof done);
    usleep(mix(round, me) % 2000);
    for (int pe = 0; pe < n_pes; pe++) shmem_long_atomic_set(&reports[me], round, pe);
    shmem_fence();

    if (form == 0) shmem_long_wait_until_all(reports, n_pes, NULL, SHMEM_CMP_GE, round);
    while (form == 1 && !shmem_long_test_all(reports, n_pes, NULL, SHMEM_CMP_GE, round)) {
    }
    for (int missing = form < 2 ? 0 : n_pes; missing > 0;) {
        size_t found = 1;
        if (form == 2) indices[0] = shmem_long_wait_until_any(reports, n_pes, done, SHMEM_CMP_GE, round);
        if (form == 3) found = shmem_long_wait_until_some(reports, n_pes, indices, done, SHMEM_CMP_GE, round);
        if (form == 4)
            found = (indices[0] = shmem_long_test_any(reports, n_pes, done, SHMEM_CMP_GE, round)) != SIZE_MAX;
        if (form == 5) found = shmem_long_test_some(reports, n_pes, indices, done, SHMEM_CMP_GE, round);
        CHECK(found > 0 || form >= 4);
        for (size_t i = 0; i < found; i++, missing--) CHECK(indices[i] < (size_t)n_pes && !done[indices[i]]++);
    }
    for (int pe = 0; pe < n_pes; pe++) CHECK(reports[pe] >= round);
}

CASE(sets_wait_for_late_pes) {
    long *reports = symmetric(n_pes * sizeof *reports);
    for (int round = 1; round <= 12; round++) gather_reports(reports, round, round % 6);
}

/* The store comes late enough for the waiter to have gone to sleep, and nothing wakes it. */
CASE(a_wait_notices_a_plain_store) {
    long *word = symmetric(sizeof *word);
    if (shmem_team_my_pe(SHMEM_TEAM_SHARED) == 0) {
        usleep(50000);
        for (int pe = 0; pe < shmem_team_n_pes(SHMEM_TEAM_SHARED); pe++)
            *(volatile long *)shmem_team_ptr(SHMEM_TEAM_SHARED, word, pe) = 7;
    }
    shmem_long_wait_until(word, SHMEM_CMP_NE, 0);
    CHECK_EQUAL(*word, 7);
}

CASE(signal_wait_returns_the_value_that_it_saw) {
    uint64_t *flag = symmetric(sizeof *flag);
    int count = rounds(20000);
    if (me == 0)
        for (int i = 0; i <= 2 * count; i++) shmem_signal_set(flag, i % 2 ? 0 : 5, right), shmem_fence();
    if (left == 0)
        for (int i = 0; i < count; i++) CHECK_EQUAL(shmem_signal_wait_until(flag, SHMEM_CMP_NE, 0), 5);
}
