/* A job of one PE, and then an init that claims a job of two. */
#include <shmemx.h>
#include <string.h>

static int gather(const void *mine, void *all, size_t bytes, void *user) {
    (void)user;
    memcpy(all, mine, bytes);
    return 0;
}

static void give_up(int status, void *user) { (void)status, (void)user; }

int main(void) {
    for (int size = 1; size <= 2; size++) {
        shmemx_init_callbacks(0, size, gather, give_up, NULL);
        shmem_finalize();
    }
}
