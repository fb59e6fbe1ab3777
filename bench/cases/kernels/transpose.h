/* The transpose of a parallel FFT. Each PE has a band of rows of a square matrix of about that `order`: it transposes a
 * block for each PE, all exchange their blocks, and it adds what it gets to its band of the result. The time is that of
 * one transpose. */
enum { TILE = 16 };

static void transpose_block(double *restrict to, const double *restrict from, size_t side, size_t pitch) {
    for (size_t top = 0; top < side; top += TILE)
        for (size_t x = 0; x < side; x++)
            for (size_t y = top; y < top + TILE && y < side; y++) to[x * side + y] = from[y * pitch + x];
}

static double transpose(long n, size_t order) {
    const size_t side = order / npes, pitch = side * npes, band = side * pitch;
    double *matrix = malloc(band * sizeof *matrix), *result = malloc(band * sizeof *result);
    double *outgoing = symmetric(3 * band * sizeof *outgoing);
    /* Zeros would become a calloc, whose pages would first be touched in the timed part. */
    for (size_t i = 0; i < band; i++) matrix[i] = me * band + i, result[i] = 1;
    memset(outgoing, 0, 3 * band * sizeof *outgoing);

    TIMED_TOGETHER(
        double *incoming = outgoing + (1 + i % 2) * band;
        for (int pe = 0; pe < npes; pe++) transpose_block(outgoing + pe * side * side, matrix + pe * side, side, pitch);
        swap_blocks(incoming, outgoing, side * side);
        for (int pe = 0; pe < npes; pe++)
            for (size_t y = 0; y < side; y++)
                for (size_t x = 0; x < side; x++)
                    result[y * pitch + pe * side + x] += incoming[(pe * side + y) * side + x]);

    for (size_t y = 0; y < side; y++)
        for (size_t x = 0; x < pitch; x++)
            check(result[y * pitch + x] == 1 + (double)n * (x * pitch + me * side + y), "the transpose");
    free(matrix), free(result), shmem_free(outgoing);
    return took;
}
