/* ARMCI's messages and collectives. They work on any memory, and complete no one-sided operation. */
#ifndef FERRITE_ARMCI_MESSAGE_H
#define FERRITE_ARMCI_MESSAGE_H

#include "armci.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each rank is a node, so SCOPE_NODE is the caller alone, and SCOPE_MASTERS is SCOPE_ALL. */
enum armci_scope_e { SCOPE_ALL, SCOPE_NODE, SCOPE_MASTERS };
enum armci_type_e { ARMCI_INT, ARMCI_LONG, ARMCI_LONG_LONG, ARMCI_FLOAT, ARMCI_DOUBLE };

int armci_msg_me(void);
int armci_msg_nproc(void);
void armci_msg_abort(int code);
/* In seconds. */
double armci_timer(void);

/* These are MPI's messages, on the world group's communicator. armci_msg_rcvany returns the sender. */
void armci_msg_snd(int tag, void *buffer, int len, int to);
void armci_msg_rcv(int tag, void *buffer, int room, int *len, int from);
int armci_msg_rcvany(int tag, void *buffer, int room, int *len);

/* The root of a binary tree over the scope, and the caller's parent and children, with -1 for none. */
void armci_msg_bintree(int scope, int *root, int *up, int *left, int *right);

void armci_msg_barrier(void);
void armci_msg_group_barrier(ARMCI_Group *group);
void parmci_msg_barrier(void);
void parmci_msg_group_barrier(ARMCI_Group *group);

/* `root` is a rank of the world, in a group too. */
void armci_msg_bcast(void *buffer, int len, int root);
void armci_msg_brdcst(void *buffer, int len, int root);
void armci_msg_bcast_scope(int scope, void *buffer, int len, int root);
void armci_msg_group_bcast_scope(int scope, void *buffer, int len, int root, ARMCI_Group *group);

/* Reductions of n elements in place, whose result is the same on all ranks. `op` starts with + * max min absmax or
 * absmin. Integers also take && or land, || or lor, & or band, and | or bor or "or". */
void armci_msg_igop(int *x, int n, char *op);
void armci_msg_lgop(long *x, int n, char *op);
void armci_msg_llgop(long long *x, int n, char *op);
void armci_msg_fgop(float *x, int n, char *op);
void armci_msg_dgop(double *x, int n, char *op);
void armci_msg_gop_scope(int scope, void *x, int n, char *op, int type);
void armci_msg_reduce(void *x, int n, char *op, int type);
void armci_msg_reduce_scope(int scope, void *x, int n, char *op, int type);
void armci_msg_group_igop(int *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_lgop(long *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_llgop(long long *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_fgop(float *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_dgop(double *x, int n, char *op, ARMCI_Group *group);
void armci_msg_group_gop_scope(int scope, void *x, int n, char *op, int type, ARMCI_Group *group);

/* All get the record of n bytes whose first field is the "min" or the "max" among the ranks that contribute. */
void armci_msg_sel(void *x, int n, char *op, int type, int contribute);
void armci_msg_sel_scope(int scope, void *x, int n, char *op, int type, int contribute);

#ifdef __cplusplus
}
#endif

#endif
