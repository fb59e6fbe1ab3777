/* What a program may do with its descriptors.
 *
 *   replace before|after   Makes every socket's number lead to ./trap, before shmem_init or after shmem_finalize.
 *   run COMMAND            Each PE runs the command.
 *   fill own|all           PE 0 opens as many files as it could before shmem_init, or as it can, and reads from every PE.
 */
#include <fcntl.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* The old sockets stay open under other numbers, so the launcher sees nothing amiss. */
static void replace_sockets(void) {
    const struct sockaddr_un address = {AF_UNIX, "trap"};
    struct stat status;
    const int trap = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(trap, (const struct sockaddr *)&address, sizeof address)) exit(2);
    for (int fd = 3; fd < 256; fd++) {
        if (fd == trap || fstat(fd, &status) || !S_ISSOCK(status.st_mode)) continue;
        if (fcntl(fd, F_DUPFD, 256) < 0 || dup2(trap, fd) < 0) exit(2);
    }
}

static int open_files(int most, int *files) {
    int count = 0;
    while (count < most && (files[count] = open("/dev/null", O_RDONLY)) >= 0) count++;
    return count;
}

static int fill_and_read(int all) {
    enum { MOST = 4096 };
    static int files[MOST], mine;
    const int own = open_files(MOST, files);
    for (int i = 0; i < own; i++) close(files[i]);
    shmem_init();
    mine = shmem_my_pe();
    shmem_barrier_all();
    if (mine == 0 && open_files(all ? MOST : own, files) < own && !all) return 3;
    for (int pe = 0; mine == 0 && pe < shmem_n_pes(); pe++)
        if (shmem_int_g(&mine, pe) != pe) return 4;
    shmem_finalize();
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 3) return 99;
    if (strcmp(argv[1], "fill") == 0) return fill_and_read(strcmp(argv[2], "all") == 0);
    if (strcmp(argv[2], "before") == 0) replace_sockets();
    shmem_init();
    if (strcmp(argv[1], "run") == 0 && system(argv[2])) return 5;
    shmem_finalize();
    if (strcmp(argv[2], "after") == 0) replace_sockets();
    return 0;
}
