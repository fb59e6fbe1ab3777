/* Plain stores outside the heap's blocks. Each scenario prints the place of its allocation, and then that of the store. */
#include "../tools/place.h"

#define STRAY(name)                                                                                                    \
    static void name(void);                                                                                            \
    SCENARIO(name) {                                                                                                   \
        start();                                                                                                       \
        name();                                                                                                        \
        shmem_finalize();                                                                                              \
    }                                                                                                                  \
    static void name(void)

/* The compiler knows the sizes of blocks, and must not know the index. */
static char *byte(void *block, long index) {
    char *volatile hidden = block;
    return hidden + index;
}

STRAY(one_byte_past) {
    void *block = AT(shmem_malloc(13));
    AT(*byte(block, 13) = 0);
    shmem_free(block);
}

STRAY(before_the_first_block) {
    void *block = AT(shmem_calloc(4, 8));
    AT(*byte(block, -1) = 0);
}

STRAY(before_an_aligned_block) {
    void *block = AT(shmem_align(4096, 100));
    CHECK_EQUAL((uintptr_t)block % 4096, 0);
    AT(*byte(block, -8) = 0);
}

STRAY(after_free) {
    void *block = AT(shmem_malloc(64)), *stale = byte(block, 0);
    shmem_free(block);
    CHECK(shmem_malloc(64));
    AT(*byte(stale, 8) = 0);
}

STRAY(after_realloc) {
    void *block = AT(shmem_malloc(64)), *stale = byte(block, 0);
    CHECK(shmem_realloc(block, 128));
    AT(*byte(stale, 8) = 0);
}

STRAY(past_a_shrunk_block) {
    void *block = AT(shmem_realloc(shmem_malloc(128), 24));
    AT(*byte(block, 24) = 0);
}

STRAY(past_a_local_block) {
    void *block = AT(shmemx_local_malloc(40));
    AT(*byte(block, 40) = 0);
    shmemx_local_free(block);
}

STRAY(past_a_team_block) {
    void *block = AT(shmemx_team_malloc(SHMEM_TEAM_WORLD, 40));
    AT(*byte(block, 47) = 0);
    shmemx_team_free(SHMEM_TEAM_WORLD, block);
}

/* Other PEs fill whole blocks, of odd sizes and in memory that has been used before. */
CASE(whole_blocks) {
    char source[1000];
    for (size_t size = 1; size < 600; size += 2) {
        char *block = size % 3 ? shmem_malloc(size) : shmem_calloc(size, 1);
        fill(source, size, size);
        shmem_putmem(block, source, size, right);
        block = shmem_realloc(block, size + size % 5);
        CHECK_FILLED(block, size, size);
        shmem_free(block);
    }
}
