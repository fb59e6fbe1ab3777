/* Puts and gets of every size, alignment and stride, between all kinds of memory. */
#include "../cases.h"

enum { MARGIN = 32 };

/* Each PE moves `length` bytes to its right neighbour and back, in one of three ways. */
static void move_there_and_back(char *remote, char *local, size_t length, int way) {
    static uint64_t arrivals, sent;
    uint64_t tag = draw(SIZE_MAX);
    char *there = remote + MARGIN + draw(16), *here = local + MARGIN + draw(16);
    doing("%zu bytes, way %d", length, way);
    memset(there - MARGIN, FILLER, length + 2 * MARGIN);
    fill(here, length, mix(tag, me));
    shmem_barrier_all();

    if (way == 0) shmem_putmem(there, here, length, right);
    if (way == 1) {
        shmem_putmem_nbi(there, here, length, right);
        shmem_quiet();
    }
    if (way == 2) shmem_putmem_signal(there, here, length, &arrivals, 1, SHMEM_SIGNAL_ADD, right);
    /* The source may be reused at once. */
    memset(here - MARGIN, FILLER, length + 2 * MARGIN);
    if (way == 2) {
        shmem_signal_wait_until(&arrivals, SHMEM_CMP_EQ, ++sent);
        CHECK_FILLED(there, length, mix(tag, left));
    }
    shmem_barrier_all();
    CHECK_FILLED(there, length, mix(tag, left));
    CHECK_UNTOUCHED(there - MARGIN, MARGIN);
    CHECK_UNTOUCHED(there + length, MARGIN);

    if (way == 1) {
        shmem_getmem_nbi(here, there, length, right);
        shmem_quiet();
    } else shmem_getmem(here, there, length, right);
    CHECK_FILLED(here, length, mix(tag, me));
    CHECK_UNTOUCHED(here - MARGIN, MARGIN);
    CHECK_UNTOUCHED(here + length, MARGIN);
    shmem_barrier_all();
}

/* Algorithms change at powers of two, so lengths lie on and around those. */
CASE(all_sizes) {
    static char global[MIB + 4 * MARGIN];
    size_t room = largest() + 4 * MARGIN;
    char *heap = symmetric(room), *locals[] = {malloc(room), symmetric(room)};
    for (size_t power = 1; power < largest(); power *= 2) {
        for (size_t length = power - 1; length <= power + 1; length++) {
            char *remote = length <= MIB && draw(2) ? global : heap, *local = locals[draw(2)];
            move_there_and_back(remote, local, length, (length + __builtin_ctzll(power)) % 3);
        }
    }
    for (int round = 0; round < rounds(30); round++)
        move_there_and_back(heap, locals[0], draw_length(largest()), round % 3);
    free(locals[0]);
}

CASE(stack_and_constants_as_local_memory) {
    static const char constant[200 * KIB] = {1, 2, 3, [sizeof constant - 1] = 4};
    char stack[sizeof constant], *remote = symmetric(sizeof constant);
    shmem_putmem_nbi(remote, constant, sizeof constant, right);
    shmem_barrier_all();
    shmem_getmem(stack, remote, sizeof stack, left);
    CHECK_SAME(stack, constant, sizeof stack);
    memset(stack, FILLER, sizeof stack);
    shmem_getmem(stack, constant, sizeof stack, left);
    CHECK_SAME(stack, constant, sizeof stack);
}

