/* The programs of the budget in docs/providers.md. PE 0 has a host to itself. */
#include "measure.h"

#include <shmemx.h>

static const size_t LENGTHS[] = {8, KIB, 64 * KIB};
#define ROOM (2 * MIB)

/* `private` is not symmetric. Each PE's `block` is filled with its number as the tag, until a put changes it. */
static char *block, *private;

/* Runs `program` on PE 0, and then `is_right`. Connections and keys are there before the first sample. */
static void sample(void (*program)(size_t), bool (*is_right)(size_t), size_t length, bool stops_others) {
    block = symmetric(ROOM), private = malloc(ROOM);
    fill(block, ROOM, me);
    introduce(block);
    for (int round = -WARM_UPS; me == 0 && round < SAMPLES; round++) {
        fill(private, 2 * length, 1000 + round);
        if (round == 0 && stops_others) stop_others();
        start_counting(round >= 0);
        program(length);
        const bool was_right = is_right(length);
        stop_counting();
        if (round >= 0) report(length, was_right);
    }
    if (me == 0) resume_others();
    shmem_barrier_all();
    free(private);
}

static void sample_each_length(void (*program)(size_t), bool (*is_right)(size_t)) {
    for (size_t i = 0; i < LENGTH(LENGTHS); i++) sample(program, is_right, LENGTHS[i], true);
}

static void put(size_t offset, size_t length, int pe) {
    if (length == sizeof(long))
        shmem_long_p((long *)(block + offset), *(long *)(private + offset), pe);
    else
        shmem_putmem_nbi(block + offset, private + offset, length, pe);
}

static bool is_as_pe_1(size_t length) { return has_landed(1, 0, private, length); }
static bool two_have_landed(size_t length) { return is_as_pe_1(2 * length); }

static void put_then_quiet(size_t length) { put(0, length, 1), shmem_quiet(); }
CASE(put_and_quiet) { sample_each_length(put_then_quiet, is_as_pe_1); }

static void get_once(size_t length) { shmem_getmem(private, block, length, 1); }
CASE(get) { sample_each_length(get_once, is_as_pe_1); }

static void put_twice_in_order(size_t length) { put(0, length, 1), shmem_fence(), put(length, length, 1), shmem_quiet(); }
CASE(fenced_puts) { sample_each_length(put_twice_in_order, two_have_landed); }

static void put_to_all(size_t length) {
    for (int pe = 1; pe < n_pes; pe++) put(0, length, pe);
    shmem_quiet();
}

static bool all_have_landed(size_t length) {
    bool all = true;
    for (int pe = 1; pe < n_pes; pe++) all &= has_landed(pe, 0, private, length);
    return all;
}

CASE(put_to_each) { sample_each_length(put_to_all, all_have_landed); }

static void put_word_by_word(size_t length) {
    for (size_t offset = 0; offset < length; offset += sizeof(long)) put(offset, sizeof(long), 1);
    shmem_quiet();
}

/* A pause between two puts lets a timer send a batch early, so this takes more samples. */
CASE(small_puts) {
    for (int i = 0; i < 5; i++) sample(put_word_by_word, is_as_pe_1, 1000 * sizeof(long), false);
}

/* Words start as 0, which each operation replaces with its operand. */
static void update_word_by_word(size_t length) {
    double *words = (double *)block, *operands = (double *)private;
    for (size_t i = 0; i < length / 8; i++) operands[i] = i % 3 == 1 ? -1.0 - i : 1.0 + i;
    for (size_t i = 0; i < length / 8; i++) {
        void (*updates[])(double *, double, int) = {shmemx_double_atomic_max, shmemx_double_atomic_min, shmemx_double_atomic_add};
        shmem_double_atomic_set(&words[i], 0, 1);
        shmem_fence();
        updates[i % 3](&words[i], operands[i], 1);
    }
    shmem_quiet();
}

CASE(numeric_updates) {
    for (int i = 0; i < 5; i++) sample(update_word_by_word, is_as_pe_1, 500 * sizeof(double), false);
}

static void raise_a_word(size_t length) {
    static double level = 1e300;
    shmemx_double_atomic_fetch_max((double *)block, level *= 1.001, 1);
    memcpy(private, &level, length);
}
CASE(numeric_fetch) { sample(raise_a_word, is_as_pe_1, sizeof(double), false); }

static void put_and_get(size_t length) {
    shmem_putmem(block, private, length, 1);
    shmem_quiet();
    shmem_getmem(private + length, block, length, 1);
}

static bool has_come_back(size_t length) { return memcmp(private, private + length, length) == 0; }

CASE(private_buffer) {
    for (size_t length = 16 * KIB; length <= MIB; length *= 8) sample(put_and_get, has_come_back, length, true);
}

/* Start-up has connected PE 0 to some of the others. Nothing else may come before the puts. */
CASE(first_puts) {
    static long word;
    if (me == 0) {
        start_counting(true);
        for (int pe = 1; pe < n_pes; pe++) shmem_long_p(&word, pe, pe);
        shmem_quiet();
        stop_counting();
        report(sizeof word, true);
    }
    shmem_barrier_all();
    CHECK_EQUAL(word, me);
}

/* The block is new to PE 0 when the other PE stops. */
CASE(random_gets) {
    enum { GETS = 30, STRIDE = 4096 };
    const size_t places = 96 * MIB / STRIDE;
    introduce(NULL);
    char *large = shmem_malloc(places * STRIDE);
    for (size_t place = 0; place < places; place++) *(long *)(large + place * STRIDE) = mix(me, place);
    shmem_barrier_all();
    for (int round = 0; me == 0 && round < SAMPLES; round++) {
        bool is_right = true;
        if (round == 0) stop_others();
        start_counting(false);
        for (int i = 0; i < GETS; i++) {
            const size_t place = draw(places);
            is_right &= shmem_long_g((long *)(large + place * STRIDE), 1) == (long)mix(1, place);
        }
        stop_counting();
        report(sizeof(long), is_right);
    }
    if (me == 0) resume_others();
    shmem_free(large);
}
