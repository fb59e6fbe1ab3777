/* Non-blocking collectives, for private.c. */
enum { NB_BARRIER, NB_BROADCAST, NB_SUM };
typedef EITHER(shmemx_request_t, MPI_Request) request_t;

static request_t start_one(size_t kind, size_t bytes, int root) {
    request_t request;
    char *data = me == root ? source : dest;
    if (kind == NB_BARRIER) EITHER(shmemx_barrier_nb, MPI_Ibarrier)(WORLD, &request);
    else if (kind == NB_BROADCAST)
        EITHER(shmemx_broadcastmem_nb(WORLD, data, data, bytes, root, &request),
               MPI_Ibcast(data, bytes, MPI_BYTE, root, WORLD, &request));
    else
        EITHER(shmemx_double_sum_reduce_nb(WORLD, (double *)dest, (double *)source, bytes / 8, &request),
               MPI_Iallreduce(source, dest, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD, &request));
    return request;
}

static void await(request_t request) { EITHER(shmemx_request_wait(&request), MPI_Wait(&request, MPI_STATUS_IGNORE)); }

static void prepare_terms(size_t bytes) {
    for (size_t i = 0; i < bytes / 8; i++) ((double *)source)[i] = i + me, ((double *)dest)[i] = -1;
}

static void check_result(size_t kind, size_t bytes, int root) {
    size_t wrong = 0;
    for (size_t i = 0; i < bytes / 8; i++)
        wrong += ((double *)dest)[i] != (kind == NB_SUM ? i * npes + npes * (npes - 1) / 2 : i + root);
    check(!wrong || (kind == NB_BROADCAST && me == root), "a non-blocking collective");
}

/* A start, and a wait at once. The root rotates. */
static double at_once(long n, size_t kind, size_t bytes) {
    prepare_terms(bytes);
    TIMED_TOGETHER(await(start_one(kind, bytes, i % npes)));
    check_result(kind, bytes, (n - 1) % npes);
    return took;
}

static double barrier_at_once(long n, size_t unused) { return at_once(n, NB_BARRIER, unused); }
static double data_at_once(long n, size_t bytes) { return at_once(n, variant, bytes); }

static void compute(double nanoseconds) {
    for (const double end = now() + nanoseconds; now() < end;) continue;
}

/* In each step one member in turn computes for 2 ms between the start of a sum and its wait, and the others do so after their
 * wait. If the sum advances meanwhile, a step takes 2 ms and the sum's time. If not, it takes 4 ms. */
static double overlapped(long n, size_t bytes) {
    prepare_terms(bytes);
    TIMED_TOGETHER(const request_t request = start_one(NB_SUM, bytes, 0); const int is_busy = me == i % npes;
                   compute(is_busy ? 2e6 : 0); await(request); compute(is_busy ? 0 : 2e6); barrier_all());
    check_result(NB_SUM, bytes, 0);
    return took;
}

#define NONBLOCKING_CASES                                                                            \
    {"barrier-nb", barrier_at_once}, {"broadcast-nb", data_at_once, NB_BROADCAST, {8, LARGEST, 32}}, \
    {"sum-nb", data_at_once, NB_SUM, {8, LARGEST, 32}}, {"sum-overlapped", overlapped, 0, {8, 256 * KIB, 32}}
