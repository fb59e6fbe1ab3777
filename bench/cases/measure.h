/* Times cases, whatever the library. Include with_shmem.h or with_mpi.h, before any other header.
 *
 *   PROGRAM [CASE...]   prints CASE <tab> nanoseconds per operation, for the cases named or for all
 *   PROGRAM --list      prints the names, and needs no launcher
 *
 * A sweep's cases are called NAME/SIZE, and it takes other sizes than those that it lists. SAMPLE_MS in the environment
 * gives the length of a sample.
 */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define SAMPLES 5
/* An operation that outlasts this many samples is timed only twice. */
#define SLOW 8

/* `run` repeats the operation n times, checks what it delivered, and returns the nanoseconds that took. It is given
 * `argument`, or in a sweep the size, and then finds `argument` in `variant`. */
struct timed_case {
    const char *name;
    double (*run)(long n, size_t argument);
    size_t argument;
    struct {
        size_t first, last, factor;
    } sweep;
};

static int me, npes;
static size_t variant;

/* The greatest of the PEs' times. Where they share cores, one may start its clock after the others' work. */
static long longest(long time);
static void end_job(void);
void barrier_all(void);

void check(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "PE %d: wrong result: %s\n", me, what);
    end_job();
}

static inline uint64_t draw(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return *state >> 33;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void measure(const char *name, double (*run)(long, size_t), size_t argument) {
    const double sample_ns = 1e6 * (getenv("SAMPLE_MS") ? atof(getenv("SAMPLE_MS")) : 30);
    /* Tells the driver that a failure from here on is the case's, and not the launch's. */
    if (me == 0) puts("started"), fflush(stdout);
    long n = 1, took;
    run(n, argument);
    while ((took = longest((long)run(n, argument))) < sample_ns / 4) n *= took < sample_ns / 256 ? 32 : 4;
    const int is_slow = n == 1 && took > SLOW * sample_ns, count = is_slow ? 2 : SAMPLES;
    n = (long)(n * sample_ns / took) + 1;
    double samples[SAMPLES] = {took};
    for (int s = is_slow; s < count; s++) samples[s] = (double)longest((long)run(n, argument)) / n;
    qsort(samples, count, sizeof *samples, ascending);
    if (me == 0) printf("%s\t%.2f\n", name, samples[(count - 1) / 2]), fflush(stdout);
}

static void run_case(const struct timed_case *cases, size_t count, const char *name) {
    const size_t stem = strcspn(name, "/");
    for (const struct timed_case *c = cases; c < cases + count; c++) {
        if (strlen(c->name) != stem || strncmp(c->name, name, stem) != 0 || !c->sweep.first != !name[stem]) continue;
        const size_t size = name[stem] ? strtoull(name + stem + 1, NULL, 10) : 0;
        check(c->sweep.first <= size && size <= c->sweep.last, "the size is outside the sweep");
        variant = c->argument;
        measure(name, c->run, size ? size : c->argument);
    }
}

static void list_case(const struct timed_case *cases, size_t count, const char *name) {
    (void)cases, (void)count;
    puts(name);
}

static void each_case(const struct timed_case *cases, size_t count,
                      void (*visit)(const struct timed_case *, size_t, const char *)) {
    for (const struct timed_case *c = cases; c < cases + count; c++) {
        if (!c->sweep.first) visit(cases, count, c->name);
        for (size_t size = c->sweep.first; size && size <= c->sweep.last; size *= c->sweep.factor) {
            char name[80];
            snprintf(name, sizeof name, "%s/%zu", c->name, size);
            visit(cases, count, name);
        }
    }
}

int run_program(const struct timed_case *cases, size_t count, void (*set_up)(void), void (*tear_down)(void), int argc,
                char **argv) {
    if (argc == 2 && strcmp(argv[1], "--list") == 0) return each_case(cases, count, list_case), 0;
    set_up();
    if (argc == 1) each_case(cases, count, run_case);
    for (int a = 1; a < argc; a++) run_case(cases, count, argv[a]);
    tear_down();
    return 0;
}

#define MAIN(cases, set_up, tear_down)                                                          \
    int main(int argc, char **argv) {                                                           \
        return run_program(cases, sizeof cases / sizeof *cases, set_up, tear_down, argc, argv); \
    }

/* Runs the body n times on every PE, until the slowest is done: a root may run ahead of its receivers. Nobody
 * goes on to its checks until all have read the clock, as they may share a core. */
#define TIMED_TOGETHER(...)                       \
    barrier_all();                                \
    double took = now();                          \
    for (long i = 0; i < n; i++) { __VA_ARGS__; } \
    barrier_all();                                \
    took = now() - took;                          \
    barrier_all()
