/* What Rust cannot say: a long double passed by value, quadruple precision, variadics, a weak reference. */
#include <stddef.h>

#include "long_double.h"

#define PLAIN_NAME(name) extern __typeof__(p##name) name __attribute__((weak, alias("p" #name)))

/* From the generator: the routines that pass a long double by value. */
#include "by_value.h"

/* The arithmetic of quad.rs. */
typedef union {
    bits bits;
#if LDBL_MANT_DIG == 113
    long double value;
#else
    __float128 value;
#endif
} quad;
#define VALUE(operand) ((quad){.bits = operand}.value)
bits ferrite_quad_plus(bits a, bits b) { return (quad){.value = VALUE(a) + VALUE(b)}.bits; }
bits ferrite_quad_times(bits a, bits b) { return (quad){.value = VALUE(a) * VALUE(b)}.bits; }
int ferrite_quad_less(bits a, bits b) { return VALUE(a) < VALUE(b); }

/* Weak, and without a profiling name, because programs have their own variables and functions of these names. */
int pshmem_my_pe(void), pshmem_n_pes(void);
__attribute__((weak)) int my_pe(void) { return pshmem_my_pe(); }
__attribute__((weak)) int num_pes(void) { return pshmem_n_pes(); }

void ferrite_set_profile_level(int level);
void pshmem_pcontrol(int level, ...) { ferrite_set_profile_level(level); }
PLAIN_NAME(shmem_pcontrol);

/* For the --wrap=_Fork that oshcc gives a fully static link. Only libshmem.a exports it. */
int __real__Fork(void) __attribute__((weak));
int ferrite_fork_with_own_variables(int (*fork)(void));
int __wrap__Fork(void) { return ferrite_fork_with_own_variables(__real__Fork); }
int ferrite_fork_is_wrapped(void) { return __real__Fork != NULL; }
