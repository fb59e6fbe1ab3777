/* The least that halo.c must do on 2 PEs, which split the first dimension: plain loops, and between hosts one message on a
 * bare socket. Within a host nothing is passed to the other PE.
 */
#include "wire.h"

static const struct lattice *lattice;
static double *values, *outgoing, *incoming;
static size_t face_words;

/* Copies a layer across dimension `across`, from dimension d on. A side that is `packed` has no gaps. */
static void copy_layer(double *to, const double *from, int across, int d, int to_packed, int from_packed) {
    const struct lattice *l = lattice;
    const size_t stride = sites(l, l->ndims - 1 - d) * l->width, side = l->side, width = l->width;
    size_t tight = width;
    for (int e = d + 1; e < l->ndims; e++) tight *= side;
    if (d == across) copy_layer(to, from, across, d + 1, to_packed, from_packed);
    else if (d == l->ndims - 1) memcpy(to, from, side * width * sizeof *to);
    else if (d + 1 == across && across == l->ndims - 1)
        for (size_t i = 0; i < side; i++)
            if (width == 1) to[i * stride] = from[i * stride];
            else memcpy(to + i * stride, from + i * stride, width * sizeof *to);
    else
        for (size_t i = 0; i < side; i++)
            copy_layer(to + i * (to_packed ? tight : stride), from + i * (from_packed ? tight : stride), across, d + 1,
                       to_packed, from_packed);
}

static void declare(const struct lattice *l, double *field) {
    static long probe;
    if (wire < 0 && !shmem_ptr(&probe, !me)) connect_pes();
    lattice = l, values = field, face_words = l->width;
    for (int d = 1; d < l->ndims; d++) face_words *= l->side;
    outgoing = malloc(4 * face_words * sizeof *field), incoming = wire < 0 ? outgoing : outgoing + 2 * face_words;
}

static void exchange_halo(void) {
    const struct lattice *l = lattice;
    const size_t bytes = 2 * face_words * sizeof *values;
    for (int up = 0; up < 2; up++) copy_layer(outgoing + up * face_words, values + corner(l, 0, leaving(l, up)), 0, 0, 1, 0);
    const ssize_t first = wire < 0 ? 0 : send(wire, outgoing, bytes, MSG_DONTWAIT), sent = first < 0 ? 0 : first;
    for (int f = 2; f < 2 * l->ndims; f++) {
        const int d = f / 2, up = f % 2;
        copy_layer(values + corner(l, d, arriving(l, up)), values + corner(l, d, leaving(l, up)), d, 0, 0, 0);
    }
    if (wire >= 0) exchange((char *)outgoing + sent, bytes - sent, (char *)incoming, bytes);
    for (int up = 0; up < 2; up++) copy_layer(values + corner(l, 0, arriving(l, up)), incoming + up * face_words, 0, 0, 0, 1);
}

static void release(void) { free(outgoing); }
