/* A long double as the bits that Rust carries, and back. */
#include <float.h>
#include <stdint.h>

/* LongDouble in long_double.rs. */
typedef struct {
    uint64_t words[2];
} bits;

_Static_assert(sizeof(long double) == sizeof(bits), "long double takes 16 bytes");

typedef union {
    bits bits;
    long double value;
    uint16_t quarters[8];
} both;

/* Padding becomes zero, so that equal values are equal bytes on every PE. Reading only the 10 bytes of an x87 value also
 * spares the processor a stall. */
static inline bits to_bits(long double value) {
    const both copy = {.value = value};
    return LDBL_MANT_DIG == 64 ? (bits){{copy.bits.words[0], copy.quarters[4]}} : copy.bits;
}

static inline long double from_bits(bits value) { return (both){.bits = value}.value; }
