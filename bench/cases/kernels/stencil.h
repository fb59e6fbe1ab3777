/* Jacobi's five-point stencil on a torus, of which each PE has a square of `side` points. Rows of ghosts are put, and
 * columns are put with a stride. The time is that of one step.
 *
 * The field starts as 1 plus a wave, and a step only damps the wave. That gives the answer at every point.
 */
#include <math.h>

static void relax(double *restrict new, const double *restrict old, size_t side, size_t pitch) {
    for (size_t y = 1; y <= side; y++)
        for (size_t at = y * pitch + 1; at <= y * pitch + side; at++)
            new[at] = 0.25 * (old[at - pitch] + old[at + pitch] + old[at - 1] + old[at + 1]);
}

static double stencil(long n, size_t side) {
    int rows = 1;
    for (int r = 2; r * r <= npes; r++) rows = npes % r ? rows : r;
    const int columns = npes / rows, row = me / columns, column = me % columns;
    const int up = (me + npes - columns) % npes, down = (me + columns) % npes;
    const int left = row * columns + (column + columns - 1) % columns, right = row * columns + (column + 1) % columns;
    const size_t pitch = side + 2;
    const double turn = 8 * atan(1), per_row = turn / (rows * side), per_column = turn / (columns * side);
    double *fields[2], row_wave[pitch], column_wave[pitch];
    for (size_t i = 0; i < pitch; i++)
        row_wave[i] = sin(per_row * (row * side + i)), column_wave[i] = sin(per_column * (column * side + i));
    for (int k = 0; k < 2; k++)
        fields[k] = memset(symmetric(pitch * pitch * sizeof(double)), 0, pitch * pitch * sizeof(double));
    for (size_t y = 0; y < pitch; y++)
        for (size_t x = 0; x < pitch; x++) fields[0][y * pitch + x] = 1 + row_wave[y] * column_wave[x];

    TIMED_TOGETHER(double *new = fields[(i + 1) % 2];
                   relax(new, fields[i % 2], side, pitch);
                   shmem_double_put(new + (side + 1) * pitch + 1, new + pitch + 1, side, up);
                   shmem_double_put(new + 1, new + side * pitch + 1, side, down);
                   shmem_double_iput(new + pitch + side + 1, new + pitch + 1, pitch, pitch, side, left);
                   shmem_double_iput(new + pitch, new + pitch + side, pitch, pitch, side, right);
                   shmem_barrier_all());

    const double height = pow((cos(per_row) + cos(per_column)) / 2, n);
    for (size_t y = 1; y <= side; y++)
        for (size_t x = 1; x <= side; x++)
            check(fabs(fields[n % 2][y * pitch + x] - 1 - height * row_wave[y] * column_wave[x]) < 1e-9, "the field");
    shmem_free(fields[1]), shmem_free(fields[0]);
    return took;
}
