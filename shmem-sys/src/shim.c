/* What Rust cannot say: a long double passed by value, arithmetic on one, variadics, a weak reference. */
#include <float.h>
#include <stdint.h>

/* LongDouble in long_double.rs. */
typedef struct {
    uint64_t words[2];
} bits;

_Static_assert(sizeof(long double) == sizeof(bits), "long double takes 16 bytes");

typedef union {
    bits bits;
    long double value;
    uint16_t quarters[8];
} both;

/* Padding becomes zero, so that equal values are equal bytes on every PE. Reading only the 10 bytes of an x87 value also
 * spares the processor a stall. */
static bits to_bits(long double value) {
    const both copy = {.value = value};
    return LDBL_MANT_DIG == 64 ? (bits){{copy.bits.words[0], copy.quarters[4]}} : copy.bits;
}

static long double from_bits(bits value) { return (both){.bits = value}.value; }

bits ferrite_long_double_plus(bits a, bits b) { return to_bits(from_bits(a) + from_bits(b)); }

bits ferrite_long_double_times(bits a, bits b) { return to_bits(from_bits(a) * from_bits(b)); }

/* -1, 0 or 1, and 2 if either is not a number. */
int ferrite_long_double_compare(bits a, bits b) {
    const long double x = from_bits(a), y = from_bits(b);
    return x < y ? -1 : x == y ? 0 : x > y ? 1 : 2;
}

/* The generator exports these in place of the public names. */
void ferrite_shmem_longdouble_p(long double *dest, bits value, int pe);
void ferrite_shmem_ctx_longdouble_p(void *ctx, long double *dest, bits value, int pe);
bits ferrite_shmem_longdouble_g(const long double *source, int pe);
bits ferrite_shmem_ctx_longdouble_g(void *ctx, const long double *source, int pe);

void pshmem_longdouble_p(long double *dest, long double value, int pe) {
    ferrite_shmem_longdouble_p(dest, to_bits(value), pe);
}

void pshmem_ctx_longdouble_p(void *ctx, long double *dest, long double value, int pe) {
    ferrite_shmem_ctx_longdouble_p(ctx, dest, to_bits(value), pe);
}

long double pshmem_longdouble_g(const long double *source, int pe) {
    return from_bits(ferrite_shmem_longdouble_g(source, pe));
}

long double pshmem_ctx_longdouble_g(void *ctx, const long double *source, int pe) {
    return from_bits(ferrite_shmem_ctx_longdouble_g(ctx, source, pe));
}

void pshmem_pcontrol(int level, ...) { (void)level; }

/* For the --wrap=_Fork that oshcc gives a fully static link. Only libshmem.a exports it. */
int __real__Fork(void) __attribute__((weak));
int ferrite_fork_with_own_variables(int (*fork)(void));
int __wrap__Fork(void) { return ferrite_fork_with_own_variables(__real__Fork); }

#define PLAIN_NAME(name) extern __typeof__(p##name) name __attribute__((weak, alias("p" #name)))
PLAIN_NAME(shmem_longdouble_p);
PLAIN_NAME(shmem_ctx_longdouble_p);
PLAIN_NAME(shmem_longdouble_g);
PLAIN_NAME(shmem_ctx_longdouble_g);
PLAIN_NAME(shmem_pcontrol);
