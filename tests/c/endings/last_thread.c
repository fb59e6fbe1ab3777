/* Two sessions, after which the process ends with the last of its own threads. */
#include <pthread.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static long arrivals;
static int is_done;

static void report(void) { puts(is_done ? "passed" : "ended too soon"); }

static void *outlive_main(void *nothing) {
    usleep(200000);
    is_done = 1;
    return nothing;
}

/* A thread that has been joined may stay listed for a moment. */
static void await_solitude(void) {
    for (struct stat tasks; stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink > 3;) usleep(1000);
}

int main(void) {
    atexit(report);
    for (int session = 1; session <= 2; session++) {
        shmem_init();
        const int me = shmem_my_pe(), pes = shmem_n_pes();
        shmem_long_atomic_inc(&arrivals, (me + 1) % pes);
        /* No call drives the network here, so this needs the library's threads. */
        while (__atomic_load_n(&arrivals, __ATOMIC_ACQUIRE) < session) usleep(1000);
        if (session == 2 && getenv("UNFINISHED")) break;
        shmem_finalize();
        if (!getenv("PMIX_RANK")) await_solitude();
        /* The others wait in their next init for longer than a link may be silent. */
        if (me == 0 && session == 1 && getenv("PAUSE")) sleep(atoi(getenv("PAUSE")));
    }
    pthread_t last;
    if (pthread_create(&last, NULL, outlive_main, NULL) != 0) abort();
    pthread_exit(NULL);
}
