/* A round of one-sided operations.
 *
 * Each member lends a few windows, each to one origin. All members make the same operations, with data of their own, so
 * a PE can model both the windows that it uses and those that it lends. Operations that overlap get just the fence or
 * quiet that the standard demands. The last on a window is a put with a signal, at which its owner checks all of it.
 */
#include "program.h"

#define MAX_WINDOWS 3
#define CONTEXTS 3

enum kind { PUT, GET, PUT_STRIDED, GET_STRIDED, ATOMIC, COUNT, PUT_SIGNAL };

struct operation {
    enum kind kind;
    int window, context;
    /* `count` blocks of `length` bytes, from `offset` in the window. Locally they follow each other. */
    size_t offset, length, count, stride;
    bool is_nbi, fetches, is_fenced;
    /* This PE's side, and what the model says that a fetch brings. */
    char *local, *expected;
};

static struct window {
    /* The ranks that lend to this PE and borrow from it, and the model of each window. */
    int target, origin;
    char *start, *borrowed, *lent;
} windows[MAX_WINDOWS];
static size_t span;

static shmem_ctx_t contexts[CONTEXTS];
/* The last context numbers PEs as this team does, unless it is an active set. */
static const struct team *team;

static struct operation pending[64];
static size_t pending_count, local_bytes;

/* All of a PE's origins add to its counter at once. */
static uint64_t signals[MAX_WINDOWS], counter;

static void quiet(int context) {
    shmem_ctx_quiet(contexts[context]);
    size_t kept = 0;
    for (size_t i = 0; i < pending_count; i++) {
        const struct operation *done = &pending[i];
        if (done->context != context) pending[kept++] = *done;
        else if (done->fetches) CHECK_SAME(done->local, done->expected, done->length * done->count);
    }
    pending_count = kept;
}

static void quiet_all(void) {
    for (int context = 0; context < CONTEXTS; context++) quiet(context);
    local_bytes = 0;
}

static size_t end_of(const struct operation *op) { return op->offset + (op->count - 1) * op->stride + op->length; }

static bool only_reads(const struct operation *op) { return op->kind == GET || op->kind == GET_STRIDED; }

static bool must_follow(const struct operation *next, const struct operation *earlier) {
    if (next->window != earlier->window) return false;
    if (next->kind == PUT_SIGNAL) return true;
    if (next->kind == COUNT || earlier->kind == COUNT || (only_reads(next) && only_reads(earlier))) return false;
    return next->offset < end_of(earlier) && earlier->offset < end_of(next);
}

static void order_before(const struct operation *next) {
    for (size_t i = 0; i < pending_count;) {
        const struct operation *earlier = &pending[i++];
        if (!must_follow(next, earlier)) continue;
        if (earlier->context != next->context || earlier->fetches || next->fetches) {
            quiet(earlier->context);
            i = 0;
        } else if (!earlier->is_fenced) {
            shmem_ctx_fence(contexts[next->context]);
            for (size_t j = 0; j < pending_count; j++) pending[j].is_fenced |= pending[j].context == next->context;
        }
    }
}

/* The model of a transfer between a window and packed bytes. */
static void model_transfer(const struct operation *op, char *window, char *packed) {
    for (size_t i = 0; i < op->count; i++) {
        char *block = window + op->offset + i * op->stride;
        if (op->fetches) memcpy(packed + i * op->length, block, op->length);
        else memcpy(block, packed + i * op->length, op->length);
    }
}

static void put(const struct operation *op, uint64_t tag, int pe) {
    const struct window *window = &windows[op->window];
    shmem_ctx_t context = contexts[op->context];
    size_t length = op->length, bytes = length * op->count;
    void *dest = window->start + op->offset;
    fill(op->local, bytes, mix(tag, window->origin));
    model_transfer(op, window->lent, op->local);
    fill(op->local, bytes, mix(tag, team->rank));
    model_transfer(op, window->borrowed, op->local);
    if (op->kind == PUT_SIGNAL) {
        int update = pick(2) ? SHMEM_SIGNAL_SET : SHMEM_SIGNAL_ADD;
        (op->is_nbi ? shmem_ctx_putmem_signal_nbi : shmem_ctx_putmem_signal)(context, dest, op->local, length,
                                                                             &signals[op->window], 1, update, pe);
    } else if (op->kind == PUT_STRIDED && length == 8) {
        shmem_ctx_iput64(context, dest, op->local, op->stride / 8, 1, op->count, pe);
    } else if (op->kind == PUT_STRIDED) {
        shmem_ctx_ibput8(context, dest, op->local, op->stride, length, length, op->count, pe);
    } else if (length == 8 && op->offset % 8 == 0 && !op->is_nbi) {
        shmem_ctx_uint64_p(context, dest, *(uint64_t *)op->local, pe);
    } else {
        (op->is_nbi ? shmem_ctx_putmem_nbi : shmem_ctx_putmem)(context, dest, op->local, length, pe);
    }
    if (!op->is_nbi) memset(op->local, 0, bytes);
}

