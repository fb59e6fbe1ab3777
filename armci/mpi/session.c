/* ARMCI's start and end, which MPI's communicators and collectives carry. */
#define _DEFAULT_SOURCE
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "core.h"

ARMCI_Group ferrite_world_group, ferrite_default_group;
MPI_Comm ferrite_own_comm;

/* How many inits no finalize has matched. */
static int depth;
/* The process in which we started MPI, if the program did not. */
static pid_t mpi_starter;

static int has_mpi_ended(void) {
    int has_ended;
    MPI_Finalized(&has_ended);
    return has_ended;
}

static int allgather(const void *mine, void *all, size_t bytes) {
    return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, ferrite_own_comm);
}

static void abort_job(int status) {
    if (!has_mpi_ended()) MPI_Abort(MPI_COMM_WORLD, status);
}

/* A probe that finds nothing advances all of MPI's messages. At the lower levels only the main thread may make one, and at
 * MPI_THREAD_SERIALIZED one thread at a time. */
static void progress(void) {
    static atomic_flag is_probing = ATOMIC_FLAG_INIT;
    int level, is_main, found;
    if (has_mpi_ended()) return;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    if (!is_main && level < MPI_THREAD_SERIALIZED) return;
    /* Pairs with the release below, on the thread that probed last. */
    if (atomic_flag_test_and_set_explicit(&is_probing, memory_order_acquire)) return;
    MPI_Iprobe(MPI_ANY_SOURCE, UNUSED_TAG, ferrite_own_comm, &found, MPI_STATUS_IGNORE);
    atomic_flag_clear_explicit(&is_probing, memory_order_release);
}

/* The program may finalize MPI itself, at any time. A rank that fails must not wait for the others. */
static void end_mpi(int status, void *unused) {
    (void)unused;
    if (status == 0 && getpid() == mpi_starter && !has_mpi_ended()) MPI_Finalize();
}

static void start(const char *routine, int *argc, char ***argv, int level, MPI_Comm comm) {
    if (depth++ > 0) return;
    if (has_mpi_ended()) ferrite_armci_refuse(routine, "called after MPI_Finalize: start ARMCI before that");
    int has_started, provided;
    MPI_Initialized(&has_started);
    if (!has_started) {
        require_success(routine, MPI_Init_thread(argc, argv, level, &provided));
        mpi_starter = getpid();
        on_exit(end_mpi, NULL);
    }
    ARMCI_Group world = {.unused_comm = MPI_COMM_NULL, .id = WORLD_GROUP};
    require_success(routine, MPI_Comm_dup(comm, &world.comm));
    require_success(routine, MPI_Comm_dup(comm, &ferrite_own_comm));
    MPI_Comm_rank(comm, &world.rank);
    MPI_Comm_size(comm, &world.size);
    ferrite_ARMCI_Init(&(struct mpi){world.rank, world.size, allgather, abort_job, progress});
    ferrite_default_group = ferrite_world_group = world;
}

/* The ranks outside a second communicator would otherwise be awaited in the next collective. */
static void start_on(const char *routine, int level, MPI_Comm comm) {
    int likeness = MPI_IDENT;
    if (comm == MPI_COMM_NULL)
        ferrite_armci_refuse(routine, "the communicator is MPI_COMM_NULL: call this only on the communicator's ranks");
    if (depth > 0) MPI_Comm_compare(comm, ferrite_world_group.comm, &likeness);
    if (likeness != MPI_IDENT && likeness != MPI_CONGRUENT)
        ferrite_armci_refuse(routine, "ARMCI is running on other ranks: make this the first init, or create a group");
    start(routine, NULL, NULL, level, comm);
}

ROUTINE(int, ARMCI_Init, (void)) {
    start("ARMCI_Init", NULL, NULL, MPI_THREAD_FUNNELED, MPI_COMM_WORLD);
    return 0;
}

ROUTINE(int, ARMCI_Init_args, (int *argc, char ***argv)) {
    start("ARMCI_Init_args", argc, argv, MPI_THREAD_FUNNELED, MPI_COMM_WORLD);
    return 0;
}

ROUTINE(int, ARMCI_Init_thread, (int level)) {
    start("ARMCI_Init_thread", NULL, NULL, level, MPI_COMM_WORLD);
    return 0;
}

ROUTINE(int, ARMCI_Init_thread_comm, (int level, MPI_Comm comm)) {
    start_on("ARMCI_Init_thread_comm", level, comm);
    return 0;
}

ROUTINE(int, ARMCI_Init_mpi_comm, (MPI_Comm comm)) {
    start_on("ARMCI_Init_mpi_comm", MPI_THREAD_FUNNELED, comm);
    return 1;
}

ROUTINE(int, ARMCI_Initialized, (void)) { return depth > 0; }

/* Global Arrays and its message layer each finalize, even where only one of them has called an init. */
ROUTINE(int, ARMCI_Finalize, (void)) {
    if (depth == 0 || --depth > 0) return 0;
    ferrite_ARMCI_Finalize();
    if (!has_mpi_ended()) {
        MPI_Comm_free(&ferrite_own_comm);
        MPI_Comm_free(&ferrite_world_group.comm);
    }
    ferrite_default_group.id = ferrite_world_group.id = NO_GROUP;
    return 0;
}
