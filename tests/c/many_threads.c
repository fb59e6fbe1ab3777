/* More threads are alive than a profile has sheets. The last two to make a call then make 500,000 more each. */
#include <pthread.h>
#include <shmem.h>
#include <stdlib.h>

enum { IDLE = 1100, BUSY = 2 };
static pthread_barrier_t idle_have_called, all_are_done;
static long word;

static void *work(void *is_busy) {
    shmem_long_p(&word, 1, 0);
    if (!is_busy) pthread_barrier_wait(&idle_have_called);
    for (int i = 0; is_busy && i < 500000; i++) shmem_long_p(&word, 1, 0);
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
    for (int i = 0; i < IDLE + BUSY; i++) {
        if (i == IDLE) pthread_barrier_wait(&idle_have_called);
        if (pthread_create(&threads[i], &small, work, i < IDLE ? NULL : &word) != 0) abort();
    }
    for (int i = 0; i < IDLE + BUSY; i++) pthread_join(threads[i], NULL);
    shmem_finalize();
}
