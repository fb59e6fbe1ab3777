/* The least that a job can do. */
#include <shmem.h>
#include <stdio.h>

int main(void) {
    shmem_init();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) printf("%d\n", shmem_n_pes());
    fflush(stdout);
    shmem_finalize();
    return 0;
}
