/* A histogram whose bins are spread over the PEs: each PE rolls dice and counts every roll where its bin lives.
 *
 *   oshcc histogram.c -o histogram && oshrun -n 4 ./histogram
 */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROLLS = 100000, LOWEST = 2, HIGHEST = 12 };

/* Globals are symmetric: every PE has its own, and can reach the others'. Bin b lives on PE b % npes. */
static long bins[HIGHEST + 1];
static long counted, total;

static int roll(void) { return 1 + rand() % 6; }

int main(void) {
    shmem_init();
    const int me = shmem_my_pe(), npes = shmem_n_pes();

    srand(me + 1);
    for (int i = 0; i < ROLLS; i++) {
        const int sum = roll() + roll();
        shmem_atomic_inc(&bins[sum], sum % npes);
    }
    shmem_barrier_all();

    for (int sum = LOWEST; sum <= HIGHEST; sum++) counted += bins[sum];
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &total, &counted, 1);

    if (me == 0) {
        for (int sum = LOWEST; sum <= HIGHEST; sum++) {
            const long count = shmem_g(&bins[sum], sum % npes);
            printf("%2d  on PE %d %8ld  ", sum, sum % npes, count);
            for (long i = 0; i < 240 * count / total; i++) putchar('#');
            putchar('\n');
        }
        printf("%d PEs counted %ld of %ld rolls\n", npes, total, (long)ROLLS * npes);
    }

    shmem_finalize();
    return total == (long)ROLLS * npes ? EXIT_SUCCESS : EXIT_FAILURE;
}
