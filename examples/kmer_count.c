/* Counts the k-mers of short reads, as the first stage of a genome assembler does. A k-mer's hash picks the PE that counts
 * it, and a channel takes it there, so the table is private memory and no insert waits for an answer.
 *
 *   oshcc -O2 kmer_count.c -o kmer_count && oshrun -n 4 ./kmer_count
 */
#include <shmemx.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { K = 21, GENOME = 100000, READS = 20000, READ_LENGTH = 100, SLOTS = 1 << 18 };

/* Open addressing. A count of 0 marks a free slot. */
static struct slot {
    uint64_t kmer, count;
} table[SLOTS];

static uint64_t hash(uint64_t x) {
    for (int i = 0; i < 2; i++) x = (x ^ x >> 31) * 0x9E3779B97F4A7C15u + 1;
    return x ^ x >> 32;
}

static int owner_of(uint64_t kmer) { return (int)((hash(kmer) >> 32) % shmem_n_pes()); }

static struct slot *slot_of(uint64_t kmer) {
    size_t i = hash(kmer) % SLOTS;
    while (table[i].count && table[i].kmer != kmer) i = (i + 1) % SLOTS;
    return &table[i];
}

static void count(const void *message, size_t bytes, int from, void *user) {
    (void)bytes, (void)from, (void)user;
    const uint64_t kmer = *(const uint64_t *)message;
    struct slot *slot = slot_of(kmer);
    slot->kmer = kmer, slot->count++;
}

/* Gives the k-mers of a read from a made-up genome, at two bits a base. A k-mer and its reverse complement count as one. */
static void kmers_of(int read, uint64_t kmers[READ_LENGTH - K + 1]) {
    const uint64_t start = hash(GENOME + read) % (GENOME - READ_LENGTH);
    uint64_t forward = 0, reverse = 0;
    for (int i = 0; i < READ_LENGTH; i++) {
        const uint64_t base = hash(start + i) % 4;
        forward = (forward << 2 | base) & ((1ull << 2 * K) - 1);
        reverse = reverse >> 2 | (3 - base) << 2 * (K - 1);
        if (i >= K - 1) kmers[i - K + 1] = forward < reverse ? forward : reverse;
    }
}

/* Goes through all reads alone, and returns how many of this PE's counts differ. */
static long wrong_counts(void) {
    static uint64_t expected[SLOTS];
    uint64_t kmers[READ_LENGTH - K + 1];
    for (int read = 0; read < READS; read++) {
        kmers_of(read, kmers);
        for (int i = 0; i <= READ_LENGTH - K; i++)
            if (owner_of(kmers[i]) == shmem_my_pe()) expected[slot_of(kmers[i]) - table]++;
    }
    long wrong = 0;
    for (int i = 0; i < SLOTS; i++) wrong += table[i].count != expected[i];
    return wrong;
}

int main(void) {
    shmem_init();
    shmemx_channel_t channel;
    if (shmemx_channel_create(SHMEM_TEAM_WORLD, count, NULL, &channel)) shmem_global_exit(EXIT_FAILURE);

    uint64_t kmers[READ_LENGTH - K + 1];
    for (int read = shmem_my_pe(); read < READS; read += shmem_n_pes()) {
        kmers_of(read, kmers);
        for (int i = 0; i <= READ_LENGTH - K; i++)
            shmemx_channel_send(channel, &kmers[i], sizeof *kmers, owner_of(kmers[i]));
    }
    shmemx_channel_finish(channel);

    long totals[2] = {wrong_counts(), 0};
    for (int i = 0; i < SLOTS; i++) totals[1] += table[i].count > 0;
    shmemx_sum_reduce_to(SHMEM_TEAM_WORLD, totals, totals, 2, SHMEMX_ALL_PES);
    if (shmem_my_pe() == 0) printf("%ld distinct %d-mers: %s\n", totals[1], K, totals[0] ? "WRONG" : "all counts are right");

    shmemx_channel_destroy(channel);
    shmem_finalize();
    return totals[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}