static void get(const struct operation *op, int pe) {
    shmem_ctx_t context = contexts[op->context];
    size_t length = op->length;
    const void *source = windows[op->window].start + op->offset;
    model_transfer(op, windows[op->window].borrowed, op->expected);
    memset(op->local, FILLER, length * op->count);
    if (op->kind == GET_STRIDED && length == 8)
        shmem_ctx_iget64(context, op->local, source, 1, op->stride / 8, op->count, pe);
    else if (op->kind == GET_STRIDED)
        shmem_ctx_ibget8(context, op->local, source, length, op->stride, length, op->count, pe);
    else if (length == 8 && op->offset % 8 == 0 && !op->is_nbi)
        *(uint64_t *)op->local = shmem_ctx_uint64_g(context, source, pe);
    else (op->is_nbi ? shmem_ctx_getmem_nbi : shmem_ctx_getmem)(context, op->local, source, length, pe);
}

enum change { SWAP, ADD, AND, OR, XOR, COMPARE_SWAP, CHANGES };

/* The model of an atomic on a little-endian word. Returns the old value. */
static uint64_t model_atomic(char *word, size_t size, enum change change, uint64_t value, bool matches) {
    uint64_t old = 0;
    memcpy(&old, word, size);
    uint64_t results[CHANGES] = {value, old + value, old & value, old | value, old ^ value, matches ? value : old};
    memcpy(word, &results[change], size);
    return old;
}

#define UPDATE(name, update, fetch)                                                                                    \
    if (!op->fetches) shmem_ctx_##name##_atomic_##update(context, word, value, pe);                                    \
    else if (op->is_nbi) shmem_ctx_##name##_atomic_##fetch##_nbi(context, result, word, value, pe);                    \
    else *result = shmem_ctx_##name##_atomic_##fetch(context, word, value, pe);                                        \
    break;

#define ATOMIC_ON(name)                                                                                                \
    name##_t *result = (name##_t *)op->local;                                                                          \
    switch (change) {                                                                                                  \
    case SWAP: UPDATE(name, set, swap)                                                                                 \
    case ADD: UPDATE(name, add, fetch_add)                                                                             \
    case AND: UPDATE(name, and, fetch_and)                                                                             \
    case OR: UPDATE(name, or, fetch_or)                                                                                \
    case XOR: UPDATE(name, xor, fetch_xor)                                                                             \
    default:                                                                                                           \
        if (op->is_nbi) shmem_ctx_##name##_atomic_compare_swap_nbi(context, result, word, old + !matches, value, pe);  \
        else *result = shmem_ctx_##name##_atomic_compare_swap(context, word, old + !matches, value, pe);               \
    }

static void atomic(const struct operation *op, uint64_t tag, int pe) {
    const struct window *window = &windows[op->window];
    shmem_ctx_t context = contexts[op->context];
    enum change change = pick(op->fetches ? CHANGES : COMPARE_SWAP);
    bool matches = pick(2);
    uint64_t value = mix(tag, team->rank);
    uint64_t old = model_atomic(window->borrowed + op->offset, op->length, change, value, matches);
    model_atomic(window->lent + op->offset, op->length, change, mix(tag, window->origin), matches);
    memcpy(op->expected, &old, op->length);
    void *word = window->start + op->offset;
    if (op->length == 4) {
        ATOMIC_ON(uint32)
    } else {
        ATOMIC_ON(uint64)
    }
}

/* Chooses the bytes of an operation. The longest are of the step's own length. */
static void pick_bytes(struct operation *op, size_t longest) {
    size_t alignment = pick(2) ? 8 : 1;
    op->count = 1;
    op->length = pick(3) == 0 ? longest : pick(2) ? 8 : pick(longest < 300 ? longest + 1 : 300);
    if (op->kind == ATOMIC || op->kind == COUNT) {
        alignment = op->length = 4 << pick(2);
    } else if (op->kind == PUT_STRIDED || op->kind == GET_STRIDED) {
        if (op->length == 0 || op->length == 8) alignment = op->length = 8;
        op->stride = op->length + pick(3) * alignment;
        size_t most = (span - op->length) / op->stride + 1;
        op->count = pick(4) == 0 ? most : 1 + pick(most < 20 ? most : 20);
    }
    /* Most lie near the window's start, so that they meet. */
    size_t room = span - end_of(op);
    op->offset = pick((pick(4) && room > 64 ? 64 : room) + 1) / alignment * alignment;
}

