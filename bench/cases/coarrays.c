/* measure.h for coarrays.f90, which has the cases and does all that involves other images. */
#define _POSIX_C_SOURCE 200809L
#include "measure.h"

long longest_of_images(long time);

static long longest(long time) { return longest_of_images(time); }

static void end_job(void) { exit(1); }

void start(int image, int images) { me = image - 1, npes = images; }
