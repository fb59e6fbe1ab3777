/* Takes the strict double's counts for what PE 0 does. tests/tests/budget.rs judges the lines that are printed. */
#ifndef MEASURE_H
#define MEASURE_H

#include "../cases.h"

/* A heartbeat or a timer can add to one sample, so each program gives several. */
enum { WARM_UPS = 3, SAMPLES = 7 };

/* Lets PE 0 find the other PEs' processes, and their copies of a block. Collective. */
void introduce(void *block);
/* Stops every other PE. If PE 0 then waits for one, a watchdog resumes them, and the samples say `resumed=1`. */
void stop_others(void);
void resume_others(void);
/* Whether a PE's copy of the block holds these bytes now. The library takes no part in it. */
bool has_landed(int pe, size_t offset, const void *bytes, size_t length);

/* In lockstep, the double counts round trips in series exactly. */
void start_counting(bool in_lockstep);
void stop_counting(void);
/* Prints a sample: the counts, and whether the result was right when the last call returned. */
void report(size_t length, bool is_right);

#endif
