/* Times puts, gets and accumulates of sections of doubles, from PE 0's private array to the last PE's shared one. The
 * includer gives `move`, which is complete at the target when it returns, and `settle`, which makes plain accesses
 * agree with it on every PE.
 */
enum { PUT, GET, ACC, ACTIONS };
enum { WORDS = 1024 * 1024 };
#define SCALE 2.0

/* The first dimension is contiguous. */
static const struct section {
    int ndims;
    size_t counts[3];
    ptrdiff_t strides[3];
} sections[] = {
    {2, {8, 8, 1}, {1, 1024}},
    {2, {64, 64, 1}, {1, 1024}},
    {2, {512, 512, 1}, {1, 1024}},
    {2, {1, 1024, 1}, {1, 1024}},
    {3, {16, 16, 16}, {1, 100, 10000}},
};

#define SECTION_CASES(name, action)                                                                                    \
    {name "-8x8", time_section, action}, {name "-64x64", time_section, action + ACTIONS},                              \
        {name "-1x1024", time_section, action + 3 * ACTIONS}, {name "-16x16x16", time_section, action + 4 * ACTIONS}
#define LARGE_CASE(name, action) {name "-512x512", time_section, action + 2 * ACTIONS}

static double *shared, private[WORDS];

static void move(int action, const struct section *section);
static void settle(void);

#define EACH_ELEMENT(section, at)                                                                                      \
    for (size_t k = 0; k < section->counts[2]; k++)                                                                    \
        for (size_t j = 0; j < section->counts[1]; j++)                                                                \
            for (size_t i = 0, at = j * section->strides[1] + k * section->strides[2];                                 \
                 i < section->counts[0]; i++, at++)

static double time_section(long n, size_t argument) {
    const struct section *section = &sections[argument / ACTIONS];
    const int action = argument % ACTIONS;
    double *from = action == GET ? shared : private, *to = action == GET ? private : shared;
    EACH_ELEMENT(section, at) from[at] = at + 1, to[at] = 0;
    settle();
    double took = now();
    for (long i = 0; me == 0 && i < n; i++) move(action, section);
    took = now() - took;
    settle();
    if (me == (action == GET ? 0 : npes - 1))
        EACH_ELEMENT(section, at) check(to[at] == (at + 1) * (action == ACC ? SCALE * n : 1), "section");
    return took;
}