typedef void strided_routine(void *, const void *, ptrdiff_t, ptrdiff_t, size_t, int);
typedef void blocked_routine(void *, const void *, ptrdiff_t, ptrdiff_t, size_t, size_t, int);
#define WIDTH(bits)                                                                                                    \
    {                                                                                                                  \
        bits / 8, {shmem_iput##bits, shmem_iget##bits}, { shmem_ibput##bits, shmem_ibget##bits }                       \
    }
static const struct width {
    size_t size;
    strided_routine *strided[2];
    blocked_routine *blocked[2];
} widths[] = {WIDTH(8), WIDTH(16), WIDTH(32), WIDTH(64), WIDTH(128)};

CASE(random_strides) {
    size_t room = largest() / 4;
    char *source = symmetric(room), *dest = symmetric(room), *theirs = malloc(room), *expected = malloc(room);
    for (int round = 0; round < rounds(150); round++) {
        const struct width *width = &widths[draw(LENGTH(widths))];
        bool is_get = draw(2), is_blocked = draw(2);
        size_t size = width->size, elements = room / size, block = is_blocked ? draw_length(elements / 4) : 1;
        size_t dst = (block ? block : 1) + draw_length(20), sst = (block ? block : 1) + draw_length(20);
        size_t widest = dst > sst ? dst : sst, count = draw_length(elements / widest), span = count * widest * size;
        doing("get %d, size %zu, %zu blocks of %zu, strides %zu and %zu", is_get, size, count, block, dst, sst);

        fill(source, span, mix(round, me));
        fill(theirs, span, mix(round, is_get ? right : left));
        memset(dest, FILLER, span);
        memset(expected, FILLER, span);
        for (size_t i = 0; i < count; i++) memcpy(expected + i * dst * size, theirs + i * sst * size, block * size);
        shmem_barrier_all();
        if (is_blocked) width->blocked[is_get](dest, source, dst, sst, block, count, right);
        else width->strided[is_get](dest, source, dst, sst, count, right);
        if (!is_get) {
            memset(source, 0, span);
            shmem_barrier_all();
        }
        CHECK_SAME(dest, expected, span);
        if (is_get) shmem_barrier_all();
    }
    free(theirs);
    free(expected);
}

/* More operations than any queue holds, of mixed sizes and to every PE, with one quiet at the end. */
CASE(many_pending_transfers) {
    enum { TABLE = 4096 };
    size_t count = rounds(20000), *offsets = malloc((count + 1) * sizeof *offsets);
    offsets[0] = 0;
    for (size_t i = 0; i < count; i++) offsets[i + 1] = offsets[i] + draw_length(i % 64 ? 64 : TABLE);
    char *table = symmetric(TABLE), *received = symmetric(offsets[count]), *fetched = malloc(offsets[count]);
    fill(table, TABLE, me);
    shmem_barrier_all();
    for (size_t i = 0; i < count; i++) {
        shmem_getmem_nbi(fetched + offsets[i], table, offsets[i + 1] - offsets[i], (me + i) % n_pes);
        shmem_putmem_nbi(received + offsets[i], table, offsets[i + 1] - offsets[i], (me + i) % n_pes);
    }
    shmem_quiet();
    for (size_t i = 0; i < count; i++)
        CHECK_FILLED(fetched + offsets[i], offsets[i + 1] - offsets[i], (me + i) % n_pes);
    shmem_sync_all();
    for (size_t i = 0; i < count; i++)
        CHECK_FILLED(received + offsets[i], offsets[i + 1] - offsets[i], (me + n_pes - i % n_pes) % n_pes);
    free(offsets);
    free(fetched);
}

CASE(zero_lengths) {
    static uint64_t flag;
    shmem_putmem(NULL, NULL, 0, right);
    shmem_getmem(NULL, NULL, 0, right);
    shmem_long_put_nbi(NULL, NULL, 0, right);
    shmem_long_get_nbi(NULL, NULL, 0, right);
    shmem_int_iput(NULL, NULL, 1, 1, 0, right);
    shmem_int_iget(NULL, NULL, 1, 1, 0, right);
    shmem_int_ibput(NULL, NULL, 2, 2, 2, 0, right);
    shmem_int_ibget(NULL, NULL, 2, 2, 0, 2, right);
    shmem_pe_quiet(NULL, 0);
    /* The signal goes even with no payload. */
    shmem_putmem_signal(NULL, NULL, 0, &flag, 1, SHMEM_SIGNAL_ADD, right);
    shmem_putmem_signal_nbi(NULL, NULL, 0, &flag, 2, SHMEM_SIGNAL_ADD, right);
    CHECK_EQUAL(shmem_signal_wait_until(&flag, SHMEM_CMP_GE, 3), 3);
}

CASE(accessibility) {
    static long global;
    long *heap = symmetric(sizeof *heap), stack, *private = malloc(sizeof *private);
    for (int pe = 0; pe < n_pes; pe++) {
        CHECK(shmem_pe_accessible(pe) && shmem_addr_accessible(heap, pe) && shmem_addr_accessible(&global, pe));
        CHECK(!shmem_addr_accessible(&stack, pe) && !shmem_addr_accessible(private, pe));
    }
    CHECK(!shmem_pe_accessible(-1) && !shmem_pe_accessible(n_pes) && !shmem_addr_accessible(heap, n_pes));
    free(private);
}

CASE(direct_pointers) {
    static long global;
    long *heap = symmetric(sizeof *heap);
    shmem_team_t reversed = reversed_team();
    *heap = global = 100 + me;
    shmem_barrier_all();
    CHECK(shmem_ptr(heap, me) == heap && shmem_ptr(&global, me) == &global);
    CHECK(shmem_team_ptr(SHMEM_TEAM_INVALID, heap, 0) == NULL);
    for (int pe = 0; pe < n_pes; pe++) {
        long *in_heap = shmem_ptr(heap, pe), *in_globals = shmem_ptr(&global, pe);
        if (shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) < 0) CHECK(!in_heap && !in_globals);
        else CHECK(in_heap && *in_heap == 100 + pe && in_globals && *in_globals == 100 + pe);
        CHECK(shmem_team_ptr(reversed, heap, n_pes - 1 - pe) == in_heap);
    }
}

CASE(a_neighbours_memory_as_local_memory) {
    size_t length = 200 * KIB;
    char *data = symmetric(length), *copy = symmetric(length), *back = symmetric(length);
    fill(data, length, 1);
    shmem_barrier_all();
    int neighbour = shmem_ptr(data, 1 % n_pes) ? 1 % n_pes : 0, last = n_pes - 1;
    if (me == 0) {
        shmem_putmem(copy, shmem_ptr(data, neighbour), length, last);
        shmem_getmem(shmem_ptr(back, neighbour), data, length, last);
        CHECK_SAME(shmem_ptr(back, neighbour), data, length);
    }
    shmem_barrier_all();
    if (me == last) CHECK_SAME(copy, data, length);
}
