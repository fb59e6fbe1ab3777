/* The yardstick's transfers and collectives over a range of sizes, to show cliffs between algorithms.
 *   usage: bench/compare LAYOUT NAME=PREFIX... --source bench/sizes.c
 */
#define SAMPLE_NS 6e6
#define SIZES(NAME, RUN)                                                                                   \
    {NAME "-200", RUN, 200}, {NAME "-1800", RUN, 1800}, {NAME "-2400", RUN, 2400}, {NAME "-12000", RUN, 12000}, \
    {NAME "-44000", RUN, 44000}, {NAME "-56000", RUN, 56000}, {NAME "-120000", RUN, 120000},               \
    {NAME "-140000", RUN, 140000}, {NAME "-600000", RUN, 600000}, {NAME "-3000000", RUN, 3000000}
#define CASES                                                                           \
    SIZES("put", put_block), SIZES("get", get_block), SIZES("broadcast", broadcast), \
    SIZES("sum", sum_reduce), SIZES("fcollect", all_gather), SIZES("alltoall", all_to_all)
#include "yardstick.c"
