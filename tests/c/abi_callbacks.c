/* A job with no launcher: the program forks, and gathers through shared memory. An argument makes the gather fail. */
#include <pthread.h>
#include <shmemx.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PES = 3, CAPACITY = 1 << 20 };

struct board {
    pthread_barrier_t barrier;
    char bytes[CAPACITY];
};

static int rank;

static int allgather(const void *mine, void *all, size_t bytes, void *user) {
    struct board *board = user;
    if (!board || bytes > CAPACITY / PES) return 42;
    memcpy(board->bytes + rank * bytes, mine, bytes);
    pthread_barrier_wait(&board->barrier);
    memcpy(all, board->bytes, PES * bytes);
    pthread_barrier_wait(&board->barrier);
    return 0;
}

static void abort_job(int status, void *user) {
    (void)user;
    fprintf(stderr, "abort_job(%d)\n", status);
}

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1) shmemx_init_callbacks(0, PES, allgather, abort_job, NULL);

    struct board *board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->barrier, &attributes, PES);
    for (int child = 1; child < PES && rank == 0; child++)
        if (fork() == 0) rank = child;

    static int sum;
    shmemx_init_callbacks(rank, PES, allgather, abort_job, board);
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &sum, &rank, 1);
    printf("rank %d is PE %d of %d, sum %d\n", rank, shmem_my_pe(), shmem_n_pes(), sum);
    shmem_finalize();

    int status = 0;
    while (status == 0 && wait(&status) > 0) continue;
    return status != 0;
}
