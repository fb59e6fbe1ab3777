/* Ferrite's extensions to OpenSHMEM. */
#ifndef FERRITE_SHMEMX_H
#define FERRITE_SHMEMX_H

#if defined(__GNUC__) && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include "shmem.h"
@CONSTANTS@

#ifdef __cplusplus
extern "C" {
#endif

/* Fortran's 15 dimensions, and one for the bytes of an element. */
#define SHMEMX_MAX_DIMS 16

typedef struct ferrite_request *shmemx_request_t;
typedef struct ferrite_grid *shmemx_grid_t;
typedef struct ferrite_halo *shmemx_halo_t;
typedef struct ferrite_channel *shmemx_channel_t;
#define SHMEMX_REQUEST_NULL ((shmemx_request_t)0)
#define SHMEMX_GRID_INVALID ((shmemx_grid_t)0)
#define SHMEMX_HALO_INVALID ((shmemx_halo_t)0)
#define SHMEMX_CHANNEL_INVALID ((shmemx_channel_t)0)

/* A section that each PE sends from `source` to its neighbour at `shift`, and receives in `dest` from the one opposite.
 * Its elements have `size` bytes, and the rest is as for shmemx_put_nd. */
typedef struct {
    int shift[SHMEMX_MAX_DIMS];
    void *dest;
    const void *source;
    size_t size;
    int ndims;
    size_t counts[SHMEMX_MAX_DIMS];
    ptrdiff_t dst[SHMEMX_MAX_DIMS], sst[SHMEMX_MAX_DIMS];
} shmemx_face_t;

/* Gathers `bytes` bytes from every PE into `all`, in the order of their ranks. Returns 0 on success. */
typedef int (*shmemx_allgather_t)(const void *mine, void *all, size_t bytes, void *user);

/* Ends the whole job. It may be called from any thread. */
typedef void (*shmemx_abort_t)(int status, void *user);

/* Handles a message of a channel from the member `from`. The message is valid until it returns. */
typedef void (*shmemx_handler_t)(const void *message, size_t bytes, int from, void *user);

/* Sets left[i] to left[i] op right[i], for every i below nelems. It must not call the library. */
typedef void (*shmemx_operator_t)(void *left, const void *right, size_t nelems, void *user);
@ROUTINES@

#ifdef __cplusplus
}
#endif

#ifdef FERRITE_C11
@GENERICS@
#endif

#if defined(__cplusplus) && __cplusplus >= 201103L
extern "C++" {
@OVERLOADS@
}
#endif

/* Sandia OpenSHMEM's and Open MPI's earlier names for what is now standard. */
#define SHMEMX_TEAM_NODE SHMEM_TEAM_SHARED
@ALIASES@
#endif
