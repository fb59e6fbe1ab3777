/* A distributed hash table filled by threads that steal work.
 * "planted N" switches on bug N of 20; "planted 0" is correct. */
#include <pthread.h>
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 2, KEYS = 61, BUCKETS = 64, ROW = 16, MAX_PES = 16 };

static int bug, me, npes;
static long *tasks;   /* This PE's keys, which any thread of any PE may take. */
static long *table;   /* For each bucket, the sum of its keys. */
static long *inbox;   /* A row from the left neighbour. */
static long *reports; /* One count for each thread of each PE, on PE 0. */
static long next_task, inserted, table_lock, ready, tasks_run;
static uint64_t reported;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static shmem_ctx_t main_ctx;
static int wrong;

static void expect(int ok, const char *what) {
    if (!ok) {
        fprintf(stderr, "PE %d: wrong %s\n", me, what);
        wrong = 1;
    }
}

static void send_row(long *dest, const long *source, size_t count, int pe) {
    shmem_long_put(dest, source, count, pe);
}

static long *new_longs(size_t count) {
    return shmem_calloc(count, sizeof(long));
}

/* A lock belongs to a PE, so its threads take turns. */
static void lock_table(void) {
    pthread_mutex_lock(&mutex);
    shmem_set_lock(&table_lock);
}

static void insert(shmem_ctx_t ctx, long key) {
    int owner = (int)(key % npes);
    long *bucket = &table[key * 7 % BUCKETS];
    lock_table();
    long sum = shmem_ctx_long_g(ctx, bucket, owner);
    shmem_ctx_long_p(ctx, bucket, sum + key, owner);
    if (bug == 1) shmem_quiet(); /* BUG 1 */ /* Quiet on the wrong context. */
    else shmem_ctx_quiet(ctx);
    if (bug == 2 && key == 17) { pthread_mutex_unlock(&mutex); return; } /* BUG 2 */ /* Keeps the lock. */
    shmem_clear_lock(&table_lock);
    pthread_mutex_unlock(&mutex);
    if (bug == 3) shmem_ctx_long_p(ctx, &inserted, shmem_ctx_long_g(ctx, &inserted, 0) + 1, 0); /* BUG 3 */ /* Not atomic. */
    else shmem_ctx_long_atomic_inc(ctx, &inserted, 0);
}

static void *work(void *argument) {
    long thread = (long)(intptr_t)argument, count = 0;
    shmem_ctx_t own;
    if (shmem_ctx_create(SHMEM_CTX_PRIVATE, &own) != 0) shmem_global_exit(2);
    shmem_ctx_t ctx = own;
    if (bug == 4) ctx = main_ctx; /* BUG 4 */ /* Another thread's private context. */
    for (int step = 0; step < npes; step++) {
        int victim = (me + step) % npes;
        if (bug == 5) victim = me + step; /* No wrap: see the next call. */
        long index;
        while ((index = shmem_ctx_long_atomic_fetch_inc(ctx, &next_task, victim)) < KEYS) { /* BUG 5 */
            long key = 0;
            shmem_ctx_long_get_nbi(ctx, &key, &tasks[index], 1, victim);
            if (bug != 6) shmem_ctx_quiet(ctx); /* BUG 6 */ /* Uses a get before it completes. */
            insert(ctx, key);
            count++;
        }
    }
    if (bug == 7) tasks_run += count; /* BUG 7 */ /* Threads race on a counter. */
    else __atomic_fetch_add(&tasks_run, count, __ATOMIC_RELAXED);
    if (bug == 8) shmem_ctx_destroy(own); /* Too early: see the next call. */
    int op = bug == 9 ? SHMEM_SIGNAL_SET : SHMEM_SIGNAL_ADD; /* Signals overwrite each other. */
    shmem_ctx_long_put_signal(ctx, &reports[me * THREADS + thread], &count, 1, &reported, 1, op, 0); /* BUG 8 */ /* BUG 9 */
    if (bug != 8) shmem_ctx_destroy(own);
    return NULL;
}

