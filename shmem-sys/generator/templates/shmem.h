/* OpenSHMEM 1.6. Names that start with FERRITE_ or ferrite_ are private to these headers. */
#ifndef FERRITE_SHMEM_H
#define FERRITE_SHMEM_H

/* The extensions of the language that are used here should not count against a strict program. */
#if defined(__GNUC__) && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include <stddef.h>
#include <stdint.h>

/* noplt saves a jump in every call, which is much of the cost of a small put. */
#if defined(__has_attribute)
#if __has_attribute(__noplt__)
#define FERRITE_API __attribute__((__noplt__))
#endif
#endif
#ifndef FERRITE_API
#define FERRITE_API
#endif

#if !defined(__cplusplus) && defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
#define FERRITE_C11
#endif

#if defined(__GNUC__)
#define FERRITE_NORETURN __attribute__((__noreturn__))
#elif defined(FERRITE_C11)
#define FERRITE_NORETURN _Noreturn
#else
#define FERRITE_NORETURN
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* A ferrite_T_variable is a pointer to T, which may also be volatile. The union lets a profiler declare it either way. */
#if defined(__GNUC__) && !defined(__cplusplus)
#define FERRITE_VARIABLE(T) union __attribute__((__transparent_union__)) { T *plain; volatile T *old; volatile void *any; }
#else
#define FERRITE_VARIABLE(T) T *
#endif
@VARIABLES@

typedef struct ferrite_context *shmem_ctx_t;
typedef struct ferrite_team *shmem_team_t;

typedef struct {
    int num_contexts;
} shmem_team_config_t;

typedef struct {
    size_t total_ops;
} shmem_ctx_session_config_t;
@CONSTANTS@
@ROUTINES@

/* @PCONTROL@ */
FERRITE_API void shmem_pcontrol(int level, ...);

/* The oldest names of shmem_my_pe and shmem_n_pes. In C they are macros, so that variables may have these names too.
   In C++ they give way to a program's own functions. A program that needs the names otherwise defines SHMEMX_NO_MY_PE. */
#if defined(SHMEMX_NO_MY_PE)
#elif defined(__cplusplus) && __cplusplus >= 201103L
extern "C++" {
template <int = 0> inline int my_pe() { return shmem_my_pe(); }
template <int = 0> inline int num_pes() { return shmem_n_pes(); }
}
#elif defined(__cplusplus) || !defined(__GNUC__)
int my_pe(void);
int num_pes(void);
#else
int ferrite_my_pe(void) __asm__("my_pe");
int ferrite_num_pes(void) __asm__("num_pes");
#define my_pe(...) ferrite_my_pe(__VA_ARGS__)
#define num_pes(...) ferrite_num_pes(__VA_ARGS__)
#endif

/* Other libraries have the same routines with other constants and handles, so a link against one of them must fail.
 * A program that loads the library with dlopen defines SHMEMX_NO_LINK_CHECK. */
#if defined(__GNUC__) && !defined(SHMEMX_NO_LINK_CHECK)
extern const char this_shmem_h_needs_ferrite_libshmem;
#if defined(__has_attribute)
#if __has_attribute(__retain__)
__attribute__((__retain__))
#endif
#endif
static const char *const ferrite_link __attribute__((__used__)) = &this_shmem_h_needs_ferrite_libshmem;
#endif

#ifdef __cplusplus
}
#endif

/* shmem4py takes a library that it does not know for OpenSHMEM 1.4, and redefines each later part not named here. */
#ifdef Py_PYTHON_H
#define PySHMEM_HAVE_SHMEM_CTX_INVALID 1
#define PySHMEM_HAVE_shmem_team_t 1
#define PySHMEM_HAVE_shmem_malloc_with_hints 1
#define PySHMEM_HAVE_shmem_amo_nbi 1
#define PySHMEM_HAVE_shmem_put_signal 1
#define PySHMEM_HAVE_shmem_signal_fetch 1
#define PySHMEM_HAVE_shmem_signal_wait_until 1
#define PySHMEM_HAVE_shmem_wait_test_many 1
#define PySHMEM_HAVE_shmem_broadcast 1
#define PySHMEM_HAVE_shmem_broadcastmem 1
#define PySHMEM_HAVE_shmem_collect 1
#define PySHMEM_HAVE_shmem_collectmem 1
#define PySHMEM_HAVE_shmem_fcollect 1
#define PySHMEM_HAVE_shmem_fcollectmem 1
#define PySHMEM_HAVE_shmem_alltoall 1
#define PySHMEM_HAVE_shmem_alltoallmem 1
#define PySHMEM_HAVE_shmem_alltoalls 1
#define PySHMEM_HAVE_shmem_alltoallsmem 1
#define PySHMEM_HAVE_shmem_reduce 1
#define PySHMEM_HAVE_shmem_pcontrol 1
#endif

#ifdef FERRITE_C11

@SELECTORS@

/* The first argument is either a context or the pointer that decides. */
#define FERRITE_POINTER(first, second) _Generic((first), shmem_ctx_t: (second), default: (first))
#define FERRITE_WITH_CTX(select, plain, with_ctx, after, first, second, ...) _Generic((first), \
    shmem_ctx_t: select(FERRITE_POINTER(first, second), with_ctx, after), \
    default: select(FERRITE_POINTER(first, second), plain, after))

@GENERICS@

/* These are functions too. They select by the number of arguments, so that a profiler can still define them. */
#define FERRITE_FIFTH(a, b, c, d, e, ...) e
#define shmem_sync(...) FERRITE_FIFTH(__VA_ARGS__, shmem_sync, shmem_sync, shmem_sync, shmem_team_sync, 0)(__VA_ARGS__)
#define shmem_signal_add(...) FERRITE_FIFTH(__VA_ARGS__, shmem_ctx_signal_add, shmem_signal_add, 0)(__VA_ARGS__)
#define shmem_signal_set(...) FERRITE_FIFTH(__VA_ARGS__, shmem_ctx_signal_set, shmem_signal_set, 0)(__VA_ARGS__)

#endif

#if defined(__cplusplus) && __cplusplus >= 201103L
extern "C++" {
#include <complex>

/* As templates they give way to a program's own functions of these names. */
#if defined(__GNUC__)
#define FERRITE_OVERLOAD template <int = 0> __attribute__((__always_inline__, __artificial__)) inline
#else
#define FERRITE_OVERLOAD template <int = 0> inline
#endif

template <class T> inline T ferrite_value(T value) { return value; }
inline float _Complex ferrite_value(std::complex<float> value) { return {value.real(), value.imag()}; }
inline double _Complex ferrite_value(std::complex<double> value) { return {value.real(), value.imag()}; }

FERRITE_OVERLOAD int shmem_sync(shmem_team_t team) { return shmem_team_sync(team); }
FERRITE_OVERLOAD void shmem_signal_add(shmem_ctx_t ctx, uint64_t *sig_addr, uint64_t signal, int pe) { shmem_ctx_signal_add(ctx, sig_addr, signal, pe); }
FERRITE_OVERLOAD void shmem_signal_set(shmem_ctx_t ctx, uint64_t *sig_addr, uint64_t signal, int pe) { shmem_ctx_signal_set(ctx, sig_addr, signal, pe); }
@OVERLOADS@
}
#endif
#endif
