/* Puts and gets from PE 0 to the last PE. */
#define ELEMENT(NAME, TYPE)                                                          \
    static double p_##NAME(long n, size_t unused) {                                  \
        TYPE *to = memset(dest, unused, WINDOW * sizeof *to);                        \
        TIMED_ON_ZERO(shmem_##NAME##_p(&to[i % WINDOW], (i & 63) + 1, far));         \
        check(me != far || to[(n - 1) % WINDOW] == ((n - 1) & 63) + 1, "p");         \
        return took;                                                                 \
    }                                                                                \
    static double g_##NAME(long n, size_t sum) {                                     \
        TYPE *from = (TYPE *)source;                                                 \
        for (int i = 0; i < WINDOW; i++) from[i] = me;                               \
        TIMED_ON_ZERO(sum += shmem_##NAME##_g(&from[i % WINDOW], far) == (TYPE)far); \
        check(me != 0 || sum == (size_t)n, "g");                                     \
        return took;                                                                 \
    }
ELEMENT(char, char)
ELEMENT(short, short)
ELEMENT(int, int)
ELEMENT(long, long)
ELEMENT(double, double)
ELEMENT(longdouble, long double)
#define ELEMENT_CASES(NAME) {"p-" #NAME, p_##NAME}, {"g-" #NAME, g_##NAME}

/* A variant is a sum of these. */
enum { GET = 1, MISALIGNED = 2, GLOBAL = 4, PRIVATE = 8 };

static char global_buffer[8 * MIB];

static double block(long n, size_t bytes) {
    check(bytes <= buffer_bytes, "the size is too large for so many PEs");
    char *private = variant & PRIVATE ? malloc(bytes) : NULL;
    char *local = private ? private : source + (variant & MISALIGNED ? 1 : 0);
    char *remote = variant & GLOBAL ? global_buffer : dest + (variant & MISALIGNED ? 35 : 0);
    char *from = variant & GET ? remote : local, *to = variant & GET ? local : remote;
    const int sender = variant & GET ? far : 0, receiver = far - sender;
    if (me == sender) fill(from, bytes, me);
    if (me == receiver) memset(to, 0, bytes);
    TIMED_ON_ZERO(if (variant & GET) shmem_getmem(to, from, bytes, far);
                  else shmem_putmem(to, from, bytes, far), shmem_quiet());
    check(me != receiver || holds(to, bytes, sender, 0), "a block");
    free(private);
    return took;
}

/* Non-blocking, with a quiet whenever the slots have all been used. */
static double stream(long n, size_t bytes) {
    enum { SLOTS = 64 };
    fill(source, SLOTS * bytes, me), memset(dest, 0, SLOTS * bytes);
    TIMED_ON_ZERO(const size_t at = i % SLOTS * bytes;
                  if (variant & GET) shmem_getmem_nbi(dest + at, source + at, bytes, far);
                  else shmem_putmem_nbi(dest + at, source + at, bytes, far);
                  if (i % SLOTS == SLOTS - 1) shmem_quiet());
    const int sender = variant & GET ? far : 0;
    check(me != far - sender || holds(dest, (n < SLOTS ? n : SLOTS) * bytes, sender, 0), "a stream");
    return took;
}

typedef void strided_routine(void *, const void *, ptrdiff_t, ptrdiff_t, size_t, int);

#if HAS_1_6
static void ibput(void *to, const void *from, ptrdiff_t dst, ptrdiff_t sst, size_t count, int pe) {
    shmem_ibput64(to, from, 12 * dst, 12 * sst, 12, count, pe);
}
static void ibget(void *to, const void *from, ptrdiff_t dst, ptrdiff_t sst, size_t count, int pe) {
    shmem_ibget64(to, from, 12 * dst, 12 * sst, 12, count, pe);
}
#else
static void ibput(void *to, const void *from, ptrdiff_t dst, ptrdiff_t sst, size_t count, int pe) {
    for (size_t i = 0; i < count; i++) shmem_put64_nbi((long *)to + 12 * i * dst, (long *)from + 12 * i * sst, 12, pe);
}
static void ibget(void *to, const void *from, ptrdiff_t dst, ptrdiff_t sst, size_t count, int pe) {
    for (size_t i = 0; i < count; i++) shmem_get64_nbi((long *)to + 12 * i * dst, (long *)from + 12 * i * sst, 12, pe);
}
#endif

/* The remote elements are `stride` apart, and the local ones are packed. */
static const struct strided_kind {
    strided_routine *routine;
    int gets;
    size_t size, stride;
} strided_kinds[] = {
    {shmem_iput8, 0, 1, 2},  {shmem_iput16, 0, 2, 3},   {shmem_iput32, 0, 4, 5},   {shmem_iput64, 0, 8, 3},
    {shmem_iput128, 0, 16, 2}, {shmem_iput64, 0, 8, 1000}, {ibput, 0, 96, 2},
    {shmem_iget8, 1, 1, 2},  {shmem_iget16, 1, 2, 3},   {shmem_iget32, 1, 4, 5},   {shmem_iget64, 1, 8, 3},
    {shmem_iget128, 1, 16, 2}, {shmem_iget64, 1, 8, 1000}, {ibget, 1, 96, 2},
};

static double strided(long n, size_t count) {
    const struct strided_kind k = strided_kinds[variant];
    const size_t dst = k.gets ? 1 : k.stride, sst = k.gets ? k.stride : 1;
    fill(source, count * sst * k.size, 0), memset(dest, 0, count * dst * k.size);
    TIMED_ON_ZERO(k.routine(dest, source, dst, sst, count, far); shmem_quiet());
    for (size_t i = 0; me == (k.gets ? 0 : far) && i < count; i++)
        check(memcmp(dest + i * dst * k.size, source + i * sst * k.size, k.size) == 0, "a strided element");
    return took;
}

#define STRIDED_CASES(NAME, FIRST)                                                                                \
    {"i" NAME "8", strided, FIRST, {500, 500, 2}}, {"i" NAME "16", strided, FIRST + 1, {500, 500, 2}},            \
    {"i" NAME "32", strided, FIRST + 2, {500, 500, 2}}, {"i" NAME "64", strided, FIRST + 3, {1, 4096, 8}},        \
    {"i" NAME "128", strided, FIRST + 4, {500, 500, 2}}, {"i" NAME "64-wide", strided, FIRST + 5, {500, 500, 2}}, \
    {"ib" NAME, strided, FIRST + 6, {5, 500, 10}}

#define BLOCK_CASES(NAME, WAY)                                                                              \
    {NAME, block, WAY, {1, 256 * MIB, 2}}, {NAME "-misaligned", block, WAY + MISALIGNED, {3, 64 * MIB, 5}}, \
    {NAME "-global", block, WAY + GLOBAL, {8, sizeof global_buffer, 16}},                                   \
    {NAME "-private", block, WAY + PRIVATE, {8, 8 * MIB, 16}}, {NAME "-nbi", stream, WAY, {8, 128 * KIB, 4}}

#define TRANSFER_CASES                                                                                         \
    ELEMENT_CASES(char), ELEMENT_CASES(short), ELEMENT_CASES(int), ELEMENT_CASES(long), ELEMENT_CASES(double), \
    ELEMENT_CASES(longdouble), BLOCK_CASES("put", 0), BLOCK_CASES("get", GET), STRIDED_CASES("put", 0),        \
    STRIDED_CASES("get", 7)
