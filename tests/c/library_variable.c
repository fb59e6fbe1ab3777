/* Built with -DLIBRARY, a shared library that offers its own variable as symmetric. Otherwise its caller. */
#include <dlfcn.h>
#include <shmem.h>

#ifdef LIBRARY
void count(void) {
    static long counter;
    shmem_long_atomic_inc(&counter, 0);
}
#else
int main(int count, char **paths) {
    shmem_init();
    void (*function)(void) = count == 2 ? dlsym(dlopen(paths[1], RTLD_NOW), "count") : NULL;
    if (!function) return 2;
    function();
    shmem_finalize();
}
#endif
