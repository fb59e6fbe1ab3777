/* The profiling interface: each routine of shmem.h under a second name. */
#ifndef FERRITE_PSHMEM_H
#define FERRITE_PSHMEM_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif

@TWINS@
FERRITE_API void pshmem_pcontrol(int level, ...);

#ifdef __cplusplus
}
#endif

#endif
