/* launch_steps STEP...: starts and ends MPI and OpenSHMEM, and checks nothing itself. The steps are `mpi`, `shmem`,
 * `end-mpi`, `end-shmem`, `end-thread`, `sleep`, and `halves`, which starts one OpenSHMEM job on the even ranks and one on
 * the odd. */
#include <mpi.h>
#include <pthread.h>
#include <shmemx.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static MPI_Comm half;

static int allgather(const void *mine, void *all, size_t bytes, void *user) {
    return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *(MPI_Comm *)user);
}

static void abort_job(int status, void *user) { MPI_Abort(*(MPI_Comm *)user, status); }

static void start_on_halves(void) {
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    MPI_Comm_rank(half, &rank);
    MPI_Comm_size(half, &size);
    shmemx_init_callbacks(rank, size, allgather, abort_job, &half);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "mpi") == 0) MPI_Init(NULL, NULL);
        if (strcmp(argv[i], "shmem") == 0) shmem_init();
        if (strcmp(argv[i], "halves") == 0) start_on_halves();
        if (strcmp(argv[i], "sleep") == 0) sleep(600);
        if (strcmp(argv[i], "end-thread") == 0) pthread_exit(NULL);
        if (strcmp(argv[i], "end-mpi") == 0) MPI_Finalize();
        if (strcmp(argv[i], "end-shmem") == 0) {
            printf("PE %d of %d\n", shmem_my_pe(), shmem_n_pes());
            shmem_finalize();
        }
    }
    return 0;
}
