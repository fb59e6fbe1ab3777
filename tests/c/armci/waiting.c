/* What ARMCI's calls wait for, what moves on meanwhile, and how many messages they take. */
#include "ranks.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>

enum { LONG_MESSAGE = 4 * MIB };

static char *data;
static MPI_Request request = MPI_REQUEST_NULL;

/* The last rank goes on only once the message is there, and rank 0's MPI must work for that. */
static void start_message(void) {
    static char message[LONG_MESSAGE];
    static int number;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    fill(message, sizeof message, ++number + me);
    if (me == 0) MPI_Isend(message, sizeof message, MPI_BYTE, n_pes - 1, 0, MPI_COMM_WORLD, &request);
    if (me != n_pes - 1) return;
    MPI_Recv(message, sizeof message, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_FILLED(message, sizeof message, number);
}

#define BESIDE_MPI(...) (doing(#__VA_ARGS__), start_message(), __VA_ARGS__)

SCENARIO(beside_mpi) {
    start_ranks();
    data = calloc(1, LONG_MESSAGE);
    void *blocks[n_pes];
    ARMCI_Group world, copy;
    ARMCI_Group_get_world(&world);
    BESIDE_MPI(ARMCI_Barrier());
    BESIDE_MPI(ARMCI_Malloc(blocks, MIB));
    BESIDE_MPI(ARMCI_Free(blocks[me]));
    BESIDE_MPI(ARMCIX_Group_dup(&world, &copy));
    BESIDE_MPI(armci_msg_group_barrier(&copy));
    BESIDE_MPI(ARMCI_Group_free(&copy));
    BESIDE_MPI(ARMCI_Group_create(2, (int[]){0, n_pes - 1}, &copy));
    BESIDE_MPI(armci_msg_sel(data, 8, "min", ARMCI_INT, 1));
    for (int length = 8; length <= LONG_MESSAGE; length *= 64) {
        BESIDE_MPI(armci_msg_dgop((double *)data, length / 8, "+"));
        BESIDE_MPI(armci_msg_bcast(data, length, 0));
        BESIDE_MPI(armci_msg_bcast(data, length, n_pes - 1));
    }
    /* A root that runs this far ahead is held back. */
    start_message();
    for (int i = 0; i < 400; i++) armci_msg_bcast(data, 8 * KIB, 0);

    BESIDE_MPI(ARMCI_Create_mutexes(1));
    if (me == n_pes - 1) ARMCI_Lock(0, 0);
    ARMCI_Barrier();
    BESIDE_MPI(me == 0 ? ARMCI_Lock(0, 0) : (void)0);
    if (me == 0 || me == n_pes - 1) ARMCI_Unlock(0, 0);
    BESIDE_MPI(ARMCI_Destroy_mutexes());
    BESIDE_MPI(ARMCI_Finalize());
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Finalize();
}

static bool is_stopped(pid_t process) {
    char path[64], line[512];
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *file = fopen(path, "r");
    CHECK(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    return strrchr(line, ')')[2] == 'T';
}

/* Rank 2 is stopped with operations for it under way, so a call that waited for those would never return. */
SCENARIO(one_rank_alone) {
    start_ranks();
    char **blocks = blocks_of(MIB), *got = calloc(2, 100 * KIB);
    data = malloc(100 * KIB);
    int stopped = getpid();
    armci_msg_bcast(&stopped, sizeof stopped, 2);
    for (int length = 8; length <= 100 * (int)KIB; length *= 100) {
        fill(data, length, length);
        /* A first operation may have to wait for a connection. */
        for (int proc = 1; me == 0 && proc <= 2; proc++) ARMCI_Get(blocks[proc], got, length, proc);
        ARMCI_Barrier();
        if (me == 0) {
            armci_hdl_t handles[2];
            CHECK_EQUAL(kill(stopped, SIGSTOP), 0);
            while (!is_stopped(stopped)) usleep(100);
            for (int proc = 2; proc >= 1; proc--) {
                ARMCI_INIT_HANDLE(&handles[proc - 1]);
                ARMCI_NbPut(data, blocks[proc], length, proc, &handles[proc - 1]);
            }
            ARMCI_Fence(1);
            ARMCI_NbGet(blocks[1], got, length, 1, &handles[0]);
            ARMCI_Wait(&handles[0]);
            CHECK_FILLED(got, length, length);
            CHECK_EQUAL(kill(stopped, SIGCONT), 0);
        }
        ARMCI_Barrier();
        if (me != 0) CHECK_FILLED(blocks[me], length, length);
    }
    end_ranks();
}

static void *in_the_double(const char *name) {
    void *library = dlopen(getenv("SHMEM_OFI_LIBRARY"), RTLD_LAZY | RTLD_NOLOAD);
    CHECK(library && dlsym(library, name));
    return dlsym(library, name);
}

enum { SEGMENTS = 4000 };

static void move_words(int way, long *local, long *remote) {
    static void *near[SEGMENTS], *far[SEGMENTS];
    armci_hdl_t handle;
    ARMCI_INIT_HANDLE(&handle);
    for (int i = 0; i < SEGMENTS; i++) {
        near[i] = local + i, far[i] = remote + 3 * i;
        if (way == 0) ARMCI_NbPut(near[i], far[i], 8, 1, &handle);
        if (way == 1) ARMCI_NbGet(far[i], near[i], 8, 1, &handle);
        if (way == 2) ARMCI_NbAcc(ARMCI_ACC_LNG, &(long){1}, near[i], far[i], 8, 1, &handle);
    }
    if (way == 3) ARMCI_PutV(&(armci_giov_t){near, far, 8, SEGMENTS}, 1, 1);
    if (way == 4) ARMCI_GetV(&(armci_giov_t){far, near, 8, SEGMENTS}, 1, 1);
    if (way == 5) ARMCI_NbGetV(&(armci_giov_t){far, near, 8, SEGMENTS}, 1, 1, &handle);
    if (way == 6) ARMCI_AccV(ARMCI_ACC_LNG, &(long){1}, &(armci_giov_t){near, far, 8, SEGMENTS}, 1, 1);
    ARMCI_Wait(&handle);
    ARMCI_Fence(1);
}

/* On the strict double. The library's timers add posts on a busy machine, so the best of some tries counts. */
SCENARIO(batches) {
    static long local[SEGMENTS];
    start_ranks();
    char **blocks = blocks_of(3 * sizeof local);
    for (int way = 0; me == 0 && way < 7; way++) {
        int fewest = SEGMENTS;
        for (int try = 0; try < 5; try++) {
            ((void (*)(bool))in_the_double("strict_fabric_start_counting"))(false);
            move_words(way, local, (long *)blocks[1]);
            const char *counts = ((const char *(*)(void))in_the_double("strict_fabric_stop_counting"))();
            const int posts = atoi(strstr(counts, "posts=") + strlen("posts="));
            if (posts < fewest) fewest = posts;
        }
        doing("way %d took %d posts", way, fewest);
        CHECK(fewest > 0 && fewest <= SEGMENTS / 50);
    }
    end_ranks();
}

static atomic_int inside_mpi;

/* It takes the place of MPI's own, through the profiling interface. */
int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *found, MPI_Status *status) {
    CHECK_EQUAL(inside_mpi++, 0);
    sched_yield();
    const int result = PMPI_Iprobe(source, tag, comm, found, status);
    inside_mpi--;
    return result;
}

static void lock_in_thread(int thread) { ARMCI_Lock(thread, 0), ARMCI_Unlock(thread, 0); }

/* The program itself calls MPI on one thread only, while several wait for mutexes. */
SCENARIO(serialized_threads) {
    enum { THREADS = 3 };
    ARMCI_Init_thread(MPI_THREAD_SERIALIZED);
    learn_ranks();
    ARMCI_Create_mutexes(THREADS);
    for (int i = 0; me == 0 && i < THREADS; i++) ARMCI_Lock(i, 0);
    ARMCI_Barrier();
    if (me == 0) usleep(300000);
    else in_threads(THREADS, lock_in_thread);
    for (int i = 0; me == 0 && i < THREADS; i++) ARMCI_Unlock(i, 0);
    ARMCI_Destroy_mutexes();
    ARMCI_Finalize();
}
