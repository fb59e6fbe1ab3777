/* What Rust cannot say: a long double passed by value, variadics, a weak reference. */
#include <stddef.h>

#include "long_double.h"

#define PLAIN_NAME(name) extern __typeof__(p##name) name __attribute__((weak, alias("p" #name)))

/* From the generator: the routines that pass a long double by value. */
#include "by_value.h"

void pshmem_pcontrol(int level, ...) { (void)level; }
PLAIN_NAME(shmem_pcontrol);

/* For the --wrap=_Fork that oshcc gives a fully static link. Only libshmem.a exports it. */
int __real__Fork(void) __attribute__((weak));
int ferrite_fork_with_own_variables(int (*fork)(void));
int __wrap__Fork(void) { return ferrite_fork_with_own_variables(__real__Fork); }
int ferrite_fork_is_wrapped(void) { return __real__Fork != NULL; }
