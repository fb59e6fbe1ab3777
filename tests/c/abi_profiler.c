/* A profiler that replaces some routines, from Rust's side of the library and from C's, and leaves the rest. */
#include <pshmem.h>
#include <stdio.h>

static int puts_seen, gets_seen, barriers_seen, signals_seen, level_seen;

void shmem_long_p(long *dest, long value, int pe) {
    puts_seen++;
    pshmem_long_p(dest, value, pe);
}

long double shmem_longdouble_g(const long double *source, int pe) {
    gets_seen++;
    return pshmem_longdouble_g(source, pe);
}

void shmem_barrier_all(void) {
    barriers_seen++;
    pshmem_barrier_all();
}

/* In C11 this name is also a macro. */
void shmem_signal_add(uint64_t *sig_addr, uint64_t signal, int pe) {
    signals_seen++;
    pshmem_signal_add(sig_addr, signal, pe);
}

void shmem_pcontrol(int level, ...) {
    level_seen = level;
    pshmem_pcontrol(level);
}

static long word;
static int64_t same_code;
static uint64_t flag;
static long double third = 1.0L / 3;

int main(void) {
    shmem_init();
    const int next = (shmem_my_pe() + 1) % shmem_n_pes();
    shmem_pcontrol(7, "more");
    shmem_p(&word, 5, next);
    shmem_int64_p(&same_code, 6, next);
    shmem_signal_add(&flag, 1, next);
    shmem_signal_add(SHMEM_CTX_DEFAULT, &flag, 2, next);
    /* The library's own barriers are not the program's calls. */
    shmem_free(shmem_malloc(8));
    shmem_barrier_all();
    const int right = word == 5 && same_code == 6 && flag == 3 && shmem_g(&third, next) == 1.0L / 3;
    shmem_finalize();
    printf("puts %d gets %d barriers %d signals %d level %d\n", puts_seen, gets_seen, barriers_seen, signals_seen,
           level_seen);
    return !right;
}
