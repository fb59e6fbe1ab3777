/* The entries that one range of gfortran's versions calls, bound to those of libshmem. It is compiled once for each range,
 * with GFORTRAN set to 12, 15 or 16, and oshcaf links the one that suits its compiler. */
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))

/* The loader resolves an indirect function once, so calls go straight to libshmem and the tools see who made them. */
#define BIND(name, entry)                                                     \
    void ferrite_caf_##entry(void);                                           \
    static void (*resolve_##name(void))(void) { return ferrite_caf_##entry; } \
    HIDDEN void _gfortran_caf_##name(void) __attribute__((ifunc("resolve_" #name)));
#define SAME(name) BIND(name, name)
#if GFORTRAN < 16
#define CHANGED(name) BIND(name, name##_before_16)
#else
#define CHANGED(name) SAME(name)
#endif

SAME(init) SAME(finalize) SAME(stop_numeric) SAME(stop_str) SAME(error_stop) SAME(error_stop_str) SAME(fail_image)
SAME(register) SAME(deregister)
SAME(co_broadcast) SAME(co_sum) SAME(co_min) SAME(co_max) SAME(co_reduce)
SAME(atomic_define) SAME(atomic_ref) SAME(atomic_cas) SAME(atomic_op)
SAME(lock) SAME(unlock) SAME(event_post) SAME(event_wait) SAME(event_query)
SAME(team_number) SAME(failed_images) SAME(stopped_images)
CHANGED(this_image) CHANGED(num_images) CHANGED(image_status)
CHANGED(sync_all) CHANGED(sync_images) SAME(sync_memory)
CHANGED(form_team) CHANGED(change_team) CHANGED(end_team) CHANGED(sync_team)

#if GFORTRAN < 15
SAME(get) SAME(send) SAME(sendget) SAME(get_by_ref) SAME(send_by_ref) SAME(sendget_by_ref) SAME(is_present)
#else
SAME(register_accessor) SAME(register_accessors_finish) SAME(get_remote_function_index)
SAME(get_from_remote) SAME(send_to_remote) CHANGED(is_present_on_remote) CHANGED(transfer_between_remotes)
#endif
#if GFORTRAN >= 16
SAME(get_team)
#endif

/* libshmem does not depend on libgfortran, so it is handed the one routine that it needs. */
typedef void random_seed(int *size, void *put, void *get);
random_seed _gfortran_random_seed_i4;
void ferrite_caf_random_init(bool repeatable, bool image_distinct, random_seed *);

HIDDEN void _gfortran_caf_random_init(bool repeatable, bool image_distinct) {
    ferrite_caf_random_init(repeatable, image_distinct, _gfortran_random_seed_i4);
}

/* Components of coarrays lie in the symmetric heap, yet the compiler often gives them to free and realloc: at the end of
 * a scope, after move_alloc, and in any procedure with an allocatable argument. oshcaf has the linker send those calls
 * here. */
void __real_free(void *);
void *__real_realloc(void *, size_t);
bool ferrite_caf_free_component(void *);
bool ferrite_caf_component_len(void *, size_t *len);

HIDDEN void __wrap_free(void *block) {
    if (!ferrite_caf_free_component(block)) __real_free(block);
}

HIDDEN void *__wrap_realloc(void *block, size_t len) {
    size_t old_len;
    if (!ferrite_caf_component_len(block, &old_len)) return __real_realloc(block, len);
    void *moved = __real_realloc(NULL, len);
    if (moved) {
        memcpy(moved, block, len < old_len ? len : old_len);
        ferrite_caf_free_component(block);
    }
    return moved;
}
