/* launch_mpi START-START-END-END: starts and ends MPI and OpenSHMEM in the order given, and uses both in between.
 * Each word is `mpi` or `shmem`. A start may also be `callbacks`. An end may be `exit`, a global one, or `none`, with
 * which rank 1 fails while the others wait in MPI. */
#include <mpi.h>
#include <shmemx.h>
#include <stdio.h>
#include <string.h>

static int allgather(const void *mine, void *all, size_t bytes, void *user) {
    return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *(MPI_Comm *)user);
}

static void abort_job(int status, void *user) { MPI_Abort(*(MPI_Comm *)user, status); }

static void start_over_mpi(void) {
    static MPI_Comm world;
    int rank, size;
    world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    shmemx_init_callbacks(rank, size, allgather, abort_job, &world);
}

static void start(const char *what) {
    if (strcmp(what, "mpi") == 0) MPI_Init(NULL, NULL);
    if (strcmp(what, "shmem") == 0) shmem_init();
    if (strcmp(what, "callbacks") == 0) start_over_mpi();
}

int main(int argc, char **argv) {
    static int mine, by_shmem;
    int rank, by_mpi;
    if (argc != 2) return 99;
    start(strtok(argv[1], "-"));
    start(strtok(NULL, "-"));

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    mine = rank + 1;
    MPI_Allreduce(&mine, &by_mpi, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &by_shmem, &mine, 1);
    if (by_mpi != by_shmem) return 2;
    printf("rank %d is PE %d\n", rank, shmem_my_pe());

    for (const char *what; (what = strtok(NULL, "-"));) {
        if (strcmp(what, "mpi") == 0) MPI_Finalize();
        if (strcmp(what, "shmem") == 0) shmem_finalize();
        if (strcmp(what, "exit") == 0) shmem_global_exit(7);
        if (strcmp(what, "none") == 0) return rank == 1 ? 5 : MPI_Barrier(MPI_COMM_WORLD);
    }
    return 0;
}
