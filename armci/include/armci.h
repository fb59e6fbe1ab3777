/* ARMCI on Ferrite, with the binary layouts and the constants of ARMCI-MPI 0.4. docs/global-arrays.md is the manual.
 *
 * `proc` is always a rank of ARMCI's world, and a source always comes before its destination. A routine that returns an
 * int returns 0 on success, unless its comment says otherwise. Misuse ends the job.
 */
#ifndef FERRITE_ARMCI_H
#define FERRITE_ARMCI_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Programs test for this to choose ARMCI-MPI's form of the interface over ComEx's. */
#define ARMCI_MPI 3
#define ARMCI_FERRITE 1

typedef long armci_size_t;

/* Start and end. Inits nest, and the first decides the world. MPI is started if the program has not done so. */

int ARMCI_Init(void);
int ARMCI_Init_args(int *argc, char ***argv);
/* `level` is MPI's, if ARMCI starts that. Any thread may make one-sided calls, whatever the level. */
int ARMCI_Init_thread(int level);
int ARMCI_Init_thread_comm(int level, MPI_Comm comm);
/* Only the ranks of `comm` call it, and they become the world. It returns 1, which Global Arrays takes as success. */
int ARMCI_Init_mpi_comm(MPI_Comm comm);
/* Returns 1 or 0. */
int ARMCI_Initialized(void);
int ARMCI_Finalize(void);
/* A job leaves nothing in the system however it ends, so this has nothing to remove. */
void ARMCI_Cleanup(void);
/* Ends the job, with `code` as its status. */
void ARMCI_Error(const char *message, int code);

/* Groups. A copy of one is the same group. On a rank that is not a member, `comm` is MPI_COMM_NULL and `rank` is -1. */

typedef struct {
    MPI_Comm comm;
    MPI_Comm unused_comm;
    unsigned long id;
    void *unused;
    int rank;
    int size;
} ARMCI_Group;

/* The list holds ranks of the default group, or of `parent`. Only those ranks need call it. */
void ARMCI_Group_create(int size, int *ranks, ARMCI_Group *group);
void ARMCI_Group_create_child(int size, int *ranks, ARMCI_Group *group, ARMCI_Group *parent);
void ARMCI_Group_free(ARMCI_Group *group);
/* Returns 1 on a rank that is not a member. */
int ARMCI_Group_rank(ARMCI_Group *group, int *rank);
void ARMCI_Group_size(ARMCI_Group *group, int *size);
void ARMCI_Group_set_default(ARMCI_Group *group);
void ARMCI_Group_get_default(ARMCI_Group *group);
void ARMCI_Group_get_world(ARMCI_Group *group);
/* Returns a member's rank in the world. */
int ARMCI_Absolute_id(ARMCI_Group *group, int rank);

/* Memory. Each rank gives its own size, and `ptrs` gets every rank's block, or NULL for size 0. Only the caller's own may
 * be dereferenced. ARMCI_Malloc and ARMCI_Free span the world, whatever the default group. */

int ARMCI_Malloc(void **ptrs, armci_size_t bytes);
int ARMCI_Malloc_group(void **ptrs, armci_size_t bytes, ARMCI_Group *group);
int ARMCI_Free(void *ptr);
int ARMCI_Free_group(void *ptr, ARMCI_Group *group);
/* Private memory, which no other rank can reach. Unlike the blocks above, it outlasts ARMCI_Finalize. */
void *ARMCI_Malloc_local(armci_size_t bytes);
int ARMCI_Free_local(void *ptr);
/* `device` is a hint, and every block lies in the host's memory. */
int ARMCI_Malloc_memdev(void **ptrs, armci_size_t bytes, const char *device);
int ARMCI_Malloc_group_memdev(void **ptrs, armci_size_t bytes, ARMCI_Group *group, const char *device);
int ARMCI_Free_memdev(void *ptr);
/* Memory fences round a rank's plain accesses to its own block. */
void ARMCI_Access_begin(void *ptr);
void ARMCI_Access_end(void *ptr);
void ARMCI_Copy(void *src, void *dst, int bytes);
/* Both return 0: a neighbour's block cannot be dereferenced. */
int ARMCI_Uses_shm(void);
int ARMCI_Uses_shm_grp(ARMCI_Group *group);
/* The heap grows as it is used, so it has no size to set. */
void ARMCI_Set_shm_limit(unsigned long bytes);

