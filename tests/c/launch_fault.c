/* launch_fault VICTIM HOW VALUE MICROSECONDS ROUNDS: the PEs work for ROUNDS rounds (-1: for ever) and finalize.
 * MICROSECONDS after its start, wherever it then is, the victim fails. It does not end before that. */
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

static const char *how;
static int value;
static volatile sig_atomic_t due;
static long counter;

static void strike(int unused) {
    (void)unused;
    if (strcmp(how, "signal") == 0) raise(value);
    if (strcmp(how, "vanish") == 0) _exit(value);
    due = 1;
}

/* The ways to fail that a signal handler may not take. */
static void fail_if_due(void) {
    if (due && strcmp(how, "global-exit") == 0) shmem_global_exit(value);
    if (due) exit(value);
}

int main(int argc, char **argv) {
    if (argc != 6) return 99;
    int victim = atoi(argv[1]) == atoi(getenv("PMI_RANK"));
    how = argv[2];
    value = atoi(argv[3]);
    long delay = atol(argv[4]) + 1, rounds = atol(argv[5]);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (victim) {
        signal(SIGALRM, strike);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {delay / 1000000, delay % 1000000}}, NULL);
    }

    shmem_init();
    int me = shmem_my_pe(), n = shmem_n_pes();
    for (long round = 0; round != rounds; round++) {
        fail_if_due();
        long *block = shmem_malloc(4096);
        shmem_long_p(block, round, (me + 1) % n);
        shmem_long_atomic_fetch_inc(&counter, round % n);
        shmem_free(block);
    }
    shmem_finalize();
    while (victim) {
        fail_if_due();
        usleep(1000);
    }
    return 0;
}
