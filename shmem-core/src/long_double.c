/* The arithmetic of long_double.rs. */
#include "long_double.h"

bits ferrite_long_double_plus(bits a, bits b) { return to_bits(from_bits(a) + from_bits(b)); }

bits ferrite_long_double_times(bits a, bits b) { return to_bits(from_bits(a) * from_bits(b)); }

/* -1, 0 or 1, and 2 if either is not a number. */
int ferrite_long_double_compare(bits a, bits b) {
    const long double x = from_bits(a), y = from_bits(b);
    return x < y ? -1 : x == y ? 0 : x > y ? 1 : 2;
}