static void operate(enum kind kind, int window, size_t longest) {
    struct operation op = {.kind = kind, .window = window};
    op.context = pick(2) ? window : (int)pick(CONTEXTS);
    op.is_nbi = kind != PUT_STRIDED && kind != GET_STRIDED && pick(2);
    op.fetches = only_reads(&op) || (kind == ATOMIC && pick(2));
    pick_bytes(&op, longest);
    size_t bytes = op.length * op.count;
    if (pending_count == LENGTH(pending) || local_bytes + bytes > largest() + SLACK) quiet_all();
    op.local = buffer(SOURCE, pick(3)) + local_bytes;
    op.expected = notes[2] + local_bytes;
    local_bytes += (bytes + 7) / 8 * 8;
    order_before(&op);

    int rank = windows[window].target, pe = op.context == CONTEXTS - 1 && !IS_SET(team) ? rank : team->pes[rank];
    uint64_t tag = pick(SIZE_MAX);
    if (kind == COUNT) shmem_ctx_uint64_atomic_inc(contexts[op.context], &counter, pe);
    else if (kind == ATOMIC) atomic(&op, tag, pe);
    else if (op.fetches) get(&op, pe);
    else put(&op, tag, pe);
    if (op.fetches && !op.is_nbi) CHECK_SAME(op.local, op.expected, bytes);
    else pending[pending_count++] = op;
}

static void open_windows(const struct step *step, int count) {
    char *start = pick_symmetric(DEST, 8);
    for (int i = 0; i < count; i++) {
        struct window *window = &windows[i];
        int shift = pick(team->size);
        window->target = (team->rank + shift) % team->size;
        window->origin = (team->rank + team->size - shift) % team->size;
        window->start = start + i * span;
        window->borrowed = notes[0] + i * span;
        window->lent = notes[1] + i * span;
        fill(window->borrowed, span, mix(step->tag + i, window->target));
        fill(window->lent, span, mix(step->tag + i, team->rank));
        signals[i] = 0;
    }
    counter = 0;
    clear(start, count * span);
    memcpy(start, notes[1], count * span);
}

static void open_contexts(void) {
    static const long options[] = {0, SHMEM_CTX_PRIVATE, SHMEM_CTX_SERIALIZED};
    contexts[0] = SHMEM_CTX_DEFAULT;
    CHECK_EQUAL(shmem_ctx_create(options[pick(3)], &contexts[1]), 0);
    shmem_team_t numbering = IS_SET(team) ? SHMEM_TEAM_WORLD : team->handle;
    CHECK_EQUAL(shmem_team_create_ctx(numbering, options[pick(3)], &contexts[2]), 0);
}

void one_sided(const struct step *step) {
    team = step->team;
    size_t longest = elements(step, 1, 1);
    int count = longest * MAX_WINDOWS > largest() ? 1 : 1 + pick(MAX_WINDOWS);
    size_t operations = pick(longest > 64 * KIB ? 12 : pick(8) ? 30 : 300), counted = 0;
    span = (longest + 512) / 8 * 8;
    describe(": %zu of up to %zu bytes in %d windows", operations, longest, count);
    open_windows(step, count);
    open_contexts();
    sync_team(step);
    maybe_be_late(step->tag + 1);

    while (operations--) {
        enum kind kind = pick(PUT_SIGNAL);
        counted += kind == COUNT;
        operate(kind, pick(count), longest);
    }
    for (int i = 0; i < count; i++) operate(PUT_SIGNAL, i, longest);
    /* Only a quiet promises that the signals leave. */
    quiet_all();
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(shmem_signal_wait_until(&signals[i], SHMEM_CMP_NE, 0), 1);
        CHECK_SAME(windows[i].start, windows[i].lent, span);
    }
    CHECK_EQUAL(shmem_uint64_atomic_fetch(&counter, me), counted);
    check_surroundings(windows[0].start, count * span);
    for (int context = 1; context < CONTEXTS; context++) shmem_ctx_destroy(contexts[context]);
}
