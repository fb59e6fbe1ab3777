/* measure.h for an MPI program. */
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>

#include "measure.h"

static long longest(long time) {
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    return time;
}

static void end_job(void) { MPI_Abort(MPI_COMM_WORLD, 1); }

void barrier_all(void) { MPI_Barrier(MPI_COMM_WORLD); }

void start(void) {
    int started;
    MPI_Initialized(&started);
    if (!started) MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &npes);
}

void finish(void) { MPI_Finalize(); }
