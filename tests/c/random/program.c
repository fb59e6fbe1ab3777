/* The programs: which steps are taken, on which teams. */
#include "program.h"

#include <signal.h>
#include <stdarg.h>

/* What a PE may use beyond the program's buffers, however long they are and however late another PE is. */
#define MAX_MEMORY (48 * MIB)
#define MAX_SECONDS_FOR_A_STEP 60
#define MAX_DEPTH 3

static const struct kind {
    const char *name;
    void (*run)(const struct step *);
    bool suits_sets;
} kinds[] = {
    {"meet", meet, true},
    {"broadcast", broadcast, true},
    {"collect", collect, true},
    {"fcollect", fcollect, true},
    {"alltoall", alltoall, true},
    {"alltoalls", alltoall_strided, true},
    {"alltoallv", alltoallv, false},
    {"reduce", reduce, true},
    {"reduce_to", reduce_to_root, false},
    {"scan", scan, false},
    {"one-sided", one_sided, true},
};

/* The step's number in each of the nested teams. */
static int path[MAX_DEPTH + 1], depth;
static char description[200];

void describe(const char *format, ...) {
    size_t used = strlen(description);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description + used, sizeof description - used, format, arguments);
    va_end(arguments);
    doing("%s", description);
}

static void report_hang(int signal) {
    (void)signal;
    fail(__FILE__, __LINE__, "the step does not end");
}

static void begin(void) {
    signal(SIGALRM, report_hang);
    make_buffers();
}

static void begin_step(const struct team *team, int number, uint64_t key) {
    alarm(MAX_SECONDS_FOR_A_STEP);
    path[depth] = number;
    description[0] = 0;
    for (int level = 0; level <= depth; level++) describe(level ? ".%d" : "step %d", path[level]);
    describe(", rank %d of %d in %s:", team->rank, team->size, team->origin);
    choose_from(key);
}

static struct step new_step(const struct team *team, uint64_t tag) {
    struct step step = {.team = team, .tag = tag, .root = pick(team->size)};
    if (IS_SET(team)) step.sync = team->syncs + path[depth] * SHMEM_SYNC_SIZE;
    return step;
}

static void take(const struct kind *kind, const struct step *step) {
    describe(" %s", kind->name);
    kind->run(step);
}

static void random_step(const struct team *team, int number, uint64_t key);

static void steps_on_new_teams(const struct team *parent, uint64_t key) {
    struct team teams[2];
    int count = make_teams(parent, pick(depth == 0 ? WAYS : ACTIVE_SET), false, teams);
    int steps = pick(SYNCS_OF_A_SET + 1);
    depth++;
    for (int number = 0; number < steps; number++) {
        const struct team *team = &teams[mix(key, number) % count];
        if (team->rank >= 0) random_step(team, number, mix(key + 1, number));
    }
    depth--;
    for (int i = 0; i < count; i++) destroy_team(&teams[i]);
}

static void random_step(const struct team *team, int number, uint64_t key) {
    begin_step(team, number, key);
    maybe_be_late(key);
    if (!IS_SET(team) && depth < MAX_DEPTH && pick(4) < (depth == 0 ? 3u : 1u)) {
        steps_on_new_teams(team, key);
        return;
    }
    const struct kind *kind;
    do kind = &kinds[pick(LENGTH(kinds))];
    while (IS_SET(team) && !kind->suits_sets);
    struct step step = new_step(team, key);
    pick_length(&step);
    take(kind, &step);
}

CASE(random_steps) {
    begin();
    struct team all = world();
    for (int number = 0; number < rounds(1000); number++) {
        random_step(&all, number, draw(SIZE_MAX));
        if (number % 128 == 0) check_memory(MAX_MEMORY);
    }
    check_memory(MAX_MEMORY);
}

/* Every kind of step on all PEs, at one element below, at and above every threshold. */
CASE(every_threshold) {
    begin();
    struct team all = world();
    int number = 0;
    for (size_t i = 0; threshold(i); i++) {
        for (size_t kind = 0; kind < LENGTH(kinds); kind++) {
            /* Short steps are cheap enough to take several times, each with other routines and buffers. */
            for (int turn = 0; turn < 3 * (threshold(i) <= 64 * KIB ? rounds(4) : 1); turn++) {
                uint64_t key = draw(SIZE_MAX);
                begin_step(&all, number++, key);
                maybe_be_late(key);
                struct step step = new_step(&all, key);
                step.bytes = threshold(i);
                step.nudge = turn % 3 - 1;
                take(&kinds[kind], &step);
            }
        }
        if (threshold(i) >= MIB) check_memory(MAX_MEMORY);
    }
}

static const struct kind *kind_that_runs(void (*run)(const struct step *)) {
    const struct kind *kind = kinds;
    while (kind->run != run) kind++;
    return kind;
}

/* One step again and again, each time on a new team of all PEs, while one PE starts late. Nothing in the program makes
 * the others wait for it. */
static void run_ahead(enum way way, void (*run)(const struct step *), size_t bytes, int root, int late) {
    struct team all = world(), teams[2];
    uint64_t key = draw(SIZE_MAX);
    shmem_barrier_all();
    if (me == late) usleep(100000);
    for (int number = 0; number < rounds(2000); number++) {
        begin_step(&all, number, key);
        int count = make_teams(&all, way, true, teams);
        struct step step = {&teams[0], mix(key, number), .bytes = bytes, .root = root, .sync = teams[0].syncs};
        if (run) take(kind_that_runs(run), &step);
        for (int i = 0; i < count; i++) destroy_team(&teams[i]);
        if (number % 250 == 0) check_memory(MAX_MEMORY);
    }
    check_memory(MAX_MEMORY);
}

CASE(short_lived_teams) {
    begin();
    int last = n_pes - 1;
    run_ahead(STRIDED, NULL, 0, 0, last);
    run_ahead(GRID, NULL, 0, 0, draw(n_pes));
    run_ahead(STRIDED, broadcast, 48 * KIB, 0, last);
    run_ahead(LIST, broadcast, 2 * KIB, 0, last);
    run_ahead(STRIDED, reduce_to_root, 32 * KIB, 0, 0);
    run_ahead(STRIDED, scan, 16 * KIB, 0, last);
    run_ahead(ACTIVE_SET, broadcast, 48 * KIB, 0, last);
    run_ahead(COLOUR, meet, 0, 0, draw(n_pes));
}
