/* What kernels.c asks of a library, as inline loads, stores and copies with no checks, for 2 PEs of one host.
 * OpenSHMEM only provides the shared memory.
 */
static ptrdiff_t distance[2];
#define ON(pe, address) ((__typeof__(address))((char *)(address) + distance[pe]))

/* One cache line holds both PEs' steps and terms. */
static struct meeting {
    long steps[2], terms[2][2];
} *meeting;
static long step;

static void meet(void) {
    __atomic_store_n(&meeting->steps[me], ++step, __ATOMIC_RELEASE);
    while (__atomic_load_n(&meeting->steps[!me], __ATOMIC_ACQUIRE) < step);
}

static long sum_over_pes(long mine) {
    long *terms = meeting->terms[step % 2];
    terms[me] = mine;
    meet();
    return mine + terms[!me];
}

static void swap_blocks(double *dest, const double *source, size_t count) {
    for (int i = 0, pe = me; i < 2; i++, pe = !pe) memcpy(ON(pe, dest + me * count), source + pe * count, 8 * count);
    meet();
}

static void set_up_collectives(void) {
    check(npes == 2, "needs two PEs");
    struct meeting *own = memset(symmetric(sizeof *own), 0, sizeof *own);
    check(shmem_ptr(own, !me) != NULL, "needs one host");
    distance[!me] = (char *)shmem_ptr(own, !me) - (char *)own;
    meeting = ON(0, own);
}

#define shmem_barrier_all meet
#define shmem_int_p(to, value, pe) (*ON(pe, to) = (value))
#define shmem_int_put(to, from, count, pe) memcpy(ON(pe, to), from, (count) * sizeof *(to))
#define shmem_double_put shmem_int_put
#define shmem_double_iput(to, from, to_stride, from_stride, count, pe) \
    for (size_t k = 0; k < (count); k++) ON(pe, to)[k * (to_stride)] = (from)[k * (from_stride)]
#define shmem_long_atomic_fetch_add(to, value, pe) __atomic_fetch_add(ON(pe, to), value, __ATOMIC_RELAXED)
#define shmem_uint64_atomic_xor(to, value, pe) __atomic_fetch_xor(ON(pe, to), value, __ATOMIC_RELAXED)
