/* A C library that starts and ends its own use of OpenSHMEM, and works on its caller's array. */
#include <shmem.h>

long pass_on_and_sum(long *array) {
    static long mine, sum;
    shmem_init();
    mine = shmem_my_pe();
    shmem_long_p(array, mine, (shmem_my_pe() + 1) % shmem_n_pes());
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &mine, 1);
    shmem_finalize();
    return sum;
}
