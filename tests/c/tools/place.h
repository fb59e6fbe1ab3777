/* AT(call) prints the place that a tool should name, and makes the call. */
#include "../cases.h"

#include <shmemx.h>

#define AT(...) (printf("at %s:%d\n", basename(__FILE__), __LINE__), fflush(stdout), __VA_ARGS__)