/* Blocking transfers. On return a source is free, and a destination of the caller's is filled. One rank's operations on a
 * location take effect in the order of its calls. An accumulate is dst += scale * src, atomic among accumulates. */

enum ARMCI_Acc_e { ARMCI_ACC_INT, ARMCI_ACC_LNG, ARMCI_ACC_FLT, ARMCI_ACC_DBL, ARMCI_ACC_CPL, ARMCI_ACC_DCP };

int ARMCI_Put(void *src, void *dst, int bytes, int proc);
int ARMCI_Get(void *src, void *dst, int bytes, int proc);
int ARMCI_Acc(int datatype, void *scale, void *src, void *dst, int bytes, int proc);

int ARMCI_PutValueInt(int src, void *dst, int proc);
int ARMCI_PutValueLong(long src, void *dst, int proc);
int ARMCI_PutValueFloat(float src, void *dst, int proc);
int ARMCI_PutValueDouble(double src, void *dst, int proc);
int ARMCI_GetValueInt(void *src, int proc);
long ARMCI_GetValueLong(void *src, int proc);
float ARMCI_GetValueFloat(void *src, int proc);
double ARMCI_GetValueDouble(void *src, int proc);

/* There are `levels` strides and one more count. count[0] and all strides are in bytes. */
int ARMCI_PutS(void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int proc);
int ARMCI_GetS(void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int proc);
int ARMCI_AccS(int datatype, void *scale, void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels,
               int proc);

/* These pack a section of the caller's into `buf`, and unpack it. */
void armci_write_strided(void *ptr, int levels, int *stride, int *count, char *buf);
void armci_read_strided(void *ptr, int levels, int *stride, int *count, char *buf);

/* Segments of one length, each with its own address on both sides. */
typedef struct {
    void **src_ptr_array;
    void **dst_ptr_array;
    int bytes;
    int ptr_array_len;
} armci_giov_t;

int ARMCI_PutV(armci_giov_t *iov, int iov_len, int proc);
int ARMCI_GetV(armci_giov_t *iov, int iov_len, int proc);
int ARMCI_AccV(int datatype, void *scale, armci_giov_t *iov, int iov_len, int proc);

/* These store `value` in `flag` behind the data. The target may poll it with plain loads. */
int ARMCI_Put_flag(void *src, void *dst, int bytes, int *flag, int value, int proc);
int ARMCI_PutS_flag(void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int *flag, int value,
                    int proc);

enum ARMCI_Rmw_e { ARMCI_FETCH_AND_ADD, ARMCI_FETCH_AND_ADD_LONG, ARMCI_SWAP, ARMCI_SWAP_LONG };

/* Leaves the old value of *prem in *ploc. A swap takes the new one from there. It is atomic among its like. */
int ARMCI_Rmw(int op, void *ploc, void *prem, int value, int proc);

/* Non-blocking transfers. A handle stands for all that it was given since its last wait. It may be NULL. */

typedef struct armci_hdl_s {
    int opaque[2];
} armci_hdl_t;

void ARMCI_INIT_HANDLE(armci_hdl_t *handle);
/* Every handle aggregates, so these two change nothing. */
void ARMCI_SET_AGGREGATE_HANDLE(armci_hdl_t *handle);
void ARMCI_UNSET_AGGREGATE_HANDLE(armci_hdl_t *handle);

int ARMCI_NbPut(void *src, void *dst, int bytes, int proc, armci_hdl_t *handle);
int ARMCI_NbGet(void *src, void *dst, int bytes, int proc, armci_hdl_t *handle);
int ARMCI_NbAcc(int datatype, void *scale, void *src, void *dst, int bytes, int proc, armci_hdl_t *handle);
int ARMCI_NbPutValueInt(int src, void *dst, int proc, armci_hdl_t *handle);
int ARMCI_NbPutValueLong(long src, void *dst, int proc, armci_hdl_t *handle);
int ARMCI_NbPutValueFloat(float src, void *dst, int proc, armci_hdl_t *handle);
int ARMCI_NbPutValueDouble(double src, void *dst, int proc, armci_hdl_t *handle);
int ARMCI_NbPutS(void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int proc,
                 armci_hdl_t *handle);
int ARMCI_NbGetS(void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int proc,
                 armci_hdl_t *handle);
int ARMCI_NbAccS(int datatype, void *scale, void *src, int *src_stride, void *dst, int *dst_stride, int *count,
                 int levels, int proc, armci_hdl_t *handle);
