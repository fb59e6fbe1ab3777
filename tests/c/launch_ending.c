/* launch_ending HOW VALUE: PE 2 ends the job in the way that HOW names. */
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *how;
static int is(const char *name) { return strcmp(how, name) == 0; }

/* Leaves a process behind, in a session of its own and deaf to SIGTERM. */
static void leave_a_daemon(void) {
    if (system("trap '' TERM; setsid sleep 100 &") != 0) exit(99);
}

int main(int argc, char **argv) {
    if (argc != 3) return 99;
    how = argv[1];
    int value = atoi(argv[2]);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    shmem_init();
    int me = shmem_my_pe(), chosen = me == 2;
    printf("PE %d started, as %d under %d\n", me, getpid(), getppid());
    if (is("global-exit")) printf("PE %d buffered", me);
    if (is("signal")) leave_a_daemon();
    shmem_barrier_all();

    if (is("all-return")) return 0;
    if (is("after-finalize") || is("skip-exit-handlers")) {
        shmem_finalize();
        if (!chosen) {
            /* Longer than any grace that the launcher gives a failed job. */
            usleep(900000);
            printf("PE %d finished\n", me);
        }
        if (is("skip-exit-handlers")) _exit(chosen ? value : 0);
        return chosen ? value : 0;
    }
    if (chosen) {
        if (is("global-exit")) shmem_global_exit(value);
        if (is("return")) return value;
        if (is("vanish")) _exit(value);
        if (is("signal") || is("crash")) raise(value);
        puts("ready");
    }
    if (me == 1 && !is("forever"))
        for (volatile int busy = 1; busy;) continue;
    for (;;) {
        shmem_barrier_all();
        usleep(1000);
    }
}
