#include "passes/simplify/eliminate_casts/lossless_types.h"

#include <float.h>

enum {
    ZERO = 1,
    NEGATIVES = 2,
    NEGATIVE_ZERO = 4,
    NOT_A_NUMBER = 8,
    INFINITIES = 16,
    SIGNED = ZERO | NEGATIVES,
    IEEE = SIGNED | NEGATIVE_ZERO | NOT_A_NUMBER | INFINITIES,
};

/* A type's finite values are the multiples of `step`, up to `largest` in size, that have at most
 * `digits` significant bits. */
typedef struct {
    int digits;
    double step, largest;
    unsigned extras;
} value_set;

static const value_set value_sets[OO_DTYPE_COUNT] = {
    [OO_BOOL] = {1, 1, 1, ZERO},
    [OO_UINT2] = {2, 1, 3, ZERO},
    [OO_UINT4] = {4, 1, 15, ZERO},
    [OO_UINT8] = {8, 1, UINT8_MAX, ZERO},
    [OO_UINT16] = {16, 1, UINT16_MAX, ZERO},
    [OO_UINT32] = {32, 1, UINT32_MAX, ZERO},
    [OO_UINT64] = {64, 1, 0x1p64, ZERO},
    [OO_INT2] = {1, 1, 2, SIGNED},
    [OO_INT4] = {3, 1, 8, SIGNED},
    [OO_INT8] = {7, 1, 0x1p7, SIGNED},
    [OO_INT16] = {15, 1, 0x1p15, SIGNED},
    [OO_INT32] = {31, 1, 0x1p31, SIGNED},
    [OO_INT64] = {63, 1, 0x1p63, SIGNED},
    [OO_FLOAT4E2M1] = {2, 0.5, 6, SIGNED | NEGATIVE_ZERO},
    [OO_FLOAT6E2M3] = {4, 0x1p-3, 7.5, SIGNED | NEGATIVE_ZERO},
    [OO_FLOAT6E3M2] = {3, 0x1p-4, 28, SIGNED | NEGATIVE_ZERO},
    [OO_FLOAT8E4M3FN] = {4, 0x1p-9, 448, SIGNED | NEGATIVE_ZERO | NOT_A_NUMBER},
    [OO_FLOAT8E4M3FNUZ] = {4, 0x1p-10, 240, SIGNED | NOT_A_NUMBER},
    [OO_FLOAT8E5M2] = {3, 0x1p-16, 57344, IEEE},
    [OO_FLOAT8E5M2FNUZ] = {3, 0x1p-17, 57344, SIGNED | NOT_A_NUMBER},
    [OO_FLOAT8E8M0] = {1, 0x1p-127, 0x1p127, NOT_A_NUMBER},
    [OO_FLOAT16] = {11, 0x1p-24, 65504, IEEE},
    [OO_BFLOAT16] = {8, 0x1p-133, 0x1.fep127, IEEE},
    [OO_FLOAT] = {24, 0x1p-149, FLT_MAX, IEEE},
    [OO_DOUBLE] = {53, 0x1p-1074, DBL_MAX, IEEE},
};

static bool is_number(oo_dtype dtype)
{
    return (unsigned)dtype < OO_DTYPE_COUNT && value_sets[dtype].digits > 0;
}

bool oo_dtype_holds(oo_dtype wide, oo_dtype narrow)
{
    if (!is_number(wide) || !is_number(narrow))
        return false;
    const value_set *outer = &value_sets[wide], *inner = &value_sets[narrow];
    return outer->digits >= inner->digits && outer->step <= inner->step &&
           outer->largest >= inner->largest && (inner->extras & ~outer->extras) == 0;
}

bool oo_cast_can_skip(oo_dtype from, oo_dtype via, oo_dtype to)
{
    if (!is_number(to))
        return false;
    if (oo_dtype_is_integer(from) && oo_dtype_is_integer(to)) {
        /* Between integers a Cast keeps the low bits, but from a float it does not wrap. */
        if (oo_dtype_is_integer(via) && oo_dtype_bits(to) <= oo_dtype_bits(via))
            return true;
        if (oo_dtype_is_float(via) && !oo_dtype_holds(to, from))
            return false;
    }
    return oo_dtype_holds(via, from);
}

/* Figueroa, "When is double rounding innocuous?" (1995). The wide type must also have room for the
 * products of the smallest numbers, or it would round those to fewer digits. */
bool oo_rounds_twice_harmlessly(oo_dtype wide, oo_dtype narrow)
{
    return oo_dtype_is_float(narrow) && oo_dtype_holds(wide, narrow) &&
           value_sets[wide].digits >= 2 * value_sets[narrow].digits + 2 &&
           value_sets[wide].step <= value_sets[narrow].step * value_sets[narrow].step;
}