int ARMCI_NbPutV(armci_giov_t *iov, int iov_len, int proc, armci_hdl_t *handle);
int ARMCI_NbGetV(armci_giov_t *iov, int iov_len, int proc, armci_hdl_t *handle);
int ARMCI_NbAccV(int datatype, void *scale, armci_giov_t *iov, int iov_len, int proc, armci_hdl_t *handle);

/* Completion. A wait frees the caller's buffers, and a fence completes operations at their target. */

int ARMCI_Wait(armci_hdl_t *handle);
/* Returns 0 if the handle's operations are complete, and else 1. */
int ARMCI_Test(armci_hdl_t *handle);
int ARMCI_WaitProc(int proc);
int ARMCI_WaitAll(void);
void ARMCI_Fence(int proc);
void ARMCI_AllFence(void);
/* ARMCI_AllFence, and then a barrier of the world. */
void ARMCI_Barrier(void);

/* Mutexes. Each rank creates its own number of them. An unlock completes the caller's operations first. */

int ARMCI_Create_mutexes(int count);
int ARMCI_Destroy_mutexes(void);
void ARMCI_Lock(int mutex, int proc);
void ARMCI_Unlock(int mutex, int proc);

/* Nodes. Each rank is one of its own, with the same number. */

enum armci_domain_e { ARMCI_DOMAIN_SMP };
typedef int armci_domain_t;

int armci_domain_count(armci_domain_t domain);
int armci_domain_my_id(armci_domain_t domain);
int armci_domain_id(armci_domain_t domain, int proc);
int armci_domain_nprocs(armci_domain_t domain, int id);
int armci_domain_glob_proc_id(armci_domain_t domain, int id, int index);
int armci_domain_same_id(armci_domain_t domain, int proc);
int ARMCI_Same_node(int proc);

/* Each routine is weak, and has a twin for profilers: PARMCI_Put for ARMCI_Put, and parmci_msg_barrier for its like. */
#define FERRITE_TWIN(name) extern __typeof__(ARMCI_##name) PARMCI_##name;
#define FERRITE_TWINS(a, b, c, d) FERRITE_TWIN(a) FERRITE_TWIN(b) FERRITE_TWIN(c) FERRITE_TWIN(d)
FERRITE_TWINS(Init, Init_args, Init_thread, Init_thread_comm)
FERRITE_TWINS(Init_mpi_comm, Initialized, Finalize, Cleanup)
FERRITE_TWINS(Error, Group_create, Group_create_child, Group_free)
FERRITE_TWINS(Group_rank, Group_size, Group_set_default, Group_get_default)
FERRITE_TWINS(Group_get_world, Absolute_id, Malloc, Malloc_group)
FERRITE_TWINS(Free, Free_group, Malloc_local, Free_local)
FERRITE_TWINS(Malloc_memdev, Malloc_group_memdev, Free_memdev, Access_begin)
FERRITE_TWINS(Access_end, Copy, Uses_shm, Uses_shm_grp)
FERRITE_TWINS(Set_shm_limit, Put, Get, Acc)
FERRITE_TWINS(PutValueInt, PutValueLong, PutValueFloat, PutValueDouble)
FERRITE_TWINS(GetValueInt, GetValueLong, GetValueFloat, GetValueDouble)
FERRITE_TWINS(PutS, GetS, AccS, PutV)
FERRITE_TWINS(GetV, AccV, Put_flag, PutS_flag)
FERRITE_TWINS(Rmw, INIT_HANDLE, SET_AGGREGATE_HANDLE, UNSET_AGGREGATE_HANDLE)
FERRITE_TWINS(NbPutValueInt, NbPutValueLong, NbPutValueFloat, NbPutValueDouble)
FERRITE_TWINS(NbPut, NbGet, NbAcc, NbPutS)
FERRITE_TWINS(NbGetS, NbAccS, NbPutV, NbGetV)
FERRITE_TWINS(NbAccV, Wait, Test, WaitProc)
FERRITE_TWINS(WaitAll, Fence, AllFence, Barrier)
FERRITE_TWINS(Create_mutexes, Destroy_mutexes, Lock, Unlock)
FERRITE_TWIN(Same_node)
#undef FERRITE_TWINS
#undef FERRITE_TWIN

#ifdef __cplusplus
}
#endif

#include "message.h"

#endif
