/* The symmetric heap. */
#include "../cases.h"

struct block {
    char *start;
    size_t length;
    uint64_t tag;
};

/* A block's contents come from the left neighbour, with no barrier after the allocation but its own. */
static void stamp(struct block *block, char *scratch) {
    block->tag = draw(SIZE_MAX);
    fill(scratch, block->length, block->tag);
    shmem_putmem(block->start, scratch, block->length, right);
}

CASE(random_allocations_keep_their_contents) {
    struct block blocks[24] = {0};
    size_t most = largest() / 2;
    char *scratch = malloc(most + 1);
    for (int round = 0; round < rounds(200); round++) {
        struct block *block = &blocks[draw(LENGTH(blocks))];
        size_t length = 1 + draw_length(most), alignment = 16, way = draw(4);
        doing("round %d, way %zu, %zu bytes after %zu", round, way, length, block->length);
        if (block->start && way < 2) {
            shmem_barrier_all();
            CHECK_FILLED(block->start, block->length, block->tag);
            shmem_free(block->start);
            *block = (struct block){0};
            continue;
        }
        if (block->start) {
            /* The put that stamped it may still be on its way. */
            CHECK(block->start = shmem_realloc(block->start, length));
            CHECK_FILLED(block->start, length < block->length ? length : block->length, block->tag);
            shmem_sync_all();
        } else if (way == 0) {
            CHECK(block->start = shmem_calloc(length, 1));
            CHECK_EQUAL(run_length(block->start, length, 0), length);
            shmem_sync_all();
        } else {
            CHECK(block->start = way == 1 ? shmem_align(alignment <<= draw(12), length) : shmem_malloc(length));
        }
        block->length = length;
        CHECK_EQUAL((uintptr_t)block->start % alignment, 0);
        for (struct block *other = blocks; other < blocks + LENGTH(blocks); other++)
            CHECK(other == block || other->start >= block->start + length ||
                  other->start + other->length <= block->start);
        stamp(block, scratch);
    }
    shmem_barrier_all();
    for (struct block *block = blocks; block < blocks + LENGTH(blocks); block++) {
        if (block->start) CHECK_FILLED(block->start, block->length, block->tag);
        shmem_free(block->start);
    }
    free(scratch);
}

CASE(the_heap_has_one_address) {
    void **self = symmetric(sizeof *self), *theirs;
    *self = self;
    shmem_barrier_all();
    shmem_getmem(&theirs, self, sizeof theirs, right);
    CHECK(theirs == self);
}

CASE(every_alignment) {
    for (size_t alignment = 2; alignment <= 8 * MIB; alignment *= 2) {
        char *block = shmem_align(alignment, 3);
        CHECK(block && (uintptr_t)block % alignment == 0 && (uintptr_t)block % 16 == 0);
        shmem_char_p(block + 2, 1, right);
        shmem_free(block);
    }
}

/* A late PE must not clear its block after a quick one has written to it. */
CASE(calloc_clears_before_anyone_returns) {
    for (int late = 0; late < n_pes; late++) {
        if (me == late) usleep(2000);
        long *words = shmem_calloc(1000, sizeof *words);
        shmem_long_p(&words[999], 1, right);
        shmem_barrier_all();
        CHECK(words[999] == 1 && words[0] == 0);
        words[0] = 5;
        shmem_free(words);
    }
}

CASE(free_waits_for_late_readers) {
    char *block = shmem_malloc(largest());
    block[largest() / 2] = 7;
    shmem_barrier_all();
    if (me == 0) usleep(20000);
    CHECK_EQUAL(shmem_char_g(&block[largest() / 2], right), 7);
    shmem_free(block);
}

/* One PE alone makes these calls, so a barrier in any of them would be out of step. */
CASE(empty_requests_are_local) {
    if (me != 0) return;
    CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_calloc(8, 0) && !shmem_align(64, 0));
    CHECK(!shmem_malloc_with_hints(0, 0));
    shmem_free(NULL);
}

