/* Many contexts that all have an operation waiting for one link. */
#include "../cases.h"

static long counter;

/* The argument is the number of contexts. Two rounds complete them one by one, and the third leaves them alone. */
SCENARIO(an_atomic_on_each_context) {
    start();
    const int count = atoi(argument);
    shmem_ctx_t *contexts = calloc(count, sizeof *contexts);
    for (int i = 0; i < count; i++) CHECK_EQUAL(shmem_ctx_create(SHMEM_CTX_PRIVATE, &contexts[i]), 0);
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < count; i++) shmem_ctx_long_atomic_inc(contexts[i], &counter, right);
        for (int i = 0; i < count && round == 1; i++) shmem_ctx_quiet(contexts[i]);
        for (int i = 0; i < count && round == 2; i++) shmem_ctx_pe_quiet(contexts[i], &right, 1);
        if (round == 3) shmem_long_wait_until(&counter, SHMEM_CMP_EQ, 3L * count);
        shmem_barrier_all();
        CHECK_EQUAL(shmem_long_atomic_fetch(&counter, me), (long)round * count);
        shmem_barrier_all();
    }
    sleep(1); /* The network's thread logs its counts four times a second. */
    free(contexts);
    shmem_finalize();
}
