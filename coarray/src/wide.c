/* Converts between integers and reals where one side is real(10) or real(16). */
#include <string.h>

#ifdef __SIZEOF_FLOAT128__
typedef __float128 quad;
#else
typedef long double quad;
#endif

union number {
    __int128 integer;
    float real4;
    double real8;
    long double real10;
    quad real16;
};

/* A kind of 0 stands for a 16-byte integer. Both numbers have 16 bytes of room, and any alignment. */
void ferrite_convert_wide(void *to, int to_kind, const void *from, int from_kind) {
    union number number;
    memcpy(&number, from, sizeof number);
    const quad value = from_kind == 0    ? (quad)number.integer
                       : from_kind == 4  ? (quad)number.real4
                       : from_kind == 8  ? (quad)number.real8
                       : from_kind == 10 ? (quad)number.real10
                                         : number.real16;
    memset(&number, 0, sizeof number);
    switch (to_kind) {
    case 0: number.integer = (__int128)value; break;
    case 4: number.real4 = (float)value; break;
    case 8: number.real8 = (double)value; break;
    case 10: number.real10 = (long double)value; break;
    default: number.real16 = value;
    }
    memcpy(to, &number, sizeof number);
}
