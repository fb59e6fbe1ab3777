/* Times cases, whatever the library. A program prints CASE <tab> nanoseconds per operation, the median of SAMPLES
 * runs, for the cases that its arguments name, or for all. Include with_shmem.h or with_mpi.h, before any other header.
 */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SAMPLES 5
#ifndef SAMPLE_NS
#define SAMPLE_NS 30e6
#endif

/* `run` repeats the operation n times, checks what it delivered, and returns the nanoseconds that took. */
struct timed_case {
    const char *name;
    double (*run)(long n, size_t argument);
    size_t argument;
};

static int me, npes;

/* PE 0's value, on every PE. */
static long from_zero(long value);
static void end_job(void);

double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

void check(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "PE %d: wrong result: %s\n", me, what);
    end_job();
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void measure(const char *name, double (*run)(long, size_t), size_t argument) {
    long n = 2, took;
    run(n, argument);
    while ((took = from_zero((long)run(n, argument))) < SAMPLE_NS / 4) n *= 4;
    n = (long)(n * SAMPLE_NS / took) + 2;
    double samples[SAMPLES];
    for (int s = 0; s < SAMPLES; s++) samples[s] = run(n, argument) / n;
    qsort(samples, SAMPLES, sizeof *samples, ascending);
    if (me == 0) printf("%s\t%.2f\n", name, samples[SAMPLES / 2]), fflush(stdout);
}

void run_cases(const struct timed_case *cases, size_t count, int argc, char **argv) {
    for (size_t c = 0; c < count; c++) {
        int wanted = argc == 1;
        for (int a = 1; a < argc; a++) wanted |= strcmp(argv[a], cases[c].name) == 0;
        if (wanted) measure(cases[c].name, cases[c].run, cases[c].argument);
    }
}
