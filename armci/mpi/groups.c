/* Groups. Each has a communicator beside its team, on which Global Arrays and its programs call MPI. */
#include <stdlib.h>

#include "core.h"

#define NOT_A_MEMBER ((ARMCI_Group){.comm = MPI_COMM_NULL, .unused_comm = MPI_COMM_NULL, .id = NO_GROUP, .rank = -1})

/* Only the members take part, so ranks may create disjoint groups at the same time. */
static void add_communicator(const char *routine, group_id id, ARMCI_Group *group) {
    require_group(routine, group);
    *group = NOT_A_MEMBER;
    if (id == NO_GROUP) return;
    group->id = id;
    group->size = ferrite_armci_group_members(id, NULL);
    int *ranks = malloc(group->size * sizeof *ranks);
    if (!ranks) ferrite_armci_refuse(routine, "there is no memory for the list of ranks: free some");
    ferrite_armci_group_members(id, ranks);
    MPI_Group all, members;
    MPI_Comm_group(ferrite_own_comm, &all);
    MPI_Group_incl(all, group->size, ranks, &members);
    require_success(routine, MPI_Comm_create_group(ferrite_own_comm, members, CREATION_TAG, &group->comm));
    MPI_Comm_rank(group->comm, &group->rank);
    MPI_Group_free(&members);
    MPI_Group_free(&all);
    free(ranks);
}

ROUTINE(void, ARMCI_Group_create_child, (int size, int *ranks, ARMCI_Group *group, ARMCI_Group *parent)) {
    const char *name = "ARMCI_Group_create_child";
    add_communicator(name, ferrite_ARMCI_Group_create(size, ranks, id_of(name, parent)), group);
}

ROUTINE(void, ARMCI_Group_create, (int size, int *ranks, ARMCI_Group *group)) {
    add_communicator("ARMCI_Group_create", ferrite_ARMCI_Group_create(size, ranks, ferrite_default_group.id), group);
}

ROUTINE(int, ARMCIX_Group_split, (ARMCI_Group *parent, int color, int key, ARMCI_Group *group)) {
    const char *name = "ARMCIX_Group_split";
    add_communicator(name, ferrite_ARMCIX_Group_split(id_of(name, parent), color, key), group);
    return 0;
}

ROUTINE(int, ARMCIX_Group_dup, (ARMCI_Group *parent, ARMCI_Group *group)) {
    return PARMCIX_Group_split(parent, 0, 0, group);
}

ROUTINE(void, ARMCI_Group_free, (ARMCI_Group *group)) {
    ferrite_ARMCI_Group_free(id_of("ARMCI_Group_free", group));
    if (group->id != NO_GROUP) MPI_Comm_free(&group->comm);
    *group = NOT_A_MEMBER;
}

ROUTINE(int, ARMCI_Group_rank, (ARMCI_Group *group, int *rank)) {
    *rank = id_of("ARMCI_Group_rank", group) == NO_GROUP ? -1 : group->rank;
    return *rank < 0;
}

ROUTINE(void, ARMCI_Group_size, (ARMCI_Group *group, int *size)) {
    *size = id_of("ARMCI_Group_size", group) == NO_GROUP ? 0 : group->size;
}

static void copy_group(const char *routine, ARMCI_Group *to, const ARMCI_Group *from) {
    require_session(routine);
    require_group(routine, to);
    require_group(routine, from);
    *to = *from;
}

ROUTINE(void, ARMCI_Group_set_default, (ARMCI_Group *group)) {
    copy_group("ARMCI_Group_set_default", &ferrite_default_group, group);
}

ROUTINE(void, ARMCI_Group_get_default, (ARMCI_Group *group)) {
    copy_group("ARMCI_Group_get_default", group, &ferrite_default_group);
}

ROUTINE(void, ARMCI_Group_get_world, (ARMCI_Group *group)) {
    copy_group("ARMCI_Group_get_world", group, &ferrite_world_group);
}

ROUTINE(void, ARMCIX_Get_world_comm, (MPI_Comm *comm)) {
    require_session("ARMCIX_Get_world_comm");
    *comm = ferrite_world_group.comm;
}
