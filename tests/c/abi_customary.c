/* What programs from Open MPI and Sandia OpenSHMEM use beyond the standard. Compiles as C and as C++, and then runs. */
#include <shmem.h>
#include <shmemx.h>
#include <stdio.h>

#define EXPECT(condition) (failures += (condition) ? 0 : printf("line %d: %s\n", __LINE__, #condition))
static int failures;

#ifdef __cplusplus
/* A program's own function of a generic name wins. */
static int own_puts;
void shmem_p(char *, char, int) { own_puts++; }
static long num_pes() { return -1; }

static void use_language(void) {
    static std::complex<double> term, sum;
    static double values[2];
    static unsigned long counter;
    static volatile int flag = 2;
    static char letter;
    const int me = shmem_my_pe(), n = shmem_n_pes();
    shmem_p(&letter, 'a', me);
    shmem_p(&values[0], 3, me);
    shmem_put(SHMEM_CTX_DEFAULT, &values[1], &values[0], 1, me);
    shmem_atomic_add(&counter, 2, 0);
    shmem_wait_until(&flag, SHMEM_CMP_EQ, 2);
    term = {1, 2};
    shmem_barrier_all();
    EXPECT(own_puts == 1 && num_pes() == -1 && shmem_g(&values[1], me) == 3 && shmem_atomic_fetch(&counter, 0) == 2ul * n);
    EXPECT(shmem_sum_reduce(SHMEM_TEAM_WORLD, &sum, &term, 1) == 0 && sum == term * double(n));
    EXPECT(shmem_sync(SHMEM_TEAM_WORLD) == 0);
    shmem_complexd_sum_reduce(SHMEM_TEAM_WORLD, &sum, &term, 1);
    shmemx_acc(&sum, &term, std::complex<double>(0, 1), 1, me);
    shmem_quiet();
    EXPECT(sum == term * std::complex<double>(n, 1));
}
#else
/* Variables may have the names of the oldest routines. */
int num_pes;

static void use_language(void) {
    const int my_pe = shmem_my_pe();
    num_pes = shmem_n_pes();
    EXPECT(my_pe < num_pes);
}
#endif

int main(int argc, char **argv) {
    static volatile long flag, lock;
    static int bits, all_bits;
    static uint64_t count;
    const double before = shmemx_wtime();
    shmem_init();
    if (argc > 1 && argv[1][0] == 'f') {
        void **block = (void **)shmem_malloc(256);
        block[7] = block;
        shmem_free(block + 8);
        EXPECT(shmem_malloc(256) == block);
    } else if (argc > 1) EXPECT(argv[1][0] == 'a' ? !shmem_align(24, 8) : !shmem_ptr(&bits, shmem_n_pes()));
    EXPECT(my_pe() == shmem_my_pe() && shmemx_nodename()[0]);

    shmem_set_lock(&lock);
    shmem_int_atomic_or(&bits, 1 << my_pe(), 0);
    shmem_clear_lock(&lock);
    shmem_uint64_inc(&count, 0);
    shmem_long_p((long *)&flag, 1, (my_pe() + 1) % shmem_n_pes());
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    EXPECT(shmem_long_test(&flag, SHMEM_CMP_EQ, 1));
    shmem_udcflush(), shmem_set_cache_line_inv(&bits);
    shmem_barrier_all();
    shmem_int_or_reduce(SHMEMX_TEAM_NODE, &all_bits, &bits, 1);
    EXPECT(all_bits == (1 << shmem_n_pes()) - 1 && shmemx_int64_g((int64_t *)&count, 0) == shmem_n_pes());

    use_language();
    EXPECT(shmemx_wtime() > before);
    shmem_finalize();
    return failures != 0;
}
