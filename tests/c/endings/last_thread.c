/* Two sessions, after which the process ends with the last of its own threads. */
#include <pthread.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long arrivals;

static void report(void) { puts("passed"); }

int main(void) {
    atexit(report);
    for (int session = 1; session <= 2; session++) {
        shmem_init();
        const int me = shmem_my_pe(), pes = shmem_n_pes();
        shmem_long_atomic_inc(&arrivals, (me + 1) % pes);
        /* No call drives the network here, so this needs the library's threads. */
        while (__atomic_load_n(&arrivals, __ATOMIC_ACQUIRE) < session) usleep(1000);
        shmem_finalize();
        /* The others wait in their next init for longer than a link may be silent. */
        if (me == 0 && session == 1 && getenv("PAUSE")) sleep(atoi(getenv("PAUSE")));
    }
    pthread_exit(NULL);
}
