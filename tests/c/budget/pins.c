/* Large blocks, which the adapter pins whole. */
#include "measure.h"

CASE(large_block) {
    const size_t length = 64 * MIB;
    start_counting(false);
    void *block = shmem_malloc(length);
    stop_counting();
    report(length, block != NULL);
    shmem_free(block);
}

static size_t bytes_on_huge_pages(void) { return figure_in("/proc/self/smaps_rollup", "ShmemPmdMapped"); }

CASE(pinned_pages) {
    const size_t length = 520 * MIB, reached = 128 * MIB;
    /* A small block shows whether this kernel gives shared memory huge pages. */
    memset(symmetric(4 * MIB), 1, 4 * MIB);
    const bool has_huge_pages = bytes_on_huge_pages() > 0;
    char *block = shmem_malloc(length);
    CHECK(block);
    /* Stripes register chunks of the block with the second adapter too. */
    for (int round = 0; round < 2; round++) {
        if (me == 0) shmem_putmem(block, block + length - reached, reached, 1);
        shmem_barrier_all();
    }
    CHECK(resident_bytes(block, reached) == reached);
    /* Memory that is short or scattered gives fewer. */
    if (has_huge_pages) CHECK(bytes_on_huge_pages() > reached / 2);
    shmem_free(block);
    /* The heap keeps 32 MiB for reuse, and the chunks at the block's two ends stay pinned. */
    for (int wait = 0; wait < 100 && resident_bytes(block, length) > 64 * MIB; wait++) usleep(50000);
    CHECK(resident_bytes(block, length) <= 64 * MIB);
}

CASE(refused_block) {
    const size_t length = 520 * MIB;
    char *block = shmem_malloc(length);
    CHECK(block && resident_bytes(block, length) <= 32 * MIB);
    shmem_free(block);
}
