/* halo.c with no library. */
#define FLOOR
#include "halo.c"
