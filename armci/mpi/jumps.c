/* The routines that need nothing of MPI. Each is one jump into libshmem, so the tools find the program's call site. They
 * are not libshmem's own names, so that an OpenSHMEM program may go on using another ARMCI. */
#include <stdatomic.h>
#include <string.h>

#include "core.h"

#define JUMP(prefix, type, name, parameters, arguments)                                                                \
    type ferrite_##name parameters;                                                                                    \
    TWIN(prefix, type, name, parameters) { return ferrite_##name arguments; }
#define JUMP_VOID(prefix, name, parameters, arguments)                                                                 \
    void ferrite_##name parameters;                                                                                    \
    TWIN(prefix, void, name, parameters) { ferrite_##name arguments; }

JUMP_VOID(P, ARMCI_Error, (const char *message, int code), (message, code))
JUMP(P, int, ARMCI_Malloc, (void **ptrs, armci_size_t bytes), (ptrs, bytes))
JUMP(P, int, ARMCI_Free, (void *ptr), (ptr))
JUMP(P, void *, ARMCI_Malloc_local, (armci_size_t bytes), (bytes))
JUMP(P, int, ARMCI_Free_local, (void *ptr), (ptr))
JUMP(P, int, ARMCI_Put, (void *src, void *dst, int bytes, int proc), (src, dst, bytes, proc))
JUMP(P, int, ARMCI_Get, (void *src, void *dst, int bytes, int proc), (src, dst, bytes, proc))
JUMP(P, int, ARMCI_Acc, (int datatype, void *scale, void *src, void *dst, int bytes, int proc),
     (datatype, scale, src, dst, bytes, proc))
JUMP(P, int, ARMCI_PutValueInt, (int src, void *dst, int proc), (src, dst, proc))
JUMP(P, int, ARMCI_PutValueLong, (long src, void *dst, int proc), (src, dst, proc))
JUMP(P, int, ARMCI_PutValueFloat, (float src, void *dst, int proc), (src, dst, proc))
JUMP(P, int, ARMCI_PutValueDouble, (double src, void *dst, int proc), (src, dst, proc))
JUMP(P, int, ARMCI_GetValueInt, (void *src, int proc), (src, proc))
JUMP(P, long, ARMCI_GetValueLong, (void *src, int proc), (src, proc))
JUMP(P, float, ARMCI_GetValueFloat, (void *src, int proc), (src, proc))
JUMP(P, double, ARMCI_GetValueDouble, (void *src, int proc), (src, proc))
JUMP(P, int, ARMCI_PutS, (void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int proc),
     (src, src_stride, dst, dst_stride, count, levels, proc))
JUMP(P, int, ARMCI_GetS, (void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int proc),
     (src, src_stride, dst, dst_stride, count, levels, proc))
JUMP(P, int, ARMCI_AccS,
     (int datatype, void *scale, void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels,
      int proc),
     (datatype, scale, src, src_stride, dst, dst_stride, count, levels, proc))
JUMP_VOID(p, armci_write_strided, (void *ptr, int levels, int *stride, int *count, char *buf),
          (ptr, levels, stride, count, buf))
JUMP_VOID(p, armci_read_strided, (void *ptr, int levels, int *stride, int *count, char *buf),
          (ptr, levels, stride, count, buf))
JUMP(P, int, ARMCI_PutV, (armci_giov_t *iov, int iov_len, int proc), (iov, iov_len, proc))
JUMP(P, int, ARMCI_GetV, (armci_giov_t *iov, int iov_len, int proc), (iov, iov_len, proc))
JUMP(P, int, ARMCI_AccV, (int datatype, void *scale, armci_giov_t *iov, int iov_len, int proc),
     (datatype, scale, iov, iov_len, proc))
JUMP(P, int, ARMCI_Put_flag, (void *src, void *dst, int bytes, int *flag, int value, int proc),
     (src, dst, bytes, flag, value, proc))
JUMP(P, int, ARMCI_PutS_flag,
     (void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int *flag, int value, int proc),
     (src, src_stride, dst, dst_stride, count, levels, flag, value, proc))
JUMP(P, int, ARMCI_Rmw, (int op, void *ploc, void *prem, int value, int proc), (op, ploc, prem, value, proc))
JUMP_VOID(P, ARMCI_INIT_HANDLE, (armci_hdl_t *handle), (handle))
JUMP(P, int, ARMCI_NbPut, (void *src, void *dst, int bytes, int proc, armci_hdl_t *handle),
     (src, dst, bytes, proc, handle))
JUMP(P, int, ARMCI_NbGet, (void *src, void *dst, int bytes, int proc, armci_hdl_t *handle),
     (src, dst, bytes, proc, handle))
JUMP(P, int, ARMCI_NbAcc, (int datatype, void *scale, void *src, void *dst, int bytes, int proc, armci_hdl_t *handle),
     (datatype, scale, src, dst, bytes, proc, handle))
JUMP(P, int, ARMCI_NbPutS,
     (void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int proc, armci_hdl_t *handle),
     (src, src_stride, dst, dst_stride, count, levels, proc, handle))
JUMP(P, int, ARMCI_NbGetS,
     (void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels, int proc, armci_hdl_t *handle),
     (src, src_stride, dst, dst_stride, count, levels, proc, handle))
JUMP(P, int, ARMCI_NbAccS,
     (int datatype, void *scale, void *src, int *src_stride, void *dst, int *dst_stride, int *count, int levels,
      int proc, armci_hdl_t *handle),
     (datatype, scale, src, src_stride, dst, dst_stride, count, levels, proc, handle))
JUMP(P, int, ARMCI_NbPutV, (armci_giov_t *iov, int iov_len, int proc, armci_hdl_t *handle),
     (iov, iov_len, proc, handle))
JUMP(P, int, ARMCI_NbGetV, (armci_giov_t *iov, int iov_len, int proc, armci_hdl_t *handle),
     (iov, iov_len, proc, handle))
JUMP(P, int, ARMCI_NbAccV, (int datatype, void *scale, armci_giov_t *iov, int iov_len, int proc, armci_hdl_t *handle),
     (datatype, scale, iov, iov_len, proc, handle))
JUMP(P, int, ARMCI_Wait, (armci_hdl_t *handle), (handle))
JUMP(P, int, ARMCI_Test, (armci_hdl_t *handle), (handle))
JUMP(P, int, ARMCI_WaitProc, (int proc), (proc))
JUMP(P, int, ARMCI_WaitAll, (void), ())
JUMP_VOID(P, ARMCI_Fence, (int proc), (proc))
JUMP_VOID(P, ARMCI_AllFence, (void), ())
JUMP_VOID(P, ARMCI_Barrier, (void), ())
JUMP(P, int, ARMCI_Create_mutexes, (int count), (count))
JUMP(P, int, ARMCI_Destroy_mutexes, (void), ())
JUMP_VOID(P, ARMCI_Lock, (int mutex, int proc), (mutex, proc))
JUMP_VOID(P, ARMCI_Unlock, (int mutex, int proc), (mutex, proc))
JUMP(p, int, armci_domain_count, (armci_domain_t domain), (domain))
JUMP(p, int, armci_domain_my_id, (armci_domain_t domain), (domain))
JUMP(p, int, armci_domain_id, (armci_domain_t domain, int proc), (domain, proc))
JUMP(p, int, armci_domain_nprocs, (armci_domain_t domain, int id), (domain, id))
JUMP(p, int, armci_domain_glob_proc_id, (armci_domain_t domain, int id, int index), (domain, id, index))
JUMP(p, int, armci_domain_same_id, (armci_domain_t domain, int proc), (domain, proc))
JUMP(P, int, ARMCI_Same_node, (int proc), (proc))
JUMP(p, int, armci_msg_me, (void), ())
JUMP(p, int, armci_msg_nproc, (void), ())
JUMP_VOID(p, armci_msg_abort, (int code), (code))
JUMP_VOID(p, armci_msg_bintree, (int scope, int *root, int *up, int *left, int *right), (scope, root, up, left, right))
JUMP_VOID(p, armci_msg_barrier, (void), ())
JUMP_VOID(p, armci_msg_bcast, (void *buffer, int len, int root), (buffer, len, root))
JUMP_VOID(p, armci_msg_brdcst, (void *buffer, int len, int root), (buffer, len, root))
JUMP_VOID(p, armci_msg_bcast_scope, (int scope, void *buffer, int len, int root), (scope, buffer, len, root))
JUMP_VOID(p, armci_msg_igop, (int *x, int n, char *op), (x, n, op))
JUMP_VOID(p, armci_msg_lgop, (long *x, int n, char *op), (x, n, op))
JUMP_VOID(p, armci_msg_llgop, (long long *x, int n, char *op), (x, n, op))
JUMP_VOID(p, armci_msg_fgop, (float *x, int n, char *op), (x, n, op))
JUMP_VOID(p, armci_msg_dgop, (double *x, int n, char *op), (x, n, op))
JUMP_VOID(p, armci_msg_gop_scope, (int scope, void *x, int n, char *op, int type), (scope, x, n, op, type))
JUMP_VOID(p, armci_msg_reduce, (void *x, int n, char *op, int type), (x, n, op, type))
JUMP_VOID(p, armci_msg_reduce_scope, (int scope, void *x, int n, char *op, int type), (scope, x, n, op, type))
JUMP_VOID(p, armci_msg_sel, (void *x, int n, char *op, int type, int contribute), (x, n, op, type, contribute))
JUMP_VOID(p, armci_msg_sel_scope, (int scope, void *x, int n, char *op, int type, int contribute),
          (scope, x, n, op, type, contribute))
JUMP(P, int, ARMCIX_Destroy_mutexes_hdl, (armcix_mutex_hdl_t set), (set))
JUMP_VOID(P, ARMCIX_Lock_hdl, (armcix_mutex_hdl_t set, int mutex, int proc), (set, mutex, proc))
JUMP(P, int, ARMCIX_Trylock_hdl, (armcix_mutex_hdl_t set, int mutex, int proc), (set, mutex, proc))
JUMP_VOID(P, ARMCIX_Unlock_hdl, (armcix_mutex_hdl_t set, int mutex, int proc), (set, mutex, proc))
JUMP_VOID(P, ARMCIX_Progress, (void), ())

/* A value is copied at once, so its handle has nothing to wait for. */
#define NB_PUT_VALUE(name, type)                                                                                       \
    int ferrite_##name(type src, void *dst, int proc);                                                                 \
    ROUTINE(int, name, (type src, void *dst, int proc, armci_hdl_t *handle)) {                                         \
        (void)handle;                                                                                                  \
        return ferrite_##name(src, dst, proc);                                                                         \
    }
NB_PUT_VALUE(ARMCI_NbPutValueInt, int)
NB_PUT_VALUE(ARMCI_NbPutValueLong, long)
NB_PUT_VALUE(ARMCI_NbPutValueFloat, float)
NB_PUT_VALUE(ARMCI_NbPutValueDouble, double)

/* The layout of an ARMCI_Group depends on the MPI, so these pass its id on. */

int ferrite_ARMCI_Absolute_id(group_id group, int rank);
ROUTINE(int, ARMCI_Absolute_id, (ARMCI_Group *group, int rank)) {
    return ferrite_ARMCI_Absolute_id(id_of("ARMCI_Absolute_id", group), rank);
}

int ferrite_ARMCI_Malloc_group(void **ptrs, armci_size_t bytes, group_id group);
ROUTINE(int, ARMCI_Malloc_group, (void **ptrs, armci_size_t bytes, ARMCI_Group *group)) {
    return ferrite_ARMCI_Malloc_group(ptrs, bytes, id_of("ARMCI_Malloc_group", group));
}

int ferrite_ARMCI_Free_group(void *ptr, group_id group);
ROUTINE(int, ARMCI_Free_group, (void *ptr, ARMCI_Group *group)) {
    return ferrite_ARMCI_Free_group(ptr, id_of("ARMCI_Free_group", group));
}

void ferrite_armci_msg_group_barrier(group_id group);
LOWER_CASE_ROUTINE(void, armci_msg_group_barrier, (ARMCI_Group *group)) {
    ferrite_armci_msg_group_barrier(id_of("armci_msg_group_barrier", group));
}

void ferrite_armci_msg_group_bcast_scope(int scope, void *buffer, int len, int root, group_id group);
LOWER_CASE_ROUTINE(void, armci_msg_group_bcast_scope, (int scope, void *buffer, int len, int root,
                   ARMCI_Group *group)) {
    ferrite_armci_msg_group_bcast_scope(scope, buffer, len, root, id_of("armci_msg_group_bcast_scope", group));
}

void ferrite_armci_msg_group_igop(int *x, int n, char *op, group_id group);
LOWER_CASE_ROUTINE(void, armci_msg_group_igop, (int *x, int n, char *op, ARMCI_Group *group)) {
    ferrite_armci_msg_group_igop(x, n, op, id_of("armci_msg_group_igop", group));
}

void ferrite_armci_msg_group_lgop(long *x, int n, char *op, group_id group);
LOWER_CASE_ROUTINE(void, armci_msg_group_lgop, (long *x, int n, char *op, ARMCI_Group *group)) {
    ferrite_armci_msg_group_lgop(x, n, op, id_of("armci_msg_group_lgop", group));
}

void ferrite_armci_msg_group_llgop(long long *x, int n, char *op, group_id group);
LOWER_CASE_ROUTINE(void, armci_msg_group_llgop, (long long *x, int n, char *op, ARMCI_Group *group)) {
    ferrite_armci_msg_group_llgop(x, n, op, id_of("armci_msg_group_llgop", group));
}

void ferrite_armci_msg_group_fgop(float *x, int n, char *op, group_id group);
LOWER_CASE_ROUTINE(void, armci_msg_group_fgop, (float *x, int n, char *op, ARMCI_Group *group)) {
    ferrite_armci_msg_group_fgop(x, n, op, id_of("armci_msg_group_fgop", group));
}

void ferrite_armci_msg_group_dgop(double *x, int n, char *op, group_id group);
LOWER_CASE_ROUTINE(void, armci_msg_group_dgop, (double *x, int n, char *op, ARMCI_Group *group)) {
    ferrite_armci_msg_group_dgop(x, n, op, id_of("armci_msg_group_dgop", group));
}

void ferrite_armci_msg_group_gop_scope(int scope, void *x, int n, char *op, int type, group_id group);
LOWER_CASE_ROUTINE(void, armci_msg_group_gop_scope, (int scope, void *x, int n, char *op, int type,
                   ARMCI_Group *group)) {
    ferrite_armci_msg_group_gop_scope(scope, x, n, op, type, id_of("armci_msg_group_gop_scope", group));
}

armcix_mutex_hdl_t ferrite_ARMCIX_Create_mutexes_hdl(int count, group_id group);
ROUTINE(armcix_mutex_hdl_t, ARMCIX_Create_mutexes_hdl, (int count, ARMCI_Group *group)) {
    return ferrite_ARMCIX_Create_mutexes_hdl(count, id_of("ARMCIX_Create_mutexes_hdl", group));
}

/* armci.h says why the rest have so little to do. */

ROUTINE(int, ARMCI_Malloc_memdev, (void **ptrs, armci_size_t bytes, const char *device)) {
    (void)device;
    return PARMCI_Malloc(ptrs, bytes);
}

ROUTINE(int, ARMCI_Malloc_group_memdev, (void **ptrs, armci_size_t bytes, ARMCI_Group *group, const char *device)) {
    (void)device;
    return PARMCI_Malloc_group(ptrs, bytes, group);
}

ROUTINE(int, ARMCI_Free_memdev, (void *ptr)) { return PARMCI_Free(ptr); }

/* The fences pair with the one in another rank's ARMCI_Fence. */
ROUTINE(void, ARMCI_Access_begin, (void *ptr)) { (void)ptr, atomic_thread_fence(memory_order_seq_cst); }
ROUTINE(void, ARMCI_Access_end, (void *ptr)) { (void)ptr, atomic_thread_fence(memory_order_seq_cst); }

ROUTINE(void, ARMCI_Copy, (void *src, void *dst, int bytes)) {
    if (bytes < 0) ferrite_armci_refuse("ARMCI_Copy", "bytes is negative: check whether it has overflowed");
    memmove(dst, src, bytes);
}

ROUTINE(int, ARMCI_Uses_shm, (void)) { return 0; }
ROUTINE(int, ARMCI_Uses_shm_grp, (ARMCI_Group *group)) { return (void)group, 0; }
ROUTINE(void, ARMCI_Set_shm_limit, (unsigned long bytes)) { (void)bytes; }
ROUTINE(void, ARMCI_Cleanup, (void)) {}
ROUTINE(void, ARMCI_SET_AGGREGATE_HANDLE, (armci_hdl_t *handle)) { (void)handle; }
ROUTINE(void, ARMCI_UNSET_AGGREGATE_HANDLE, (armci_hdl_t *handle)) { (void)handle; }
