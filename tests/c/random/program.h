/* Random programs with a serial model.
 *
 * A program is a tree of steps: a step on a team is a collective, a round of one-sided operations, or a new team with
 * steps of its own. All members make a step's choices from the same key, and all data follows from the step's tag. So
 * each PE can work out by itself what it must end up with, and nothing holds the PEs together between steps.
 */
#ifndef PROGRAM_H
#define PROGRAM_H

#include "../cases.h"

#include <shmemx.h>

#define MAX_PES 64

struct team {
    const char *origin;
    /* SHMEM_TEAM_INVALID for an active set. */
    shmem_team_t handle;
    /* The members' numbers in the world. `rank` is this PE's place among them, or -1. */
    int size, rank, pes[MAX_PES];
    /* An active set's stride, and the first of its SYNCS_OF_A_SET arrays. */
    int log_stride;
    long *syncs;
};
#define SYNCS_OF_A_SET 4
#define IS_SET(team) ((team)->handle == SHMEM_TEAM_INVALID)

struct step {
    const struct team *team;
    uint64_t tag;
    /* The length that the step aims at, in bytes. It goes `nudge` elements beyond: -1, 0 or 1. */
    size_t bytes;
    int nudge;
    int root;
    long *sync;
};
/* The arguments that name a step's active set. */
#define SET_OF(step) (step)->team->pes[0], (step)->team->log_stride, (step)->team->size

/* choices.c */

/* Starts the sequence from which `pick` draws a number below `bound`. */
void choose_from(uint64_t key);
size_t pick(size_t bound);
/* The lengths at which the library changes its method, in bytes; 0 after the last that `largest` allows. */
size_t threshold(size_t index);
void pick_length(struct step *step);
/* The step's length in elements, of which `copies` times as many must fit in a buffer. */
size_t elements(const struct step *step, size_t size, size_t copies);
/* Now and then sleeps, at other times than the other PEs. */
void maybe_be_late(uint64_t tag);

/* memory.c */

enum place { HEAP, GLOBAL, PRIVATE };
enum side { SOURCE, DEST };
/* Buffers hold `largest()` bytes and this many more. */
#define SLACK (16 * KIB)
/* Buffers for the model's own use. */
extern char *notes[3];
void make_buffers(void);
char *buffer(enum side side, enum place place);
/* A buffer at some multiple of `alignment`: the same on every PE, or any memory. */
char *pick_symmetric(enum side side, size_t alignment);
char *pick_anywhere(enum side side, size_t alignment);
/* Fills a destination and its surroundings with FILLER; and checks that the surroundings still hold it. */
void clear(char *dest, size_t length);
void check_surroundings(const char *dest, size_t length);
/* Checks that this PE's memory has grown by at most `most` bytes since `make_buffers`, besides the TEST_PINNED bytes
 * that a provider may pin. */
void check_memory(size_t most);

/* teams.c */

enum way { STRIDED, GRID, COLOUR, LIST, ACTIVE_SET, WAYS };
struct team world(void);
/* Makes one team or two from `parent`, which are `whole` or else any part of it, and returns how many. Only the world
 * has active sets. */
int make_teams(const struct team *parent, enum way way, bool whole, struct team teams[2]);
void destroy_team(const struct team *team);

/* The kinds of step, in copies.c, reductions.c and one_sided.c. */

void meet(const struct step *step);
void broadcast(const struct step *step);
void collect(const struct step *step);
void fcollect(const struct step *step);
void alltoall(const struct step *step);
void alltoall_strided(const struct step *step);
void alltoallv(const struct step *step);
void reduce(const struct step *step);
void reduce_to_root(const struct step *step);
void scan(const struct step *step);
void one_sided(const struct step *step);
void sync_team(const struct step *step);

/* program.c */

/* Adds to the step's description, for the report of a failure. */
void describe(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
