/* A distributed hash table that counts keys. The buckets are spread over the PEs, but an entry lives on the PE that
 * first saw its key, in memory from shmemx_local_malloc: the table grows with no collective call and no lock.
 *
 *   oshcc hash_table.c -o hash_table && oshrun -n 4 ./hash_table
 */
#include <shmemx.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUCKETS_PER_PE = 1024, KEYS = 1000, ADDRESS_BITS = 48 };

/* A link is a PE and an address there, in one word that an atomic can swap. 0 ends a chain. */
struct entry {
    uint64_t key, count, next;
};

static uint64_t link_to(struct entry *entry, int pe) { return (uint64_t)pe << ADDRESS_BITS | (uintptr_t)entry; }
static int pe_of(uint64_t link) { return (int)(link >> ADDRESS_BITS); }
static struct entry *entry_of(uint64_t link) { return (struct entry *)(link & ((1ull << ADDRESS_BITS) - 1)); }

static uint64_t buckets[BUCKETS_PER_PE];

static uint64_t *bucket_of(uint64_t key, int *pe) {
    const uint64_t hash = key * 0x9E3779B97F4A7C15u >> 32;
    *pe = (int)(hash / BUCKETS_PER_PE % shmem_n_pes());
    return &buckets[hash % BUCKETS_PER_PE];
}

/* The link to the key's entry in the chain that starts at `link`, or 0. */
static uint64_t find(uint64_t key, uint64_t link) {
    for (struct entry copy; link; link = copy.next) {
        shmem_getmem(&copy, entry_of(link), sizeof copy, pe_of(link));
        if (copy.key == key) break;
    }
    return link;
}

static void count(uint64_t key) {
    int home;
    uint64_t *bucket = bucket_of(key, &home), found;
    for (uint64_t head = shmem_atomic_fetch(bucket, home); !(found = find(key, head));) {
        struct entry *entry = shmemx_local_malloc(sizeof *entry);
        if (!entry) shmem_global_exit(EXIT_FAILURE);
        *entry = (struct entry){.key = key, .count = 1, .next = head};
        shmem_fence();
        const uint64_t seen = shmem_atomic_compare_swap(bucket, head, link_to(entry, shmem_my_pe()), home);
        if (seen == head) return;
        /* Another PE got in first, perhaps with this key. */
        shmemx_local_free(entry);
        head = seen;
    }
    shmem_atomic_inc(&entry_of(found)->count, pe_of(found));
}

static uint64_t count_of(uint64_t key) {
    int home;
    const uint64_t *bucket = bucket_of(key, &home), found = find(key, shmem_g(bucket, home));
    return found ? shmem_g(&entry_of(found)->count, pe_of(found)) : 0;
}

int main(void) {
    shmem_init();
    const int me = shmem_my_pe(), npes = shmem_n_pes();

    /* PE p counts the multiples of p + 1, so the answers are known. */
    for (int key = 0; key < KEYS; key += me + 1) count(key);
    shmem_barrier_all();

    int wrong = 0;
    for (int key = me; key < 2 * KEYS; key += npes) {
        uint64_t expected = 0;
        for (int pe = 0; pe < npes; pe++) expected += key < KEYS && key % (pe + 1) == 0;
        wrong += count_of(key) != expected;
    }
    shmemx_sum_reduce_to(SHMEM_TEAM_WORLD, &wrong, &wrong, 1, SHMEMX_ALL_PES);
    if (me == 0) printf("%d PEs counted %d keys: %s\n", npes, KEYS, wrong ? "WRONG" : "all counts are right");

    shmem_finalize();
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
