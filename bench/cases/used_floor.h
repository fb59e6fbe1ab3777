/* What used.c asks of a library, as inline loads, stores and copies with no checks, for 2 PEs of one host.
 * OpenSHMEM only provides the shared memory.
 */
static ptrdiff_t distance;
#define THERE(address) ((long *)((char *)(address) + distance))

static void find_partner(void) {
    check(npes == 2 && shmem_ptr(flag, next) != NULL, "needs two PEs on one host");
    distance = (char *)shmem_ptr(flag, next) - (char *)flag;
}

static void await_step(void) {
    while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) < step);
}

static void meet(void) {
    __atomic_store_n(THERE(flag), step, __ATOMIC_RELEASE);
    await_step();
}

#define COPY(to, from, count) memcpy(to, from, (count) * sizeof(long))
#define STRIDED(to, from, dst, sst, count) \
    for (size_t k = 0; k < (count); k++) (to)[k * (dst)] = (from)[k * (sst)]
#define shmem_fence() __atomic_thread_fence(__ATOMIC_RELEASE)
#define shmem_quiet shmem_fence
#define shmem_long_wait_until(flag, comparison, value) await_step()
#define shmem_long_p(to, value, pe) (*(volatile long *)THERE(to) = (value))
#define shmem_long_atomic_set shmem_long_p
#define shmem_long_g(from, pe) (*(volatile long *)THERE(from))
#define shmem_long_put(to, from, count, pe) COPY(THERE(to), from, count)
#define shmem_long_put_nbi shmem_long_put
#define shmem_long_put_signal(to, from, count, ...) (COPY(THERE(to), from, count), meet())
#define shmem_long_get(to, from, count, pe) COPY(to, THERE(from), count)
#define shmem_long_get_nbi shmem_long_get
#define shmem_long_iput(to, from, dst, sst, count, pe) STRIDED(THERE(to), from, dst, sst, count)
#define shmem_long_iget(to, from, dst, sst, count, pe) STRIDED(to, THERE(from), dst, sst, count)

static void swap_blocks(long *dest, const long *source, size_t stride, size_t count) {
    COPY(THERE(dest + me * count), source + next * stride, count);
    COPY(dest + me * count, source + me * stride, count);
    meet();
}

static void add_partners(long *dest, const long *source, size_t count) {
    meet();
    size_t i = 0;
    for (; i + 2 <= count; i += 2) *(pair *)&dest[i] = *(const pair *)&source[i] + *(pair *)THERE(&source[i]);
    if (i < count) dest[i] = source[i] + *THERE(&source[i]);
}

#define shmem_long_broadcast(team, dest, source, count, root) (me == root ? COPY(THERE(dest), source, count) : 0, meet())
#define shmem_long_sum_reduce(team, dest, source, count) add_partners(dest, source, count)
#define shmem_long_fcollect(team, dest, source, count) swap_blocks(dest, source, 0, count)
#define shmem_long_collect shmem_long_fcollect
#define shmem_long_alltoall(team, dest, source, count) swap_blocks(dest, source, count, count)
