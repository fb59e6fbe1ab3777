/* The arithmetic of long_double.rs. */
#include "long_double.h"

#include <string.h>

bits ferrite_long_double_plus(bits a, bits b) { return to_bits(from_bits(a) + from_bits(b)); }

/* x87 values are slow to pass through registers, so this is twice as fast as a loop of the above. */
typedef long double __attribute__((aligned(1), may_alias)) unaligned;
void ferrite_long_double_sums(unaligned *out, const unaligned *a, const unaligned *b, size_t count) {
    for (size_t i = 0; i < count; i++) {
        out[i] = a[i] + b[i];
        if (LDBL_MANT_DIG == 64) memset((char *)&out[i] + 10, 0, 6);
    }
}

bits ferrite_long_double_times(bits a, bits b) { return to_bits(from_bits(a) * from_bits(b)); }

/* -1, 0 or 1, and 2 if either is not a number. */
int ferrite_long_double_compare(bits a, bits b) {
    const long double x = from_bits(a), y = from_bits(b);
    return x < y ? -1 : x == y ? 0 : x > y ? 1 : 2;
}
