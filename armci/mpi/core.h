/* What the sources of libarmci share, and what they call in libshmem, where ../src/exports.rs defines it. */
#include <armci.h>
#include <armcix.h>
#include <stddef.h>

#define HIDDEN __attribute__((visibility("hidden")))

/* These start the definition of a routine under its profiling name, of which the plain one is a weak alias. */
#define TWIN(prefix, type, name, parameters)                                                                           \
    type prefix##name parameters;                                                                                      \
    type name parameters __attribute__((weak, alias(#prefix #name)));                                                  \
    type prefix##name parameters
#define ROUTINE(type, name, parameters) TWIN(P, type, name, parameters)
#define LOWER_CASE_ROUTINE(type, name, parameters) TWIN(p, type, name, parameters)

/* An ARMCI_Group's id. */
typedef unsigned long group_id;
enum { NO_GROUP, WORLD_GROUP };

struct mpi {
    int rank, size;
    int (*allgather)(const void *mine, void *all, size_t bytes);
    void (*abort)(int status);
    void (*progress)(void);
};

void ferrite_ARMCI_Init(const struct mpi *mpi);
void ferrite_ARMCI_Finalize(void);
group_id ferrite_ARMCI_Group_create(int size, const int *ranks, group_id parent);
group_id ferrite_ARMCIX_Group_split(group_id parent, int color, int key);
void ferrite_ARMCI_Group_free(group_id group);
int ferrite_armci_group_members(group_id group, int *ranks);
void ferrite_armci_flush(void);
_Noreturn void ferrite_armci_refuse(const char *routine, const char *cause);

/* Outside a session their ids are NO_GROUP. */
extern HIDDEN ARMCI_Group ferrite_world_group, ferrite_default_group;
/* A copy of the world's communicator on which no message of the program's travels. */
extern HIDDEN MPI_Comm ferrite_own_comm;
/* On that one. Open MPI creates a communicator with ordinary messages, which a probe of any tag would find. */
enum { CREATION_TAG, UNUSED_TAG };

static inline void require_session(const char *routine) {
    if (ferrite_world_group.id == NO_GROUP)
        ferrite_armci_refuse(routine, "called before ARMCI_Init, or after the last ARMCI_Finalize: call it in between");
}

static inline void require_group(const char *routine, const ARMCI_Group *group) {
    if (!group) ferrite_armci_refuse(routine, "the group is NULL: pass the address of an ARMCI_Group");
}

static inline group_id id_of(const char *routine, const ARMCI_Group *group) {
    require_group(routine, group);
    return group->id;
}

/* MPI returns an error only if the program has asked it to. */
static inline void require_success(const char *routine, int status) {
    char cause[MPI_MAX_ERROR_STRING];
    int length;
    if (status == MPI_SUCCESS) return;
    MPI_Error_string(status, cause, &length);
    ferrite_armci_refuse(routine, cause);
}
