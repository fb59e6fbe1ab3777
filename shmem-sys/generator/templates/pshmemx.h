/* The profiling interface: each routine of shmemx.h under a second name. */
#ifndef FERRITE_PSHMEMX_H
#define FERRITE_PSHMEMX_H

#include "pshmem.h"
#include "shmemx.h"

#ifdef __cplusplus
extern "C" {
#endif

@TWINS@

#ifdef __cplusplus
}
#endif

#endif
