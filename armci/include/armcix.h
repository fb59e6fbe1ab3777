/* ARMCI-MPI's extensions. */
#ifndef FERRITE_ARMCIX_H
#define FERRITE_ARMCIX_H

#include <stdint.h>

#include "armci.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As MPI_Comm_split and MPI_Comm_dup. */
int ARMCIX_Group_split(ARMCI_Group *parent, int color, int key, ARMCI_Group *group);
int ARMCIX_Group_dup(ARMCI_Group *parent, ARMCI_Group *group);
void ARMCIX_Get_world_comm(MPI_Comm *comm);

/* Any number of sets of mutexes, each on a group. `proc` is a rank of the world. */
typedef struct armcix_mutex_hdl_s *armcix_mutex_hdl_t;

armcix_mutex_hdl_t ARMCIX_Create_mutexes_hdl(int count, ARMCI_Group *group);
int ARMCIX_Destroy_mutexes_hdl(armcix_mutex_hdl_t set);
void ARMCIX_Lock_hdl(armcix_mutex_hdl_t set, int mutex, int proc);
/* Returns 0 if it took the mutex, and else 1 without waiting. */
int ARMCIX_Trylock_hdl(armcix_mutex_hdl_t set, int mutex, int proc);
void ARMCIX_Unlock_hdl(armcix_mutex_hdl_t set, int mutex, int proc);

/* Lets ARMCI and MPI move, for a program that waits in a loop of its own. */
void ARMCIX_Progress(void);

#ifdef __cplusplus
}
#endif

#endif
