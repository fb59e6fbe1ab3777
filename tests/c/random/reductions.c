/* Reductions and scans. The operands make every result exact, in whatever order they are combined. */
#include "program.h"

#include <complex.h>

/* Operands repeat after so many elements, which keeps the model quick. No piece's length is a multiple of this prime.
 * */
#define PERIOD 1021
#define LONGEST_ELEMENT 16

enum form { TO_ALL, ON_SET, TO_ROOT, INSCAN, EXSCAN };

struct reduction {
    const char *name;
    size_t size, alignment;
    /* A bit for each form that it has. */
    unsigned forms;
    void (*make)(void *operands, size_t count, uint64_t tag);
    shmemx_operator_t combine;
    /* By value: a long double has padding, and a zero has two signs. */
    bool (*equal)(const void *one, const void *other);
    int (*call)(enum form form, const struct step *step, void *dest, const void *source, size_t count);
};

/* Operands, from random bits. */
#define ANY(bits) (bits)
#define ODD(bits) ((bits) | 1)
#define DENSE(bits) ((bits) | (bits) >> 7 | (bits) << 13)
#define SPARSE(bits) (~DENSE(bits))
#define SMALL(bits) ((int)((bits) % 2001) - 1000)
#define FACTOR(bits) (((bits) & 6 ? 1 : 2) * ((bits) & 1 ? 1 : -1))
#define SMALL_COMPLEX(bits) CMPLX(SMALL(bits), SMALL((bits) >> 32))

#define WITH_SCANS(name)                                                                                               \
    if (form == INSCAN) return shmem_##name##_sum_inscan(step->team->handle, dest, source, count);                     \
    if (form == EXSCAN) return shmem_##name##_sum_exscan(step->team->handle, dest, source, count);
#define WITH_SCANS_FORMS (1 << INSCAN | 1 << EXSCAN)
#define NO_SCANS(name)
#define NO_SCANS_FORMS 0

/* The type, its names for teams and for active sets, the operator, its result, its operands, and its scans. */
#define REDUCTIONS(X)                                                                                                  \
    X(short, int16, short, sum, a + b, ANY, WITH_SCANS)                                                                \
    X(int, int32, int, sum, a + b, ANY, WITH_SCANS)                                                                    \
    X(long, int64, long, sum, a + b, ANY, WITH_SCANS)                                                                  \
    X(float, float, float, sum, a + b, SMALL, WITH_SCANS)                                                              \
    X(double, double, double, sum, a + b, SMALL, WITH_SCANS)                                                           \
    X(long double, longdouble, longdouble, sum, a + b, SMALL, WITH_SCANS)                                              \
    X(double complex, complexd, complexd, sum, a + b, SMALL_COMPLEX, WITH_SCANS)                                       \
    X(int, int32, int, prod, a * b, ODD, NO_SCANS)                                                                     \
    X(double, double, double, prod, a * b, FACTOR, NO_SCANS)                                                           \
    X(short, int16, short, min, b < a ? b : a, ANY, NO_SCANS)                                                          \
    X(float, float, float, min, b < a ? b : a, SMALL, NO_SCANS)                                                        \
    X(long, int64, long, max, b > a ? b : a, ANY, NO_SCANS)                                                            \
    X(double, double, double, max, b > a ? b : a, SMALL, NO_SCANS)                                                     \
    X(int, int32, int, and, a & b, DENSE, NO_SCANS)                                                                    \
    X(long, int64, long, or, a | b, SPARSE, NO_SCANS)                                                                  \
    X(short, int16, short, xor, a ^ b, ANY, NO_SCANS)

#define DEFINE(type, name, set_name, op, result, operand, scans)                                                       \
    static void make_##name##_##op(void *operands, size_t count, uint64_t tag) {                                       \
        for (size_t i = 0; i < count; i++) {                                                                           \
            uint64_t bits = mix(tag, i);                                                                               \
            ((type *)operands)[i] = operand(bits);                                                                     \
        }                                                                                                              \
    }                                                                                                                  \
    static void combine_##name##_##op(void *into, const void *from, size_t count, void *unused) {                      \
        (void)unused;                                                                                                  \
        for (size_t i = 0; i < count; i++) {                                                                           \
            type a = ((type *)into)[i], b = ((const type *)from)[i];                                                   \
            ((type *)into)[i] = result;                                                                                \
        }                                                                                                              \
    }                                                                                                                  \
    static bool equal_##name##_##op(const void *one, const void *other) {                                              \
        return *(const type *)one == *(const type *)other;                                                             \
    }                                                                                                                  \
    static int call_##name##_##op(enum form form, const struct step *step, void *dest, const void *source,             \
                                  size_t count) {                                                                      \
        if (form == TO_ALL) return shmem_##name##_##op##_reduce(step->team->handle, dest, source, count);              \
        if (form == TO_ROOT)                                                                                           \
            return shmemx_##name##_##op##_reduce_to(step->team->handle, dest, source, count, step->root);              \
        scans(name)                                                                                                    \
        /* The library leaves the work array alone, so every call can have the same. */                                \
        shmem_##set_name##_##op##_to_all(dest, source, count, SET_OF(step), (type *)buffer(SOURCE, HEAP), step->sync); \
        return 0;                                                                                                      \
    }
