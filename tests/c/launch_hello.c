/* launch_hello [MIB]: passes a number round the ring, through a block of the heap and through a global, and says
 * where it ran. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int global = -1;

int main(int argc, char **argv) {
    shmem_init();
    int me = shmem_my_pe(), n = shmem_n_pes(), next = (me + 1) % n, previous = (me + n - 1) % n;
    int *block = shmem_malloc((argc > 1 ? atol(argv[1]) : 1) << 20);
    if (!block) shmem_global_exit(2);
    shmem_int_p(block, me, next);
    shmem_int_p(&global, me, next);
    shmem_barrier_all();
    if (*block != previous || global != previous) return 3;

    char host[256] = "";
    gethostname(host, sizeof host - 1);
    printf("PE %d of %d on %s\n", me, n, host);
    shmem_free(block);
    shmem_finalize();
    return 0;
}
