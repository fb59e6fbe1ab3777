/* Every family of standard routines. Where a library stops at OpenSHMEM 1.4, a case does what its users would. */
#include "with_shmem.h"

#include "pattern.h"

#define HAS_1_5 (SHMEM_MAJOR_VERSION > 1 || SHMEM_MINOR_VERSION >= 5)
#define HAS_1_6 (SHMEM_MAJOR_VERSION > 1 || SHMEM_MINOR_VERSION >= 6)
/* Elements touched by the cases on single elements. */
#define WINDOW 1024

/* Each is `buffer_bytes` long. */
static char *source, *dest;
static size_t buffer_bytes;

#include "features/atomics.h"
#include "features/collectives.h"
#include "features/memory.h"
#include "features/transfers.h"

static const struct timed_case cases[] = {TRANSFER_CASES, ATOMIC_CASES, COLLECTIVE_CASES, MEMORY_CASES};

static void set_up(void) {
    start();
    buffer_bytes = npes == 2 ? 256 * MIB : 64 * MIB;
    source = symmetric(buffer_bytes), dest = symmetric(buffer_bytes);
    set_up_teams();
}

MAIN(cases, set_up, finish)
