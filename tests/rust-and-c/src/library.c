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

/* Puts up to 16 copies of the value, and does not wait for them to arrive. */
void put_to_next(long *dest, long value, size_t count) {
    long source[16];
    for (size_t i = 0; i < count; i++) source[i] = value;
    shmem_long_put(dest, source, count, (shmem_my_pe() + 1) % shmem_n_pes());
}
