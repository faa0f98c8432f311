#include "ir/types/dtype.h"

#include <math.h>
#include <string.h>

typedef enum {
    OTHER,
    SIGNED,
    UNSIGNED,
    FLOATING
} number_class;

/* What a float format spends on values that are not finite. */
typedef enum {
    IEEE,            /* the top exponent: infinities and NaNs */
    NAN_AT_TOP,      /* the largest magnitude is NaN */
    NAN_AT_NEGATIVE, /* negative zero is NaN */
    ALL_FINITE,
} special_values;

typedef struct {
    const char *name;
    int bits;
    number_class kind;
    int fraction_bits, bias;
    special_values specials;
} dtype_row;

static const dtype_row rows[OO_DTYPE_COUNT] = {
    [OO_UNDEFINED] = {.name = "undefined"},
    [OO_STRING] = {.name = "string"},
    [OO_BOOL] = {.name = "bool", .bits = 8},
    [OO_COMPLEX64] = {.name = "complex64", .bits = 64},
    [OO_COMPLEX128] = {.name = "complex128", .bits = 128},
    [OO_INT2] = {.name = "int2", .bits = 2, .kind = SIGNED},
    [OO_INT4] = {.name = "int4", .bits = 4, .kind = SIGNED},
    [OO_INT8] = {.name = "int8", .bits = 8, .kind = SIGNED},
    [OO_INT16] = {.name = "int16", .bits = 16, .kind = SIGNED},
    [OO_INT32] = {.name = "int32", .bits = 32, .kind = SIGNED},
    [OO_INT64] = {.name = "int64", .bits = 64, .kind = SIGNED},
    [OO_UINT2] = {.name = "uint2", .bits = 2, .kind = UNSIGNED},
    [OO_UINT4] = {.name = "uint4", .bits = 4, .kind = UNSIGNED},
    [OO_UINT8] = {.name = "uint8", .bits = 8, .kind = UNSIGNED},
    [OO_UINT16] = {.name = "uint16", .bits = 16, .kind = UNSIGNED},
    [OO_UINT32] = {.name = "uint32", .bits = 32, .kind = UNSIGNED},
    [OO_UINT64] = {.name = "uint64", .bits = 64, .kind = UNSIGNED},
    [OO_DOUBLE] = {"double", 64, FLOATING, 52, 1023, IEEE},
    [OO_FLOAT] = {"float", 32, FLOATING, 23, 127, IEEE},
    [OO_FLOAT16] = {"float16", 16, FLOATING, 10, 15, IEEE},
    [OO_BFLOAT16] = {"bfloat16", 16, FLOATING, 7, 127, IEEE},
    [OO_FLOAT8E4M3FN] = {"float8e4m3fn", 8, FLOATING, 3, 7, NAN_AT_TOP},
    [OO_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 8, FLOATING, 3, 8, NAN_AT_NEGATIVE},
    [OO_FLOAT8E5M2] = {"float8e5m2", 8, FLOATING, 2, 15, IEEE},
    [OO_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 8, FLOATING, 2, 16, NAN_AT_NEGATIVE},
    [OO_FLOAT8E8M0] = {"float8e8m0", 8, FLOATING, 0, 127, NAN_AT_TOP},
    [OO_FLOAT6E2M3] = {"float6e2m3", 6, FLOATING, 3, 1, ALL_FINITE},
    [OO_FLOAT6E3M2] = {"float6e3m2", 6, FLOATING, 2, 3, ALL_FINITE},
    [OO_FLOAT4E2M1] = {"float4e2m1", 4, FLOATING, 1, 1, ALL_FINITE},
};

static const dtype_row *row_of(oo_dtype dtype)
{
    return &rows[(unsigned)dtype < OO_DTYPE_COUNT ? dtype : OO_UNDEFINED];
}

const char *oo_dtype_name(oo_dtype dtype)
{
    return (unsigned)dtype < OO_DTYPE_COUNT ? rows[dtype].name : NULL;
}

oo_dtype oo_dtype_named(const char *name)
{
    for (int dtype = 0; dtype < OO_DTYPE_COUNT; dtype++)
        if (strcmp(rows[dtype].name, name) == 0)
            return (oo_dtype)dtype;
    return OO_UNDEFINED;
}

int oo_dtype_bits(oo_dtype dtype)
{
    return row_of(dtype)->bits;
}

bool oo_dtype_is_float(oo_dtype dtype)
{
    return row_of(dtype)->kind == FLOATING;
}

bool oo_dtype_is_integer(oo_dtype dtype)
{
    return row_of(dtype)->kind == SIGNED || row_of(dtype)->kind == UNSIGNED;
}

bool oo_dtype_is_signed(oo_dtype dtype)
{
    return row_of(dtype)->kind == SIGNED;
}

bool oo_dtype_straddles_bytes(oo_dtype dtype)
{
    return oo_dtype_bits(dtype) == 6;
}

bool oo_dtype_is_differentiable(oo_dtype dtype)
{
    return oo_dtype_is_float(dtype) && oo_dtype_bits(dtype) >= 16;
}

static uint64_t sign_bit(const dtype_row *format)
{
    return UINT64_C(1) << (format->bits - 1);
}

