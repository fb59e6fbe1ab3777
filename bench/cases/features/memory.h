/* Allocating and freeing. */
enum { UNUSED, USED, ZEROED, ALIGNED, GROWN };

static double allocate(long n, size_t bytes) {
    TIMED_TOGETHER(
        volatile char *block = variant == ZEROED    ? shmem_calloc(bytes, 1)
                               : variant == ALIGNED ? shmem_align(4 * KIB, bytes)
                                                    : shmem_malloc(bytes);
        check(block != NULL, "the symmetric heap is too small");
        check(variant != ZEROED || !block[bytes - 1], "calloc");
        check(variant != ALIGNED || (uintptr_t)block % (4 * KIB) == 0, "align");
        block[bytes - 1] = 1;
        for (size_t at = 0; variant == USED && at < bytes; at += 4 * KIB) block[at] = 1;
        if (variant == GROWN) block = shmem_realloc((void *)block, 2 * bytes);
        check(block && block[bytes - 1] == 1, "a block's contents");
        shmem_free((void *)block));
    return took;
}

#define MEMORY_CASES                                                                                        \
    {"malloc", allocate, UNUSED, {64, 256 * MIB, 4}}, {"malloc-used", allocate, USED, {MIB, 256 * MIB, 4}}, \
    {"calloc", allocate, ZEROED, {64, 64 * MIB, 16}}, {"align", allocate, ALIGNED, {100, 100, 2}},          \
    {"realloc", allocate, GROWN, {64, 4 * MIB, 256}}
