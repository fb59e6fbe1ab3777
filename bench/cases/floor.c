/* The work of some cases of features.c with no library, on 2 PEs: memcpy within a host, and a TCP socket between two.
 * OpenSHMEM only brings the two together.
 */
#include "with_shmem.h"

#include "pattern.h"
#include "wire.h"

#define BUFFER (256 * MIB)

static char *source, *dest;

static void copy(void *to, const void *from, size_t bytes) {
    static void *(*volatile opaque)(void *, const void *, size_t) = memcpy;
    opaque(to, from, bytes);
}

/* The variant is the sender. On a socket the other way carries one byte: a put's answer, or a get's request. */
static double block(long n, size_t bytes) {
    const int sender = variant;
    const size_t out = me == sender ? bytes : 1, in = me == sender ? 1 : bytes;
    char *to = shmem_ptr(dest, !sender), *from = shmem_ptr(source, sender);
    if (me == sender) fill(source, bytes, me);
    else memset(dest, 0, bytes);
    TIMED_IF(me == 0 || wire >= 0,
             if (wire < 0) copy(to, from, bytes);
             else if (me == 0) exchange(source, out, NULL, 0), exchange(NULL, 0, dest, in);
             else exchange(NULL, 0, dest, in), exchange(source, out, NULL, 0));
    check(me == sender || holds(dest, bytes, sender, 0), "a block");
    return took;
}

/* With no synchronisation within a host, so it starts where that hardly counts. */
static double alltoall(long n, size_t bytes) {
    const char *theirs = shmem_ptr(source, !me);
    fill(source, 2 * bytes, me), memset(dest, 0, 2 * bytes), memset(dest + BUFFER / 2, 0, 2 * bytes);
    char *to = dest;
    TIMED_TOGETHER(to = dest + i % 2 * BUFFER / 2; copy(to + me * bytes, source + me * bytes, bytes);
                   if (wire < 0) copy(to + !me * bytes, theirs + me * bytes, bytes);
                   else exchange(source + !me * bytes, bytes, to + !me * bytes, bytes));
    for (int pe = 0; pe < 2; pe++) check(holds(to + pe * bytes, bytes, pe, me * bytes / 8), "alltoall");
    return took;
}

static void pass(long *theirs, long value) {
    if (wire < 0) __atomic_store_n(theirs, value, __ATOMIC_RELEASE);
    else exchange((char *)&value, sizeof value, NULL, 0);
}

static double ring(long n, size_t unused) {
    long *token = memset(dest, unused, sizeof *token), *theirs = shmem_ptr(token, !me);
    TIMED(if (me == 0) pass(theirs, i + 1);
          if (wire >= 0) exchange(NULL, 0, dest, sizeof *token);
          while (__atomic_load_n(token, __ATOMIC_ACQUIRE) != i + 1);
          if (me == 1) pass(theirs, i + 1));
    return took / 2;
}

static const struct timed_case cases[] = {
    {"put", block, 0, {1, BUFFER, 2}},
    {"get", block, 1, {1, BUFFER, 2}},
    {"ring-wait", ring},
    {"alltoall", alltoall, 0, {32 * KIB, 16 * MIB, 2}},
};

static void set_up(void) {
    start();
    check(npes == 2, "needs two PEs");
    source = symmetric(BUFFER), dest = symmetric(BUFFER);
    if (!shmem_ptr(dest, !me)) connect_pes();
}

MAIN(cases, set_up, finish)
