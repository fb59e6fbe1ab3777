/* The random choices that all kinds of step share. */
#include "program.h"

static uint64_t key, picks;

void choose_from(uint64_t new_key) {
    key = new_key;
    picks = 0;
}

size_t pick(size_t bound) { return mix(key, picks++) % bound; }

/* The thresholds that are not powers of two. */
#define MAX_IN_A_RECORD (61 * KIB - 32 - 56)
static const size_t odd_thresholds[] = {
    56,                   /* Data beside a header on the board. */
    255,                  /* A length in a record's first word. */
    512 - 32 - 56,        /* A small message buffer. */
    MAX_IN_A_RECORD / 4, /* A strided block in a batch. */
    MAX_IN_A_RECORD,
    120 * KIB, /* Whole vectors between two hosts. */
    768 * KIB, /* A third piece. */
};

size_t threshold(size_t index) {
    static size_t all[64], count;
    if (count == 0) {
        for (size_t power = 1; power <= largest(); power *= 2) all[count++] = power;
        for (size_t i = 0; i < LENGTH(odd_thresholds); i++)
            if (odd_thresholds[i] <= largest()) all[count++] = odd_thresholds[i];
    }
    return index < count ? all[index] : 0;
}

static size_t pick_threshold(void) {
    size_t count = 0;
    while (threshold(count)) count++;
    return threshold(pick(count));
}

void pick_length(struct step *step) {
    size_t bytes = pick_threshold();
    /* Long steps take most of the time, so they are rarer. */
    if (bytes > 128 * KIB && pick(2)) bytes = pick_threshold();
    size_t sharers = 1 + pick(step->team->size);
    switch (pick(8)) {
    case 0: bytes = pick(bytes + 1); break;
    /* Some thresholds apply to the sum over a team's members, or over those on one host. */
    case 1: bytes /= step->team->size; break;
    case 2: bytes /= sharers; break;
    case 3: bytes = bytes / sharers / 64 * 64; break;
    }
    step->bytes = bytes;
    step->nudge = (int)pick(3) - 1;
}

size_t elements(const struct step *step, size_t size, size_t copies) {
    size_t count = (step->bytes * copies <= largest() ? step->bytes : step->bytes / copies) / size;
    return count == 0 && step->nudge < 0 ? 0 : count + step->nudge;
}

void maybe_be_late(uint64_t tag) {
    uint64_t luck = mix(tag, 1000 + me) % (64 * n_pes);
    /* A waiter goes to sleep after 10 ms. */
    if (luck == 0 && mix(tag, 1) % 8 == 0) usleep(15000);
    else if (luck < 8) usleep(mix(tag, 2) % 500);
}
