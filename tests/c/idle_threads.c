/* Loads the library into a process whose other thread is "idle", which lets the variables move, or is "asleep". */
#define _GNU_SOURCE
#define SHMEMX_NO_LINK_CHECK
#include <assert.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <shmem.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(routine, ...) ((__typeof__(routine) *)dlsym(library, #routine))(__VA_ARGS__)

static sem_t go;
static int ends[2];
static atomic_long waiter;
static long word = 5;

/* Neither wait may be cut short. */
static void *wait_once(void *is_idle) {
    waiter = syscall(SYS_gettid);
    assert(is_idle ? sem_wait(&go) == 0 : poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 60000) == 1);
    return NULL;
}

static char state_of(long thread) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%ld/stat", thread);
    FILE *file = fopen(path, "r");
    assert(file && fscanf(file, "%*d %*s %c", &state) == 1 && fclose(file) == 0);
    return state;
}

int main(int argc, char **argv) {
    pthread_t thread;
    assert(argc == 3 && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) && sem_init(&go, 0, 0) == 0 && pipe(ends) == 0);
    int is_idle = strcmp(argv[2], "idle") == 0;
    assert(pthread_create(&thread, NULL, wait_once, is_idle ? &go : NULL) == 0);
    while (!waiter || state_of(waiter) != 'S') usleep(100);
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    assert(library);
    CALL(shmem_init);
    assert(sem_post(&go) == 0 && write(ends[1], "", 1) == 1 && pthread_join(thread, NULL) == 0);

    int other = 1 - CALL(shmem_my_pe);
    assert((CALL(shmem_ptr, &word, other) != NULL) == is_idle && CALL(shmem_long_g, &word, other) == 5);
    CALL(shmem_finalize);
    if (other == 1) puts("passed");
}
