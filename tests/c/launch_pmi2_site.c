/* Preloaded, it makes Slurm's libpmi2 behave as Cray's does: the library finds its launcher when it is loaded, although
 * the environment showed no PMI_FD when Ferrite looked. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *dlopen(const char *file, int mode) {
    void *(*next)(const char *, int) = (void *(*)(const char *, int))dlsym(RTLD_NEXT, "dlopen");
    if (file && strcmp(file, "libpmi2.so.0") == 0) setenv("PMI_FD", getenv("SITE_FD"), 1);
    return next(file, mode);
}
