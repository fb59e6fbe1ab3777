/* kernels.c with no library. */
#define FLOOR
#include "kernels.c"
