/* Counts signals, as a program that writes a checkpoint would. Its argument is a file whose appearance ends it. */
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void note(int number) {
    if (number != SIGUSR1 || write(STDOUT_FILENO, "USR1\n", 5) != 5) _exit(3);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    struct sigaction action = {.sa_handler = note, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    shmem_init();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) puts("ready");
    fflush(stdout);
    while (access(argv[1], F_OK) != 0) usleep(20000);
    shmem_finalize();
    return 0;
}
