/* streams CASE STATUS: the last PE calls shmem_global_exit(STATUS), while the others do what CASE names.
 * Every PE has output in the buffers of cout, of a static ofstream ("cpp.PE") and of a C stream ("c.PE"). */
#include <shmem.h>
#include <signal.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

static std::string how;
static int me;
static long flag, sum;
static std::ofstream file;
static std::vector<long> field(1 << 20);
static std::mutex guard;
static std::shared_timed_mutex table;
static std::atomic<bool> stop;

static struct Pool {
    std::thread worker;
    ~Pool() {
        stop = true;
        if (worker.joinable()) worker.join();
    }
} pool;

/* Destroyed after `field`, which gives a thread that still uses it the time to crash. */
static struct Lingerer {
    ~Lingerer() {
        std::vector<long>().swap(field);
        usleep(20000);
    }
} lingerer;

static void compute() {
    for (volatile long *cells = field.data();;)
        for (int i = 0; i < 1 << 20; i++) cells[i] = cells[i] + i;
}

static void compute_without_signals() {
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    compute();
}

static void tidy_up() {
    static void *block = nullptr;
    if (!block) return void(block = shmem_malloc(64));
    shmem_barrier_all();
    shmem_free(block);
    shmem_finalize();
}

static void handler() {
    if (how == "tidy") tidy_up();
    if (how == "slow" && me == 0) usleep(1500000);
    if (how == "again") shmem_global_exit(9);
    if (how == "reduce" && me == 0) shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &flag, 1);
    if (how == "lock") std::lock_guard<std::mutex>{guard};
    if (how == "readers") std::lock_guard<std::shared_timed_mutex>{table};
    if (how == "crash" && me == 0) raise(SIGKILL);
    while (how == "stuck" && me == 0) pause();
    if (how == "flood")
        for (int line = 0; line < 200000; line++) std::printf("%060d\n", line);
    file << "handled\n";
}

static void be_busy() {
    if (how == "compute") compute();
    if (how == "sleep") sleep(100);
    if (how == "poll")
        while (!shmem_long_test(&flag, SHMEM_CMP_NE, 0)) continue;
    if (how == "write")
        for (long line = 0;; line++) file << line << '\n';
    if (how == "allocate")
        for (;;) field.assign(2000 + std::rand() % 2000, 0), field.shrink_to_fit();
    if (how == "read") {
        int ends[2];
        if (pipe(ends) == 0) std::fgetc(fdopen(ends[0], "r"));
    }
    while (how == "lock") {
        guard.lock();
        usleep(50000);
        guard.unlock();
        usleep(1000);
    }
    while (how == "readers") {
        std::shared_lock<std::shared_timed_mutex> reading(table);
        usleep(50000);
    }
    if (how == "return") std::exit(0);
    if (how == "finalize") shmem_finalize();
    shmem_barrier_all();
}

int main(int, char **arguments) {
    how = arguments[1];
    std::ios::sync_with_stdio(false);
    shmem_init();
    me = shmem_my_pe();
    const std::string pe = std::to_string(me);
    std::cout << "[PE " + pe + "]";
    file.open("cpp." + pe);
    file << "begun\n";
    std::fputs("begun\n", std::fopen(("c." + pe).c_str(), "w"));
    if (how == "tidy") tidy_up();
    std::atexit(handler);
    if (how == "threads") {
        std::thread(compute).detach();
        std::thread(compute_without_signals).detach();
        pool.worker = std::thread([] {
            while (!stop) usleep(1000);
        });
    }
    shmem_barrier_all();
    if (me == shmem_n_pes() - 1 || how == "all") {
        usleep(30000);
        shmem_global_exit(std::atoi(arguments[2]));
    }
    be_busy();
    std::cout << "went on";
}
