#include "measure.h"

#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <sys/uio.h>

enum { MAX_PES = 32, WATCHDOG_SECONDS = 10 };

static struct peer {
    pid_t process;
    char *block;
} own, peers[MAX_PES];
static volatile sig_atomic_t was_resumed;
static const char *counts;

void introduce(void *block) {
    CHECK(n_pes <= MAX_PES);
    own = (struct peer){getpid(), block};
    shmem_barrier_all();
    for (int pe = 1; me == 0 && pe < n_pes; pe++) shmem_getmem(&peers[pe], &own, sizeof own, pe);
    shmem_barrier_all();
}

static bool is_stopped(pid_t process) {
    char path[320], line[512];
    bool stopped = true;
    snprintf(path, sizeof path, "/proc/%d/task", process);
    DIR *threads = opendir(path);
    CHECK(threads);
    for (struct dirent *thread; (thread = readdir(threads));) {
        snprintf(path, sizeof path, "/proc/%d/task/%s/stat", process, thread->d_name);
        FILE *file = thread->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (!file) continue;
        stopped &= fgets(line, sizeof line, file) && strrchr(line, ')')[2] == 'T';
        fclose(file);
    }
    closedir(threads);
    return stopped;
}

static void give_up(int signal) {
    (void)signal;
    was_resumed = 1;
    resume_others();
}

void stop_others(void) {
    for (int pe = 1; pe < n_pes; pe++) {
        CHECK(peers[pe].process > 1 && kill(peers[pe].process, SIGSTOP) == 0);
        while (!is_stopped(peers[pe].process)) usleep(100);
    }
    was_resumed = 0;
    signal(SIGALRM, give_up);
    alarm(WATCHDOG_SECONDS);
}

void resume_others(void) {
    alarm(0);
    for (int pe = 1; pe < n_pes; pe++) kill(peers[pe].process, SIGCONT);
}

bool has_landed(int pe, size_t offset, const void *bytes, size_t length) {
    struct iovec copy = {malloc(length), length}, original = {peers[pe].block + offset, length};
    CHECK_EQUAL(process_vm_readv(peers[pe].process, &copy, 1, &original, 1, 0), length);
    const bool is_same = memcmp(copy.iov_base, bytes, length) == 0;
    free(copy.iov_base);
    return is_same;
}

static void *in_the_double(const char *name) {
    void *library = dlopen(getenv("SHMEM_OFI_LIBRARY"), RTLD_LAZY | RTLD_NOLOAD);
    CHECK(library && dlsym(library, name));
    return dlsym(library, name);
}

void start_counting(bool in_lockstep) { ((void (*)(bool))in_the_double("strict_fabric_start_counting"))(in_lockstep); }

void stop_counting(void) { counts = ((const char *(*)(void))in_the_double("strict_fabric_stop_counting"))(); }

void report(size_t length, bool is_right) {
    printf("sample pe=%d length=%zu right=%d resumed=%d %s\n", me, length, is_right, was_resumed, counts);
    fflush(stdout);
}
