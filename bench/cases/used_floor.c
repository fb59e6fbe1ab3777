/* used.c with no library. */
#define FLOOR
#include "used.c"
