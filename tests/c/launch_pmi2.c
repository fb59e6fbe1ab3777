/* launch_pmi2 START START END END: like launch_mpi, with just enough of an MPI that is built on libpmi2.
 * A start may also be `pmi1`, the greeting of an MPI that speaks PMI-1 itself. */
#include <shmem.h>
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int started, ended, rank, size;

int PMPI_Initialized(int *flag) { return *flag = started, 0; }
int PMPI_Finalized(int *flag) { return *flag = ended, 0; }

/* Passes each rank's number to the rank before it. */
static void start_mpi(void) {
    char key[32], value[32];
    int spawned, number, len;
    if (PMI2_Init(&spawned, &size, &rank, &number)) exit(3);
    sprintf(key, "mpi-%d", rank);
    sprintf(value, "%d", rank);
    if (PMI2_KVS_Put(key, value) || PMI2_KVS_Fence()) exit(4);
    sprintf(key, "mpi-%d", (rank + 1) % size);
    if (PMI2_KVS_Get(NULL, PMI2_ID_NULL, key, value, sizeof value, &len) || atoi(value) != (rank + 1) % size) exit(5);
    started = 1;
}

static void greet_in_pmi1(void) {
    char reply[100];
    const int socket = atoi(getenv("PMI_FD"));
    dprintf(socket, "cmd=init pmi_version=1 pmi_subversion=1\n");
    exit(read(socket, reply, sizeof reply) > 0 ? 0 : 6);
}

int main(int argc, char **argv) {
    for (int i = 1; i < 3 && i < argc; i++) {
        if (strcmp(argv[i], "mpi") == 0) start_mpi();
        if (strcmp(argv[i], "shmem") == 0) shmem_init();
        if (strcmp(argv[i], "pmi1") == 0) greet_in_pmi1();
    }
    shmem_barrier_all();
    if (shmem_n_pes() != size || shmem_int_g(&rank, (rank + 1) % size) != (rank + 1) % size) return 2;
    printf("rank %d is PE %d\n", rank, shmem_my_pe());
    for (int i = 3; i < argc; i++) {
        if (strcmp(argv[i], "shmem") == 0) shmem_finalize();
        else if (ended = 1, PMI2_Finalize()) return 7;
    }
    return 0;
}
