/* Global Arrays' calls, on whichever ARMCI is linked. In the one-sided cases rank 0 works on the last rank's part, while
 * that waits in GA_Sync. Their times include the sync that completes them. */
#define _POSIX_C_SOURCE 200809L
#include <ga-mpi.h>
#include <ga.h>
#include <macdecls.h>

#include "measure.h"

enum { PUT, GET, ACC, FENCED_PUT };
/* A rank's part of the vector, and of the matrix, whose rows are longer than any patch's. */
enum { WORDS = 2 << 20, ROWS = 1024, COLUMNS = 2100 };
#define SCALE 2.0

static int vector, matrix, counter;
static double *private;

/* An ARMCI may keep some of MPI's ranks for itself. */
static long longest(long time) {
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_LONG, MPI_MAX, GA_MPI_Comm());
    return time;
}

static void end_job(void) { MPI_Abort(MPI_COMM_WORLD, 1); }

void barrier_all(void) { GA_Sync(); }

#define TIMED_ON_ZERO(...)                                   \
    GA_Sync();                                               \
    double took = now();                                     \
    for (long i = 0; me == 0 && i < n; i++) { __VA_ARGS__; } \
    GA_Sync();                                               \
    took = now() - took

static double *own_part(int array) {
    int lo[2], hi[2], width;
    double *first;
    NGA_Distribution(array, me, lo, hi);
    NGA_Access(array, lo, hi, &first, &width);
    return first;
}

/* The value that an element has before the operations, in the private buffer or in the array, and after n of them. */
static double before(int is_private, size_t index) { return is_private == (variant != GET) ? index + 1 : 0; }
static double after(long n, size_t index) { return (index + 1) * (variant == ACC ? SCALE * n : 1); }
static int checks(void) { return me == (variant == GET ? 0 : npes - 1); }

static double time_patch(long n, int array, int lo[2], int hi[2], int rows, int columns) {
    double *shared = own_part(array), scale = SCALE;
    for (int row = 0, at = 0; row < rows; row++)
        for (int column = 0; column < columns; column++, at++)
            private[at] = before(1, at), shared[row * COLUMNS + column] = before(0, at);
    TIMED_ON_ZERO({
        if (variant == FENCED_PUT) GA_Init_fence();
        if (variant == GET) NGA_Get(array, lo, hi, private, &columns);
        else if (variant == ACC) NGA_Acc(array, lo, hi, private, &columns, &scale);
        else NGA_Put(array, lo, hi, private, &columns);
        if (variant == FENCED_PUT) GA_Fence();
    });
    for (int row = 0, at = 0; checks() && row < rows; row++)
        for (int column = 0; column < columns; column++, at++)
            check((variant == GET ? private[at] : shared[row * COLUMNS + column]) == after(n, at), "a patch");
    return took;
}

static double time_1d(long n, size_t bytes) {
    const int first = (npes - 1) * WORDS, words = bytes / sizeof(double);
    return time_patch(n, vector, (int[2]){first}, (int[2]){first + words - 1}, 1, words);
}

/* The patch is as square as a power of two of rows allows. */
static double time_2d(long n, size_t bytes) {
    const int first = (npes - 1) * ROWS, words = bytes / sizeof(double);
    int rows = 1;
    while (4 * rows * rows <= words) rows *= 2;
    return time_patch(n, matrix, (int[]){first, 0}, (int[]){first + rows - 1, words / rows - 1}, rows, words / rows);
}

/* The step is odd, so the places differ. */
static size_t place(size_t index) { return index * 40503 % WORDS; }

static double time_scattered(long n, size_t bytes) {
    static int subscripts[MIB / sizeof(double)];
    const int count = bytes / sizeof(double);
    double *shared = own_part(vector), scale = SCALE;
    for (int at = 0; at < count; at++) {
        subscripts[at] = (npes - 1) * WORDS + place(at);
        private[at] = before(1, at), shared[place(at)] = before(0, at);
    }
    TIMED_ON_ZERO({
        if (variant == PUT) NGA_Scatter_flat(vector, private, subscripts, count);
        if (variant == GET) NGA_Gather_flat(vector, private, subscripts, count);
        if (variant == ACC) NGA_Scatter_acc_flat(vector, private, subscripts, count, &scale);
    });
    for (int at = 0; checks() && at < count; at++)
        check((variant == GET ? private[at] : shared[place(at)]) == after(n, at), "a scattered element");
    return took;
}

static double time_read_inc(long n, size_t unused) {
    (void)unused;
    GA_Zero(counter);
    TIMED_ON_ZERO(check(NGA_Read_inc(counter, &(int){npes - 1}, 1) == i, "the counter"));
    return took;
}

static double time_sync(long n, size_t unused) {
    (void)unused;
    TIMED_TOGETHER(GA_Sync());
    return took;
}

/* The reduction is in place, so all terms but the last are 0, or they would overflow. */
static double time_sum(long n, size_t bytes) {
    const int count = bytes / sizeof(double);
    memset(private, 0, bytes);
    TIMED_TOGETHER(private[count - 1] = me + 1; GA_Dgop(private, count, "+"));
    check(private[count - 1] == npes * (npes + 1) / 2 && (count == 1 || private[0] == 0), "the sum");
    return took;
}

/* An array with so many bytes on each rank is created, zeroed and destroyed. */
static double time_creation(long n, size_t bytes) {
    TIMED_TOGETHER({
        const int array = NGA_Create(C_DBL, 1, &(int){npes * bytes / sizeof(double)}, "new", NULL);
        check(array, "the creation");
        GA_Zero(array);
        GA_Destroy(array);
    });
    return took;
}

static const struct timed_case cases[] = {
    {"put-1d", time_1d, PUT, {8, 16 * MIB, 8}},
    {"get-1d", time_1d, GET, {8, 16 * MIB, 8}},
    {"acc-1d", time_1d, ACC, {8, 16 * MIB, 8}},
    {"put-2d", time_2d, PUT, {8, 16 * MIB, 8}},
    {"get-2d", time_2d, GET, {8, 16 * MIB, 8}},
    {"acc-2d", time_2d, ACC, {8, 16 * MIB, 8}},
    {"put-fence", time_1d, FENCED_PUT, {8, 32 * KIB, 4096}},
    {"scatter", time_scattered, PUT, {128, 32 * KIB, 256}},
    {"gather", time_scattered, GET, {128, 32 * KIB, 256}},
    {"scatter-acc", time_scattered, ACC, {128, 32 * KIB, 256}},
    {"read-inc", time_read_inc},
    {"sync", time_sync},
    {"sum", time_sum, 0, {8, 2 * MIB, 512}},
    {"create", time_creation, 0, {KIB, 4 * MIB, 4096}},
};

static void set_up(void) {
    MPI_Init(NULL, NULL);
    GA_Initialize();
    me = GA_Nodeid(), npes = GA_Nnodes();
    check(MA_init(C_DBL, 1 << 20, 1 << 20), "Global Arrays' allocator");
    private = calloc(WORDS, sizeof *private);
    vector = NGA_Create(C_DBL, 1, (int[]){npes * WORDS}, "vector", (int[]){WORDS});
    matrix = NGA_Create(C_DBL, 2, (int[]){npes * ROWS, COLUMNS}, "matrix", (int[]){ROWS, COLUMNS});
    counter = NGA_Create(C_LONG, 1, &npes, "counter", (int[]){1});
}

static void tear_down(void) {
    GA_Terminate();
    MPI_Finalize();
}

MAIN(cases, set_up, tear_down)
