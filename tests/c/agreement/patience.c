/* Correct programs whose long waits must not be taken for mistakes. */
#include "../cases.h"
#include <semaphore.h>
#include <shmemx.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

static shmem_team_t teams[2];

static void sync_own_team(int thread) {
    if (thread == me % 2) usleep(3000000);
    shmem_team_sync(teams[thread]);
}

/* For seconds each PE has one thread in a barrier that waits for a thread of another PE. */
CASE(threads_that_cross) {
    teams[0] = reversed_team(), teams[1] = reversed_team();
    in_threads(2, sync_own_team);
}

static sem_t alarms;

static void note_alarm(int number) { (void)number, sem_post(&alarms); }

static void sync_after_the_alarm(int thread) {
    while (thread == me % 2 && sem_wait(&alarms) != 0) continue;
    shmem_team_sync(teams[thread]);
}

/* The same, but the late threads sleep with no time-out. */
CASE(threads_that_a_signal_wakes) {
    teams[0] = reversed_team(), teams[1] = reversed_team();
    CHECK(!sem_init(&alarms, 0, 0) && signal(SIGALRM, note_alarm) != SIG_ERR);
    alarm(4);
    in_threads(2, sync_after_the_alarm);
}

/* Each PE waits for the next on a team of their own, and the last one sleeps. */
CASE(a_chain_of_waits) {
    shmem_team_t pairs[2];
    for (int first = 0; first + 1 < n_pes; first++) {
        shmem_team_t pair = team_of(first, 1, 2);
        if (pair != SHMEM_TEAM_INVALID) pairs[first == me] = pair;
    }
    if (me == n_pes - 1) usleep(3000000);
    else shmem_team_sync(pairs[1]);
    if (me > 0) shmem_team_sync(pairs[0]);
}

/* A slow clock stands in for a preemption between a waiter's looks at the board and at who has left. */
static __thread bool is_slow;

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (is_slow) usleep(20000);
    return syscall(SYS_clock_gettime, clock, time);
}

SCENARIO(members_that_finalize_one_by_one) {
    start();
    int one = 1, sum = 0;
    usleep(me * 310000);
    is_slow = me == 0;
    shmemx_int_sum_reduce_to(SHMEM_TEAM_WORLD, &sum, &one, 1, 0);
    is_slow = false;
    CHECK_EQUAL(sum, me == 0 ? n_pes : 0);
    shmem_finalize();
}
