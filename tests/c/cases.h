/* What the programs made of named cases share. Each is a folder of sources, linked with cases.c.
 *
 *   program NAME...            runs the CASEs with those names, or in the files with those names, in one job
 *   program NAME [ARGUMENT]    runs a SCENARIO, which starts and ends the library by itself
 *
 * TEST_SEED changes the random choices, TEST_LARGEST the largest payload in bytes, TEST_PERCENT the number of rounds.
 */
#ifndef CASES_H
#define CASES_H

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <shmem.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

void register_case(const char *file, const char *name, void (*run)(void), bool is_scenario);
#define REGISTERED(name, is_scenario)                                                                                  \
    static void case_##name(void);                                                                                     \
    __attribute__((constructor)) static void register_##name(void) {                                                   \
        register_case(__FILE__, #name, case_##name, is_scenario);                                                      \
    }                                                                                                                  \
    static void case_##name(void)
#define CASE(name) REGISTERED(name, false)
#define SCENARIO(name) REGISTERED(name, true)

/* A scenario's argument, or NULL. */
extern const char *argument;
/* This PE, the number of PEs, and the neighbours in a ring. */
extern int me, n_pes, left, right;
/* Initializes the library for threads, and sets the four above. */
void start(void);

_Noreturn void fail(const char *file, int line, const char *condition);
/* Describes the step in hand, for the report of a failure. */
void doing(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check_equal(const char *file, int line, const char *what, long long found, long long expected);
#define CHECK(...) ((__VA_ARGS__) ? (void)0 : fail(__FILE__, __LINE__, #__VA_ARGS__))
#define CHECK_EQUAL(found, expected) check_equal(__FILE__, __LINE__, #found, (long long)(found), (long long)(expected))

/* Bytes that differ for each tag and position, and the filler that surrounds them. */
#define FILLER 0xEE
uint64_t mix(uint64_t a, uint64_t b);
void fill(void *bytes, size_t length, uint64_t tag);
size_t filled_length(const void *bytes, size_t length, uint64_t tag);
size_t run_length(const void *bytes, size_t length, uint8_t value);
size_t equal_length(const void *a, const void *b, size_t length);
#define CHECK_FILLED(bytes, length, tag) CHECK_EQUAL(filled_length(bytes, length, tag), length)
#define CHECK_UNTOUCHED(bytes, length) CHECK_EQUAL(run_length(bytes, length, FILLER), length)
#define CHECK_SAME(a, b, length) CHECK_EQUAL(equal_length(a, b, length), length)

/* A number below `bound`, from a sequence that is the same on every PE and starts afresh in each case. */
size_t draw(size_t bound);
/* A length from 0 to `most`, with every order of magnitude as likely as another. */
size_t draw_length(size_t most);
size_t largest(void);
int rounds(int usual);

/* Zeroed symmetric memory that lasts to the end of the case. Collective. */
void *symmetric(size_t bytes);
/* Only a job's first failed allocation prints a line. This makes that one, unheard. Collective. */
void fail_an_allocation_quietly(void);
/* A team that lasts to the end of the case; SHMEM_TEAM_INVALID on other PEs. Collective. */
shmem_team_t team_of(int first, int stride, int size);
shmem_team_t reversed_team(void);

/* Runs `body` in so many threads at once, each with its number. */
void in_threads(int count, void (*body)(int));
/* Waits with plain loads and no call into the library. */
void poll_until(const long *word, long value);
/* A figure from /proc/self/status, such as "VmRSS", in bytes. */
size_t memory_figure(const char *name);
size_t figure_in(const char *path, const char *name);
/* How much of a range is in memory, in this process or another. */
size_t resident_bytes(const void *start, size_t length);

#endif
