#include "ranks.h"

void learn_ranks(void) {
    me = armci_msg_me();
    n_pes = armci_msg_nproc();
    left = (me + n_pes - 1) % n_pes;
    right = (me + 1) % n_pes;
}

void start_ranks(void) {
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(ARMCI_Init(), 0);
    learn_ranks();
}

void end_ranks(void) {
    CHECK_EQUAL(ARMCI_Finalize(), 0);
    MPI_Finalize();
}

char **blocks_of(size_t bytes) {
    char **blocks = calloc(n_pes, sizeof *blocks);
    CHECK_EQUAL(ARMCI_Malloc((void **)blocks, bytes), 0);
    if (bytes) memset(blocks[me], 0, bytes);
    ARMCI_Barrier();
    return blocks;
}

void free_blocks(char **blocks) {
    CHECK_EQUAL(ARMCI_Free(blocks[me]), 0);
    free(blocks);
}