static void fill_table(void) {
    for (int i = 0; i < KEYS; i++) tasks[i] = (long)me * KEYS + i + 1;
    if (bug == 10) tasks[KEYS] = -1; /* BUG 10 */ /* A plain store past the block. */
    if (bug != 11) shmem_barrier_all(); /* BUG 11 */ /* Thieves may read tasks too early. */
    pthread_t threads[THREADS];
    for (intptr_t t = 0; t < THREADS; t++) pthread_create(&threads[t], NULL, work, (void *)t);
    for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
    if (me == 0) {
        shmem_signal_wait_until(&reported, SHMEM_CMP_EQ, (uint64_t)npes * THREADS);
        long total = 0;
        for (int i = 0; i < npes * THREADS; i++) total += reports[i];
        expect(total == (long)npes * KEYS, "reports");
    }
    if (bug != 12 || me != 0) shmem_barrier_all(); /* BUG 12 */ /* One PE skips a barrier. */
}

static void pass_rows(void) {
    int right = (me + 1) % npes, left = (me + npes - 1) % npes;
    long row[ROW], on_stack[ROW] = {0};
    for (int i = 0; i < ROW; i++) row[i] = me * 100 + i;
    if (bug == 13) send_row(on_stack, row, ROW, right); /* BUG 13 */ /* Not symmetric. */
    else if (bug == 14) send_row(inbox, row, sizeof row, right); /* BUG 14 */ /* Bytes for elements. */
    else send_row(inbox, row, ROW, right);
    if (bug != 15) shmem_fence(); /* BUG 15 */ /* The flag may overtake the row. */
    shmem_long_atomic_set(&ready, 1, right);
    shmem_long_wait_until(&ready, SHMEM_CMP_EQ, 1);
    for (int i = 0; i < ROW; i++) expect(inbox[i] == left * 100 + i, "first row");
    shmem_barrier_all();

    for (int i = 0; i < ROW; i++) row[i] = me * 200 + i;
    shmem_long_put_nbi(inbox, row, ROW, right);
    if (bug == 16) row[0] = -1; /* BUG 16 */ /* Reuses the source before the quiet. */
    shmem_barrier_all();
    for (int i = 0; i < ROW; i++) expect(inbox[i] == left * 200 + i, "second row");
    shmem_barrier_all();
}

static void check_answer(void) {
    static long mine[2], all[2];
    long *scratch;
    if (bug == 17) scratch = new_longs(ROW * (size_t)(me + 1)); /* BUG 17 */ /* Sizes differ. */
    else scratch = new_longs(ROW);
    for (int i = 0; i < BUCKETS; i++) scratch[0] += table[i];
    mine[0] = scratch[0];
    mine[1] = tasks_run;
    shmem_free(scratch);
    if (bug == 18) mine[0] = shmem_long_g(scratch, me); /* BUG 18 */ /* Use after free. */
    size_t count = bug == 19 && me == 1 ? 1 : 2; /* Counts differ. */
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, all, mine, count); /* BUG 19 */
    long keys = (long)npes * KEYS;
    expect(all[0] == keys * (keys + 1) / 2, "sum");
    expect(all[1] == keys, "number of tasks");
    expect(shmem_long_atomic_fetch(&inserted, 0) == keys, "number of inserts");
}

int main(int argc, char **argv) {
    bug = argc > 1 ? atoi(argv[1]) : 0;
    int provided;
    if (bug == 20) shmem_init_thread(SHMEM_THREAD_FUNNELED, &provided); /* BUG 20 */ /* Too low a level. */
    else shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
    me = shmem_my_pe();
    npes = shmem_n_pes();
    if (npes > MAX_PES || shmem_ctx_create(SHMEM_CTX_PRIVATE, &main_ctx) != 0) shmem_global_exit(2);
    table = new_longs(BUCKETS);
    inbox = new_longs(ROW);
    reports = new_longs(MAX_PES * THREADS);
    tasks = new_longs(KEYS);

    fill_table();
    pass_rows();
    check_answer();

    shmem_free(tasks);
    shmem_free(reports);
    shmem_free(inbox);
    shmem_free(table);
    shmem_ctx_destroy(main_ctx);
    if (me == 0 && !wrong) puts("correct");
    shmem_finalize();
    return wrong;
}
