/* More threads are alive than a profile has sheets. The last two make calls side by side, on two cores if there are
 * two, until they have often overlapped. Prints the number of calls. */
#define _GNU_SOURCE
#include <pthread.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

enum { IDLE = 1100, BUSY = 2, OVERLAPS = 100000, MAX_CALLS = 5000000 };
static pthread_barrier_t idle_have_called, all_are_done;
static long word;
static _Atomic long calls, overlaps;

static void move_to_core(long index) {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores) && index-- != 0) CPU_CLR(core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

static void *work(void *argument) {
    const long number = (long)argument;
    if (number >= IDLE) move_to_core(number - IDLE);
    do {
        const long before = calls;
        shmem_long_p(&word, 1, 0);
        if (calls++ != before && number >= IDLE) overlaps++;
    } while (number >= IDLE && overlaps < OVERLAPS && calls < MAX_CALLS);
    if (number < IDLE) pthread_barrier_wait(&idle_have_called);
    pthread_barrier_wait(&all_are_done);
    return NULL;
}

int main(void) {
    static pthread_t threads[IDLE + BUSY];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_barrier_init(&idle_have_called, NULL, IDLE + 1);
    pthread_barrier_init(&all_are_done, NULL, IDLE + BUSY);
    shmem_init();
    for (long i = 0; i < IDLE + BUSY; i++) {
        if (i == IDLE) pthread_barrier_wait(&idle_have_called);
        if (pthread_create(&threads[i], &small, work, (void *)i) != 0) abort();
    }
    for (int i = 0; i < IDLE + BUSY; i++) pthread_join(threads[i], NULL);
    printf("[%ld]", (long)calls);
    shmem_finalize();
}