CASE(other_ways_to_allocate) {
    long *blocks[] = {shmem_realloc(NULL, 8), shmalloc(8), shmemalign(256, 8), shrealloc(shmalloc(1), 8),
                      shmem_malloc_with_hints(8, SHMEM_MALLOC_ATOMICS_REMOTE | SHMEM_MALLOC_SIGNAL_REMOTE)};
    CHECK_EQUAL((uintptr_t)blocks[2] % 256, 0);
    for (size_t i = 0; i < LENGTH(blocks); i++) shmem_long_atomic_set(blocks[i], i, right);
    shmem_barrier_all();
    for (size_t i = 0; i < LENGTH(blocks); i++) CHECK_EQUAL(*blocks[i], i);
    CHECK(shmem_realloc(blocks[0], 0) == NULL);
    for (size_t i = 1; i < LENGTH(blocks); i++) shfree(blocks[i]);
}

CASE(a_failed_allocation_leaves_the_heap_usable) {
    fail_an_allocation_quietly();
    char *block = symmetric(100);
    fill(block, 100, me);
    size_t sizes[] = {(size_t)1 << 50, SIZE_MAX / 2, SIZE_MAX - 15, SIZE_MAX};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        doing("%zu bytes", sizes[i]);
        CHECK(!shmem_malloc(sizes[i]) && !shmem_align(4096, sizes[i]) && !shmem_realloc(block, sizes[i]));
        CHECK(!shmem_calloc(sizes[i], 1 << 14));
    }
    char *next = symmetric(100);
    shmem_getmem(next, block, 100, right);
    CHECK_FILLED(next, 100, right);
}

/* Providers that pin memory get the heap in pieces, whose edges these transfers must cross. */
CASE(transfers_span_a_growing_heap) {
    size_t length = 8 * largest();
    for (int round = 0; round < 2; round++) {
        char *block = symmetric(length), *local = malloc(length);
        fill(local, length, mix(round, me));
        shmem_putmem(block, local, length, right);
        shmem_barrier_all();
        shmem_getmem(local, block, length, right);
        CHECK_FILLED(local, length, mix(round, me));
        free(local);
    }
}

SCENARIO(a_big_heap_needs_no_setting) {
    size_t length = GIB + GIB / 2;
    start();
    char *block = symmetric(length);
    shmem_char_p(&block[length - 1], 1 + me, right);
    shmem_barrier_all();
    CHECK(block[0] == 0 && block[length - 1] == 1 + left);
    CHECK(resident_bytes(block, length) < length / 2);
    shmem_finalize();
}

SCENARIO(freed_memory_goes_back) {
    size_t length = 128 * MIB;
    start();
    char *block = shmem_malloc(length), *after = symmetric(1);
    memset(block, 1, length);
    *after = 7;
    CHECK(resident_bytes(block, length) > length / 2);
    shmem_free(block);
    shmem_barrier_all();
    CHECK(resident_bytes(block, length) < length / 4);
    CHECK_EQUAL(*after, 7);
    shmem_finalize();
}

/* The first free gives the pages back at once. Later ones keep them, until the loop has ended. */
SCENARIO(memory_that_a_loop_reuses_goes_back_after_it) {
    size_t length = 48 * MIB;
    start();
    char *block = NULL;
    for (int round = 0; round < 4; round++) {
        block = round % 2 ? shmem_calloc(length, 1) : shmem_malloc(length);
        if (round % 2) CHECK_EQUAL(run_length(block, length, 0), length);
        memset(block, 1, length);
        shmem_free(block);
    }
    while (resident_bytes(block, length) >= 4 * MIB) usleep(10000);
    shmem_finalize();
}

/* The argument is the size that the setting stands for. All of it can be had, again and again, but not much more. */
SCENARIO(the_heap_has_the_size_that_was_set) {
    size_t size = atol(argument);
    start();
    fail_an_allocation_quietly();
    for (int round = 0; round < 2; round++) {
        char *whole = shmem_malloc(size);
        CHECK(whole && !shmem_malloc(size + 16 * MIB));
        shmem_char_p(&whole[size - 1], 1, right);
        shmem_free(whole);

        /* Pieces that are freed in any order must merge again. */
        void *pieces[8];
        for (int i = 0; i < 8; i++) CHECK(pieces[i] = shmem_malloc(size / 16));
        for (int i = 0; i < 8; i++) shmem_free(pieces[i * 3 % 8]);
    }
    shmem_finalize();
}
