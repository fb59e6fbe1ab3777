/* The calls that a coarray runtime on Ferrite would make for the statements of coarrays.f90. */
#include "with_shmem.h"

#include "sections_shmemx.h"

static const struct timed_case cases[] = {
    SECTION_CASES("put", PUT),
    SECTION_CASES("get", GET),
};

int main(int argc, char **argv) {
    start_sections();
    run_cases(cases, sizeof cases / sizeof *cases, argc, argv);
    finish();
    return 0;
}
