/* Mistakes that must end the job. The argument names one. */
#include "../cases.h"

static long word, words[8], work[SHMEM_SYNC_SIZE];

#define MISTAKE(name, ...)                                                                                             \
    if (strcmp(argument, name) == 0) (void)(__VA_ARGS__)

/* The last PE errs, towards PE 0, while the others wait. */
SCENARIO(one_pe_errs) {
    long local[8] = {0}, *private = calloc(8, sizeof *private);
    shmem_ctx_t ctx;
    start();
    long *block = symmetric(64);
    shmem_team_t last = team_of(n_pes - 1, 1, 1);
    if (me == n_pes - 1) {
        CHECK_EQUAL(shmem_team_create_ctx(last, 0, &ctx), 0);
        printf("stack=%p private=%p\n", (void *)local, (void *)private);
        MISTAKE("pe_too_high", shmem_long_p(&word, 1, 77));
        MISTAKE("pe_just_too_high", shmem_long_g(block, n_pes));
        MISTAKE("pe_negative", shmem_getmem(local, words, 8, -5));
        MISTAKE("pe_of_atomic", shmem_long_atomic_fetch_add(block, 1, 77));
        MISTAKE("pe_of_strided", shmem_long_iput(block, local, 2, 1, 2, 77));
        MISTAKE("pe_of_signal", shmem_signal_add((uint64_t *)block, 1, 77));
        MISTAKE("pe_outside_team", shmem_ctx_long_p(ctx, &word, 1, 1));
        MISTAKE("put_to_stack", shmem_long_put(local, words, 8, 0));
        MISTAKE("get_from_private", shmem_long_get(local, private, 8, 0));
        MISTAKE("atomic_on_stack", shmem_long_atomic_inc(local, 0));
        MISTAKE("signal_on_stack", shmem_putmem_signal(block, local, 8, (uint64_t *)local, 1, SHMEM_SIGNAL_SET, 0));
        MISTAKE("wait_on_stack", shmem_long_wait_until(local, SHMEM_CMP_EQ, 1));
        MISTAKE("lock_on_stack", shmem_set_lock(local));
        MISTAKE("reduce_to_stack", shmem_long_sum_reduce(SHMEM_TEAM_WORLD, local, words, 1));
        MISTAKE("put_to_null", shmem_long_p(NULL, 1, 0));
        MISTAKE("put_to_constant", shmem_char_p((char *)"a constant", 1, 0));
        MISTAKE("past_the_globals", shmem_getmem(block, words, GIB, 0));
        MISTAKE("past_the_heap", shmem_putmem(block, local, (size_t)1 << 50, 0));
        MISTAKE("length_overflows", shmem_long_put(block, local, ((size_t)1 << 61) + 1, 0));
        MISTAKE("stride_leaves_the_heap", shmem_long_iput(block, local, (ptrdiff_t)1 << 50, 1, 2, 0));
        MISTAKE("stride_overflows", shmem_long_iget(local, block, 1, (ptrdiff_t)1 << 61, 2, 0));
        MISTAKE("unknown_comparison", shmem_long_wait_until(&word, 77, 0));
        MISTAKE("unknown_signal_operator", shmem_putmem_signal(words, local, 8, (uint64_t *)block, 1, 77, 0));
        MISTAKE("invalid_context", shmem_ctx_long_p(SHMEM_CTX_INVALID, &word, 1, 0));
        MISTAKE("invalid_team", shmem_long_sum_reduce(SHMEM_TEAM_INVALID, words, block, 1));
    }
    shmem_finalize();
}

SCENARIO(all_pes_err) {
    MISTAKE("put_before_init", shmem_long_p(&word, 1, 0));
    MISTAKE("malloc_before_init", shmem_malloc(8));
    MISTAKE("barrier_before_init", shmem_barrier_all());
    MISTAKE("my_pe_before_init", shmem_my_pe());
    start();
    char *block = symmetric(64);
    MISTAKE("double_free", shmem_free(block), shmem_free(block));
    MISTAKE("free_inside_a_block", shmem_free(block + 16));
    MISTAKE("free_of_a_global", shmem_free(&word));
    MISTAKE("realloc_after_free", shmem_free(block), shmem_realloc(block, 8));
    MISTAKE("sizes_differ", shmem_malloc(me == n_pes - 1 ? 4321 : 1234));
    MISTAKE("blocks_differ", shmem_free((void *[]){block, symmetric(64)}[me == 0]));
    MISTAKE("root_out_of_range", shmem_long_broadcast(SHMEM_TEAM_WORLD, words, words, 1, 77));
    MISTAKE("active_set_too_large", shmem_barrier(0, 0, 77, work));
    shmem_finalize();
    MISTAKE("put_after_finalize", shmem_long_p(&word, 1, 0));
}
