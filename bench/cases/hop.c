/* The time that a cache line takes between the machine's first two cores. It changes as a hypervisor moves the two
 * between one core, one die and two dies, so figures compare only with those that had a like hop. The driver
 * loads this as a library, and calls it whenever a figure comes.
 */
#define _GNU_SOURCE
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "clock.h"

enum { BATCHES = 4, TRIPS = 50 };
static pthread_barrier_t both_ready;
static volatile long ball, forfeited;

/* Real-time priority takes the core from the PEs that spin there. */
static void *play(void *result) {
    double *least = result;
    const int side = least == NULL;
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(side, &core);
    if (sched_setaffinity(0, sizeof core, &core) ||
        pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1}))
        forfeited = 1;
    pthread_barrier_wait(&both_ready);
    for (int batch = 0; batch < BATCHES && !forfeited; batch++) {
        const double began = now();
        for (int trip = 0; trip < TRIPS; trip++, ball++)
            /* A player that is stopped must not leave the other holding its core. */
            for (long spins = 1; ball % 2 != side; spins++)
                if (spins % 100000 == 0 && now() - began > 5e6) return NULL;
        if (least) *least = fmin(*least, (now() - began) / (2 * TRIPS));
    }
    return NULL;
}

/* Nanoseconds, or 0 if unknown, as without root or a second core. */
double hop(void) {
    double least = INFINITY;
    pthread_t players[2];
    ball = 0;
    pthread_barrier_init(&both_ready, NULL, 2);
    for (int side = 0; side < 2; side++)
        if (pthread_create(&players[side], NULL, play, side ? NULL : &least)) abort();
    for (int side = 0; side < 2; side++) pthread_join(players[side], NULL);
    pthread_barrier_destroy(&both_ready);
    return isinf(least) ? 0 : least;
}
