/* Compiles as C99, C11 and C++ with every warning on, and then runs. */
#include <mpp/pshmem.h>
#include <mpp/pshmemx.h>
#include <mpp/shmem.h>
#include <mpp/shmemx.h>
#include <stdio.h>
#include <string.h>

#if SHMEM_MAJOR_VERSION != 1 || _SHMEM_MINOR_VERSION != 6 || SHMEM_THREAD_SINGLE >= SHMEM_THREAD_MULTIPLE
#error the constants must serve the preprocessor
#endif
#if defined(I) || defined(complex)
#error the headers must not include complex.h
#endif

static shmem_team_t teams[] = {SHMEM_TEAM_WORLD, SHMEM_TEAM_SHARED, SHMEM_TEAM_INVALID};
static shmem_ctx_t contexts[] = {SHMEM_CTX_DEFAULT, SHMEM_CTX_INVALID};
static long psync[_SHMEM_BARRIER_SYNC_SIZE];

#define EXPECT(condition) (failures += (condition) ? 0 : printf("line %d: %s\n", __LINE__, #condition))
static int failures;

#if defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
static void use_generics(void) {
    static const int table[2] = {3, 1};
    static int pair[2];
    static volatile unsigned short old_flag = 1;
    static short flags[2] = {0, 4};
    static size_t counter;
    static uint64_t signal;
    const int me = shmem_my_pe();

    EXPECT(shmem_g(&table[shmem_g(contexts[0], &table[1], me)], me) == 1);
    shmem_put(contexts[0], pair, (const int[]){8, 9}, 2, me);
    shmem_atomic_inc(&counter, me);
    shmem_signal_set(&signal, 1, me);
    shmem_quiet();
    shmem_signal_add(contexts[0], &signal, 2, me);
    EXPECT(shmem_signal_wait_until(&signal, SHMEM_CMP_GT, 1) == 3);
    EXPECT(pair[1] == 9 && shmem_atomic_fetch_inc(contexts[0], &counter, me) == 1);
    shmem_wait_until(&old_flag, SHMEM_CMP_EQ, 1);
    EXPECT(shmem_wait_until_any_vector(flags, 2, NULL, SHMEM_CMP_EQ, (short[]){1, 4}) == 1);
    EXPECT(shmem_sync(teams[0]) == 0);
}
#else
static void use_generics(void) {}
#endif

#if defined(__cplusplus) || __STDC_VERSION__ >= 201112L
static void use_generic_extensions(void) {
    static double real;
    static unsigned whole;
    const int me = shmem_my_pe();
    double sum = 0, all[2];
    shmemx_request_t request;

    shmemx_atomic_add(&real, 1.5, me);
    shmemx_atomic_max(contexts[0], &whole, ~0u, me);
    EXPECT(shmemx_atomic_fetch_min(&real, 1.0, me) == 1.5 && shmemx_atomic_fetch_max(contexts[0], &whole, 1u, me) == ~0u);
    shmemx_sum_reduce_nb(teams[0], &sum, &real, 1, &request);
    shmemx_request_wait(&request);
    EXPECT(shmemx_gather(teams[0], all, &sum, 1, 0) == 0 && (me != 0 || all[1] == 2));
}
#else
static void use_generic_extensions(void) {}
#endif

int main(void) {
    char name[SHMEM_MAX_NAME_LEN];
    shmem_team_t team;

    shmem_init();
    shmem_info_get_name(name);
    EXPECT(strcmp(name, SHMEM_VENDOR_STRING) == 0);
    EXPECT(shmem_ctx_get_team(contexts[0], &team) == 0 && team == teams[0]);
    EXPECT(shmem_ctx_get_team(contexts[1], &team) != 0 && team == teams[2]);
    EXPECT(shmem_team_n_pes(teams[1]) == p_num_pes());
    use_generics();
    use_generic_extensions();
    shmem_sync(0, 0, shmem_n_pes(), psync);
    shmem_finalize();
    return failures != 0;
}
