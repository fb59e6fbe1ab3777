/* Ferrite's extensions to OpenSHMEM. */
#ifndef FERRITE_SHMEMX_H
#define FERRITE_SHMEMX_H

#include "shmem.h"
@CONSTANTS@

#ifdef __cplusplus
extern "C" {
#endif

/* Gathers `bytes` bytes from every PE into `all`, in the order of their ranks. Returns 0 on success. */
typedef int (*shmemx_allgather_t)(const void *mine, void *all, size_t bytes, void *user);

/* Ends the whole job. It may be called from any thread. */
typedef void (*shmemx_abort_t)(int status, void *user);

/* Sets left[i] to left[i] op right[i], for every i below nelems. It must not call the library. */
typedef void (*shmemx_operator_t)(void *left, const void *right, size_t nelems, void *user);
@ROUTINES@

#ifdef __cplusplus
}
#endif

#ifdef FERRITE_C11
@GENERICS@
#endif
#endif
