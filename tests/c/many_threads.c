/* More threads are alive than a profile has sheets. Of the last two to start, one keeps making calls, and the other
 * keeps waking up beside it to make one. Prints the number of calls. */
#include <pthread.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { IDLE = 1100, BUSY = 2, WAKES = 5000 };
static pthread_barrier_t idle_have_called, all_are_done;
static long word;
static _Atomic long calls, wakes;

static void *work(void *number) {
    long own = 0;
    do {
        shmem_long_p(&word, 1, 0);
        own++;
        if ((long)number == IDLE) {
            wakes++;
            usleep(1);
        }
    } while ((long)number >= IDLE && wakes < WAKES);
    calls += own;
    if ((long)number < IDLE) pthread_barrier_wait(&idle_have_called);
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
