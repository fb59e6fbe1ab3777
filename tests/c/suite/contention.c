/* Atomics and locks under contention, from near and far at once. */
#include "../cases.h"

/* Every value below `total` must have been drawn by exactly one PE. */
static void verify_tickets(const long *tickets, int count, int total) {
    int *drawn = symmetric(total * sizeof *drawn);
    for (int i = 0; i < count; i++) {
        CHECK(0 <= tickets[i] && tickets[i] < total);
        drawn[tickets[i]]++;
    }
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, drawn, drawn, total);
    for (int i = 0; i < total; i++) CHECK_EQUAL(drawn[i], 1);
}

CASE(tickets_are_unique) {
    static long counter;
    int count = rounds(300);
    long tickets[count];
    for (int i = 0; i < count; i++) tickets[i] = shmem_long_atomic_fetch_inc(&counter, 0);
    verify_tickets(tickets, count, count * n_pes);
}

CASE(streamed_tickets_are_unique) {
    int count = rounds(10000);
    long *counter = symmetric(sizeof *counter), tickets[count];
    for (int i = 0; i < count; i++) shmem_long_atomic_fetch_add_nbi(&tickets[i], counter, 1, n_pes - 1);
    shmem_quiet();
    verify_tickets(tickets, count, count * n_pes);
}

CASE(compare_and_swap_has_one_winner) {
    int count = rounds(40);
    long *counter = symmetric(sizeof *counter), tickets[count], guess = 0;
    for (int i = 0; i < count;) {
        long found = shmem_long_atomic_compare_swap(counter, guess, guess + 1, n_pes / 2);
        if (found == guess) tickets[i++] = found++;
        guess = found;
    }
    verify_tickets(tickets, count, count * n_pes);
}

CASE(no_update_is_lost) {
    struct {
        int narrow[2];
        uint64_t toggled, signal;
    } *words = symmetric(sizeof *words);
    int count = rounds(2000);
    for (int i = 0; i < count; i++) {
        for (int pe = 0; pe < n_pes; pe++) {
            shmem_int_atomic_add(&words->narrow[0], -1, pe);
            shmem_int_atomic_inc(&words->narrow[1], pe);
            shmem_uint64_atomic_xor(&words->toggled, mix(i, me), pe);
            shmem_signal_add(&words->signal, 2, pe);
        }
    }
    shmem_barrier_all();
    for (int i = 0; i < count * n_pes; i++) words->toggled ^= mix(i / n_pes, i % n_pes);
    CHECK_EQUAL(words->narrow[0], -count * n_pes);
    CHECK_EQUAL(words->narrow[1], count * n_pes);
    CHECK_EQUAL(words->toggled, 0);
    CHECK_EQUAL(shmem_signal_fetch(&words->signal), 2 * count * n_pes);
}

/* The put is not completed by hand: clearing the lock must do that. */
static void increment(long *total, int pe) { shmem_long_p(total, shmem_long_g(total, pe) + 1, pe); }

CASE(locks_exclude) {
    static long outer;
    long *inner = symmetric(sizeof *inner), *totals = symmetric(2 * sizeof *totals);
    int count = rounds(40);
    for (int i = 0; i < count; i++) {
        bool nests = (i + me) % 2;
        if (i % 4 != 0 || shmem_test_lock(&outer) != 0) shmem_set_lock(&outer);
        increment(&totals[0], n_pes - 1);
        if (!nests) shmem_clear_lock(&outer);
        shmem_set_lock(inner);
        if (nests) shmem_clear_lock(&outer);
        increment(&totals[1], n_pes / 2);
        shmem_clear_lock(inner);
    }
    shmem_barrier_all();
    CHECK_EQUAL(shmem_long_g(&totals[0], n_pes - 1), count * n_pes);
    CHECK_EQUAL(shmem_long_g(&totals[1], n_pes / 2), count * n_pes);
}

CASE(test_lock_never_waits) {
    static long lock;
    for (int holder = 0; holder < n_pes; holder++) {
        if (me == holder) CHECK_EQUAL(shmem_test_lock(&lock), 0);
        shmem_barrier_all();
        if (me != holder) CHECK_EQUAL(shmem_test_lock(&lock), 1);
        shmem_barrier_all();
        if (me == holder) shmem_clear_lock(&lock);
        shmem_barrier_all();
    }
}

/* Nobody stops asking for the lock until every PE has had its turns. */
CASE(a_busy_lock_starves_nobody) {
    static long lock, satisfied;
    for (long turn = 1, seen = 0; seen < n_pes; turn++) {
        shmem_set_lock(&lock);
        if (turn == 10) increment(&satisfied, 0);
        else seen = shmem_long_g(&satisfied, 0);
        shmem_clear_lock(&lock);
    }
}

/* Each holder keeps the lock until the one before it has returned from clearing it. */
CASE(clearing_a_lock_waits_for_no_later_holder) {
    static long lock, taken, cleared;
    shmem_set_lock(&lock);
    const long place = shmem_long_atomic_fetch_inc(&taken, 0);
    shmem_long_wait_until(&cleared, SHMEM_CMP_EQ, place);
    /* The others queue meanwhile. */
    if (place == 0) usleep(20000);
    shmem_clear_lock(&lock);
    for (int pe = 0; pe < n_pes; pe++) shmem_long_atomic_inc(&cleared, pe);
}

/* PE 0 holds the lock while up to three others queue, highest first, and then queues behind them. */
CASE(locks_are_granted_in_order_of_arrival) {
    static long lock, invited, arriving, served;
    int waiters = n_pes - 1 < 3 ? n_pes - 1 : 3, place = me == 0 ? waiters : n_pes - 1 - me;
    /* Connections are made first, so that an arrival takes little time. */
    for (int pe = 0; pe < n_pes; pe++) shmem_long_atomic_fetch(&served, pe);
    shmem_barrier_all();
    if (me == 0) {
        shmem_set_lock(&lock);
        for (int i = 0; i < waiters; i++) {
            shmem_long_atomic_set(&invited, 1, n_pes - 1 - i);
            shmem_long_wait_until(&arriving, SHMEM_CMP_EQ, i + 1);
            /* Nothing shows that a PE has joined the queue, so it gets ample time. */
            usleep(200000);
        }
        shmem_clear_lock(&lock);
    } else if (place < waiters) {
        shmem_long_wait_until(&invited, SHMEM_CMP_EQ, 1);
        shmem_long_atomic_inc(&arriving, 0);
    } else {
        return;
    }
    shmem_set_lock(&lock);
    CHECK_EQUAL(shmem_long_atomic_fetch_inc(&served, 0), place);
    shmem_clear_lock(&lock);
}
