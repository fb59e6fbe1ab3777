/* Messages between two ranks, which MPI carries, and its clock. */
#include "core.h"

/* The other rank may answer only once it has seen what this one has put, so nothing stays behind in a batch. */
static MPI_Comm before_blocking(const char *routine) {
    require_session(routine);
    ferrite_armci_flush();
    return ferrite_world_group.comm;
}

static void require_rank(const char *routine, int rank) {
    if (rank < 0 || rank >= ferrite_world_group.size)
        ferrite_armci_refuse(routine, "the rank is out of range: use 0 to armci_msg_nproc() - 1");
}

static int receive(const char *routine, MPI_Comm comm, int tag, void *buffer, int room, int *len, int from) {
    MPI_Status status;
    require_success(routine, MPI_Recv(buffer, room, MPI_BYTE, from, tag, comm, &status));
    if (len) MPI_Get_count(&status, MPI_BYTE, len);
    return status.MPI_SOURCE;
}

LOWER_CASE_ROUTINE(void, armci_msg_snd, (int tag, void *buffer, int len, int to)) {
    const MPI_Comm comm = before_blocking("armci_msg_snd");
    require_rank("armci_msg_snd", to);
    require_success("armci_msg_snd", MPI_Send(buffer, len, MPI_BYTE, to, tag, comm));
}

LOWER_CASE_ROUTINE(void, armci_msg_rcv, (int tag, void *buffer, int room, int *len, int from)) {
    const MPI_Comm comm = before_blocking("armci_msg_rcv");
    require_rank("armci_msg_rcv", from);
    receive("armci_msg_rcv", comm, tag, buffer, room, len, from);
}

LOWER_CASE_ROUTINE(int, armci_msg_rcvany, (int tag, void *buffer, int room, int *len)) {
    return receive("armci_msg_rcvany", before_blocking("armci_msg_rcvany"), tag, buffer, room, len, MPI_ANY_SOURCE);
}

LOWER_CASE_ROUTINE(double, armci_timer, (void)) { return MPI_Wtime(); }
