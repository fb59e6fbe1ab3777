/* Random teams, for the cases of shmemx.h's groups. */
#ifndef GROUPS_H
#define GROUPS_H

#include "../cases.h"
#include <shmemx.h>

enum { MAX_PES = 32 };

/* A team and its model. Outside it `rank` is -1. */
struct group {
    shmem_team_t team;
    int size, rank, pes[MAX_PES];
};

/* Every PE calls these, to keep its random sequence in step, but only members call the library. */
struct group draw_group(void);
struct group draw_subgroup(const struct group *parent);
struct group whole_world(void);

/* Checks a team against its model, and that it works at once. */
void verify_group(const struct group *group);

#endif