REDUCTIONS(DEFINE)

/* An operator of the user's that does not commute, on elements whose size divides no threshold: the product of upper
 * triangular matrices. */
struct matrix {
    uint32_t top, corner, bottom;
};

static void make_matrices(void *operands, size_t count, uint64_t tag) {
    for (size_t i = 0; i < 3 * count; i++) ((uint32_t *)operands)[i] = ODD(mix(tag, i));
}

static void multiply_matrices(void *into, const void *from, size_t count, void *unused) {
    (void)unused;
    struct matrix *a = into;
    for (const struct matrix *b = from; count--; a++, b++)
        *a = (struct matrix){a->top * b->top, a->top * b->corner + a->corner * b->bottom, a->bottom * b->bottom};
}

static bool equal_matrices(const void *one, const void *other) { return !memcmp(one, other, sizeof(struct matrix)); }

static int call_user(enum form form, const struct step *step, void *dest, const void *source, size_t count) {
    (void)form;
    shmem_team_t team = step->team->handle;
    return shmemx_user_reduce_to(team, dest, source, count, sizeof(struct matrix), multiply_matrices, NULL, step->root);
}

#define ENTRY(type, name, set_name, op, result, operand, scans)                                                        \
    {#name " " #op, sizeof(type), _Alignof(type), 1 << TO_ALL | 1 << ON_SET | 1 << TO_ROOT | scans##_FORMS,            \
     make_##name##_##op, combine_##name##_##op, equal_##name##_##op, call_##name##_##op},
static const struct reduction reductions[] = {REDUCTIONS(ENTRY)};
static const struct reduction users = {
    "matrices", sizeof(struct matrix), 4, 1 << TO_ROOT, make_matrices, multiply_matrices, equal_matrices, call_user,
};

static const struct reduction *pick_reduction(enum form form) {
    if (form == TO_ROOT && pick(3) == 0) return &users;
    const struct reduction *reduction;
    do reduction = &reductions[pick(LENGTH(reductions))];
    while (!(reduction->forms & 1 << form));
    return reduction;
}

static size_t least(size_t one, size_t other) { return one < other ? one : other; }

/* How many of the `count` elements at `found` repeat the period at `expected`. */
static size_t right_elements(const struct reduction *reduction, const char *found, const char *expected, size_t count) {
    size_t size = reduction->size;
    for (size_t first = 0; first < count; first += PERIOD) {
        size_t length = least(PERIOD, count - first);
        if (memcmp(found + first * size, expected, length * size) == 0) continue;
        for (size_t i = 0; i < length; i++)
            if (!reduction->equal(found + (first + i) * size, expected + i * size)) return first + i;
    }
    return count;
}

static void run(const struct step *step, enum form form) {
    static _Alignas(LONGEST_ELEMENT) char own[PERIOD * LONGEST_ELEMENT], other[sizeof own], expected[sizeof own];
    const struct team *team = step->team;
    const struct reduction *reduction = pick_reduction(form);
    size_t size = reduction->size, count = elements(step, size, 1), period = least(count, PERIOD);
    char *dest = (form == TO_ROOT ? pick_anywhere : pick_symmetric)(DEST, reduction->alignment);
    char *source = (form == TO_ROOT ? pick_anywhere : pick_symmetric)(SOURCE, reduction->alignment);
    bool in_place = pick(3) == 0, omits_dest = pick(2);
    bool gets_result = form != TO_ROOT || step->root == SHMEMX_ALL_PES || step->root == team->rank;
    if (in_place) source = dest;
    describe(" %s of %zu, root %d%s", reduction->name, count, step->root, in_place ? ", in place" : "");

    clear(dest, count * size);
    reduction->make(own, period, mix(step->tag, team->rank));
    for (size_t first = 0; first < count; first += PERIOD)
        memcpy(source + first * size, own, least(PERIOD, count - first) * size);
    CHECK_EQUAL(reduction->call(form, step, !gets_result && omits_dest ? NULL : dest, source, count), 0);
    if (!in_place) {
        CHECK_EQUAL(right_elements(reduction, source, own, count), count);
        memset(source, 0, count * size);
    }
    check_surroundings(dest, count * size);
    if (!gets_result) return;

    int operands = form == INSCAN ? team->rank + 1 : form == EXSCAN ? team->rank : team->size;
    memset(expected, 0, period * size);
    for (int rank = 0; rank < operands; rank++) {
        reduction->make(rank == 0 ? expected : other, period, mix(step->tag, rank));
        if (rank > 0) reduction->combine(expected, other, period, NULL);
    }
    CHECK_EQUAL(right_elements(reduction, dest, expected, count), count);
}

void reduce(const struct step *step) { run(step, IS_SET(step->team) ? ON_SET : TO_ALL); }

void reduce_to_root(const struct step *step) {
    struct step rooted = *step;
    if (pick(3) == 0) rooted.root = SHMEMX_ALL_PES;
    run(&rooted, TO_ROOT);
}

void scan(const struct step *step) { run(step, pick(2) ? INSCAN : EXSCAN); }
