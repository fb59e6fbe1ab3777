/* After Graph500's one-sided search: breadth first through a random graph, of which each PE has `count` vertices. For
 * each edge from the frontier, a put proposes a parent to the owner of its end. The time is that of one search. */
enum { DEGREE = 8 };

/* Vertex v is number v / npes of PE v % npes. */
static int edge_end(int vertex, int edge, size_t count) {
    uint64_t state = (vertex * DEGREE + edge + 1) * 0x9e3779b97f4a7c15;
    state ^= state >> 29;
    return draw(&state) * count * npes >> 31;
}

static void search(const int *edges, size_t count, int *proposed, int *levels, int *frontier) {
    long size = me == 0;
    memset(levels, -1, count * sizeof *levels), memset(proposed, -1, count * sizeof *proposed);
    frontier[0] = 0, levels[0] = me == 0 ? 0 : -1;
    for (int level = 1; sum_over_pes(size); level++) {
        for (long f = 0; f < size; f++)
            for (const int *end = edges + frontier[f] * DEGREE; end < edges + (frontier[f] + 1) * DEGREE; end++)
                shmem_int_p(&proposed[*end / npes], frontier[f] * npes + me, *end % npes);
        shmem_barrier_all();
        size = 0;
        for (size_t v = 0; v < count; v++)
            if (proposed[v] >= 0 && levels[v] < 0) levels[v] = level, frontier[size++] = v;
    }
}

/* Searches the whole graph alone. */
static void check_levels(const int *levels, size_t count) {
    int *expected = memset(malloc(2 * count * npes * sizeof(int)), -1, count * npes * sizeof(int));
    int *queue = expected + count * npes, queued = 1;
    queue[0] = expected[0] = 0;
    for (int q = 0; q < queued; q++)
        for (int edge = 0; edge < DEGREE; edge++) {
            const int end = edge_end(queue[q], edge, count);
            if (expected[end] < 0) expected[end] = expected[queue[q]] + 1, queue[queued++] = end;
        }
    for (size_t v = 0; v < count; v++) check(levels[v] == expected[v * npes + me], "the level of a vertex");
    free(expected);
}

static double graph_search(long n, size_t count) {
    int *edges = malloc((DEGREE + 2) * count * sizeof *edges), *levels = edges + DEGREE * count;
    int *proposed = symmetric(count * sizeof *proposed);
    for (size_t e = 0; e < DEGREE * count; e++) edges[e] = edge_end(e / DEGREE * npes + me, e % DEGREE, count);
    TIMED_TOGETHER(search(edges, count, proposed, levels, levels + count));
    check_levels(levels, count);
    free(edges), shmem_free(proposed);
    return took;
}
