/* Rank 0 of two makes the mistake that the argument names, and the other waits in a barrier. */
#include "ranks.h"

#define MISTAKE(name) if (me <= 0 && strcmp(argument, name) == 0)

SCENARIO(mistake) {
    long local[8] = {0}, one = 1;
    MISTAKE("early") ARMCI_Put(local, local, 8, 0);
    start_ranks();
    char **blocks = blocks_of(64), *far = blocks[1];
    ARMCI_Group group, copy;
    ARMCI_Group_create(1, (int[]){0}, &group);
    ARMCI_Create_mutexes(1);
    MISTAKE("rank") ARMCI_Put(local, far, 8, 2);
    MISTAKE("swapped") ARMCI_Get(local, far, 8, 1);
    MISTAKE("negative") ARMCI_PutS(local, (int[]){8}, far, (int[]){8}, (int[]){8, -2}, 1, 1);
    MISTAKE("elements") ARMCI_Acc(ARMCI_ACC_LNG, &one, local, far, 3, 1);
    MISTAKE("datatype") ARMCI_Acc(38, &one, local, far, 8, 1);
    MISTAKE("operator") armci_msg_lgop(local, 1, "xor");
    MISTAKE("mutex") ARMCI_Lock(1, 1);
    MISTAKE("unlock") ARMCI_Unlock(0, 1);
    MISTAKE("freed") copy = group, ARMCI_Group_free(&group), armci_msg_group_barrier(&copy);
    MISTAKE("family") ARMCI_Free_local(blocks[0]);
    MISTAKE("world") ARMCI_Init_mpi_comm(MPI_COMM_SELF);
    MISTAKE("mismatch") armci_msg_lgop(local, 1, "+");
    MISTAKE("error") ARMCI_Error("the basis set\nis missing", 7);
    MISTAKE("leave") ARMCI_Finalize();
    /* Only the tools notice these two. */
    MISTAKE("overrun") ARMCI_PutS(local, (int[]){8}, far, (int[]){64}, (int[]){8, 2}, 1, 1);
    MISTAKE("hang") pause();
    ARMCI_Barrier();
    end_ranks();
}