/* Magnitudes are ordered as their bit patterns are, so one pattern bounds the finite ones. */
static uint64_t largest_finite(const dtype_row *format)
{
    uint64_t all_ones = sign_bit(format) - 1;
    if (format->specials == IEEE)
        return all_ones - (UINT64_C(1) << format->fraction_bits);
    return format->specials == NAN_AT_TOP ? all_ones - 1 : all_ones;
}

static double decode_narrow(const dtype_row *format, uint64_t bits)
{
    double sign = (bits & sign_bit(format)) ? -1.0 : 1.0;
    uint64_t magnitude = bits & (sign_bit(format) - 1);
    if (format->specials == NAN_AT_NEGATIVE && sign < 0 && magnitude == 0)
        return NAN;
    if (magnitude > largest_finite(format)) {
        bool infinite = format->specials == IEEE && magnitude == largest_finite(format) + 1;
        return copysign(infinite ? INFINITY : NAN, sign);
    }
    uint64_t hidden_bit = UINT64_C(1) << format->fraction_bits;
    int exponent = (int)(magnitude >> format->fraction_bits);
    uint64_t significand = exponent ? (magnitude & (hidden_bit - 1)) | hidden_bit : magnitude;
    int scale = (exponent ? exponent : 1) - format->bias - format->fraction_bits;
    return sign * ldexp((double)significand, scale);
}

double oo_float_decode(oo_dtype dtype, uint64_t bits)
{
    if (dtype == OO_DOUBLE) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (dtype == OO_FLOAT) {
        uint32_t word = (uint32_t)bits;
        float value;
        memcpy(&value, &word, sizeof value);
        return value;
    }
    if (dtype == OO_FLOAT8E8M0)
        return (bits & 0xff) == 0xff ? NAN : ldexp(1, (int)(bits & 0xff) - rows[dtype].bias);
    return oo_dtype_is_float(dtype) ? decode_narrow(&rows[dtype], bits) : NAN;
}

static uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The pattern nearest to |value| if the exponent had no upper bound. */
static uint64_t round_magnitude(const dtype_row *format, double value)
{
    const dtype_row *wide = &rows[OO_DOUBLE];
    uint64_t bits = double_bits(fabs(value));
    uint64_t hidden_bit = UINT64_C(1) << wide->fraction_bits;
    uint64_t significand = (bits & (hidden_bit - 1)) | hidden_bit;
    int exponent = (int)(bits >> wide->fraction_bits) - wide->bias + format->bias;
    int dropped = wide->fraction_bits - format->fraction_bits;
    if (exponent < 1) {
        dropped += 1 - exponent;
        exponent = 1;
    }
    if (dropped > wide->fraction_bits + 1)
        return 0;
    uint64_t just_under_half = (UINT64_C(1) << (dropped - 1)) - 1;
    uint64_t kept = (significand + just_under_half + ((significand >> dropped) & 1)) >> dropped;
    /* The hidden bit, and any carry out of the fraction, add to the exponent. */
    return ((uint64_t)(exponent - 1) << format->fraction_bits) + kept;
}

static uint64_t encode_nan(const dtype_row *format, uint64_t sign)
{
    switch (format->specials) {
    case IEEE:
        return sign | (largest_finite(format) + 1) | (UINT64_C(1) << (format->fraction_bits - 1));
    case NAN_AT_TOP:
        return sign | (largest_finite(format) + 1);
    case NAN_AT_NEGATIVE:
        return sign_bit(format);
    default:
        return largest_finite(format);
    }
}

static uint64_t encode_signed(const dtype_row *format, double value, bool saturate)
{
    uint64_t sign = signbit(value) ? sign_bit(format) : 0;
    if (isnan(value))
        return encode_nan(format, sign);
    uint64_t magnitude = round_magnitude(format, value), largest = largest_finite(format);
    if (magnitude == 0 && format->specials == NAN_AT_NEGATIVE)
        return 0;
    if (magnitude <= largest)
        return sign | magnitude;
    if (format->specials == ALL_FINITE || (saturate && format->bits == 8))
        return sign | largest;
    return format->specials == IEEE ? sign | (largest + 1) : encode_nan(format, sign);
}

/* float8e8m0 has no sign and no zero. Ties go up, as Cast's round_mode "nearest" says. */
static uint64_t encode_power_of_two(double value, bool saturate)
{
    enum {
        SMALLEST = 0,
        LARGEST = 0xfe,
        NOT_A_NUMBER = 0xff
    };
    double magnitude = fabs(value);
    if (isnan(value))
        return NOT_A_NUMBER;
    if (magnitude < 0x1p-127)
        return saturate ? SMALLEST : NOT_A_NUMBER;
    if (magnitude > 0x1p127)
        return saturate ? LARGEST : NOT_A_NUMBER;
    int exponent;
    double fraction = frexp(magnitude, &exponent);
    int biased = exponent - (fraction < 0.75) + rows[OO_FLOAT8E8M0].bias;
    return (uint64_t)biased;
}

uint64_t oo_float_encode(oo_dtype dtype, double value, bool saturate)
{
    if (dtype == OO_DOUBLE)
        return double_bits(value);
    if (dtype == OO_FLOAT) {
        float narrow = (float)value;
        uint32_t word;
        memcpy(&word, &narrow, sizeof word);
        return word;
    }
    if (dtype == OO_FLOAT8E8M0)
        return encode_power_of_two(value, saturate);
    return oo_dtype_is_float(dtype) ? encode_signed(&rows[dtype], value, saturate) : 0;
}
