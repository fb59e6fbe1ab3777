/* What the tests of ARMCI share. All are scenarios, since MPI and ARMCI start them and OpenSHMEM does not. */
#include "../cases.h"

#include <armcix.h>

/* Sets `me`, `n_pes`, `left` and `right` from ARMCI's world. */
void learn_ranks(void);
/* Starts MPI and ARMCI, and ends them. */
void start_ranks(void);
void end_ranks(void);
/* A zeroed block on each rank. Returns the table of pointers, which `free_blocks` frees. Collective. */
char **blocks_of(size_t bytes);
void free_blocks(char **blocks);

#define STEP(name) (doing(#name), name(), ARMCI_Barrier())
