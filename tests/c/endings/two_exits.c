/* two_exits MICROSECONDS: on PE 0 one thread calls shmem_global_exit(3), and so much later another calls exit(3). */
#include <pthread.h>
#include <shmem.h>
#include <stdlib.h>
#include <unistd.h>

static void *end_job(void *nothing) {
    shmem_global_exit(3);
    return nothing;
}

int main(int count, char **arguments) {
    pthread_t other;
    shmem_init();
    while (shmem_my_pe() != 0) pause();
    if (count != 2 || pthread_create(&other, NULL, end_job, NULL) != 0) abort();
    usleep(atoi(arguments[1]));
    exit(3);
}
