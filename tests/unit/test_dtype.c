/* Every bit pattern of every narrow float format, and every boundary between two of them. */
#include "ir/eval/kernel.h"
#include "ir/types/dtype.h"
#include "passes/simplify/eliminate_casts/lossless_types.h"
#include "tests/unit/support.h"

#include <math.h>

static const struct {
    oo_dtype dtype;
    double smallest, largest;
    int nans, infinities;
} formats[] = {
    {OO_FLOAT16, 0x1p-24, 65504, 2046, 2}, {OO_BFLOAT16, 0x1p-133, 0x1.fep127, 254, 2},
    {OO_FLOAT8E4M3FN, 0x1p-9, 448, 2, 0},  {OO_FLOAT8E4M3FNUZ, 0x1p-10, 240, 1, 0},
    {OO_FLOAT8E5M2, 0x1p-16, 57344, 6, 2}, {OO_FLOAT8E5M2FNUZ, 0x1p-17, 57344, 1, 0},
    {OO_FLOAT4E2M1, 0.5, 6, 0, 0},         {OO_FLOAT6E2M3, 0.125, 7.5, 0, 0},
    {OO_FLOAT6E3M2, 0.0625, 28, 0, 0},
};

static double rounded(oo_dtype dtype, double value, bool saturate)
{
    return oo_float_decode(dtype, oo_float_encode(dtype, value, saturate));
}

START_TEST(names_round_trip)
{
    for (int dtype = 0; dtype < OO_DTYPE_COUNT; dtype++)
        ck_assert_int_eq(oo_dtype_named(oo_dtype_name(dtype)), dtype);
    ck_assert_ptr_null(oo_dtype_name(OO_DTYPE_COUNT));
    ck_assert_int_eq(oo_dtype_bits(OO_DTYPE_COUNT), 0);
    ck_assert_int_eq(oo_dtype_named("float128"), OO_UNDEFINED);
}
END_TEST

START_TEST(every_pattern_round_trips)
{
    for (int i = 0; i < OO_COUNT(formats); i++) {
        oo_dtype dtype = formats[i].dtype;
        int nans = 0, infinities = 0, changed = 0;
        for (uint64_t bits = 0; bits >> oo_dtype_bits(dtype) == 0; bits++) {
            double value = oo_float_decode(dtype, bits);
            nans += isnan(value) != 0;
            infinities += isinf(value) != 0;
            changed += isnan(value) ? !isnan(rounded(dtype, value, true))
                                    : oo_float_encode(dtype, value, false) != bits;
        }
        ck_assert_int_eq(changed, 0);
        ck_assert_int_eq(nans, formats[i].nans);
        ck_assert_int_eq(infinities, formats[i].infinities);
        ck_assert_double_eq(oo_float_decode(dtype, 1), formats[i].smallest);
    }
}
END_TEST

START_TEST(every_midpoint_rounds_to_even)
{
    for (int i = 0; i < OO_COUNT(formats); i++) {
        oo_dtype dtype = formats[i].dtype;
        int wrong = 0;
        for (uint64_t bits = 0; oo_float_decode(dtype, bits) != formats[i].largest; bits++) {
            double low = oo_float_decode(dtype, bits), high = oo_float_decode(dtype, bits + 1);
            double middle = (low + high) / 2;
            wrong += rounded(dtype, nextafter(middle, 0), true) != low;
            wrong += rounded(dtype, nextafter(middle, INFINITY), true) != high;
            wrong += rounded(dtype, middle, true) != (bits % 2 ? high : low);
            wrong += rounded(dtype, -middle, true) != -(bits % 2 ? high : low);
        }
        ck_assert_int_eq(wrong, 0);
    }
}
END_TEST

START_TEST(the_fast_conversion_to_half_precision_agrees)
{
    static const oo_dtype halves[] = {OO_FLOAT16, OO_BFLOAT16};
    int wrong = 0;
    for (uint32_t top = 0; top < 1 << 20; top++)
        for (int i = 0; i < OO_COUNT(halves); i++) {
            uint32_t floats[] = {top << 12, (top << 12) + 1, (top << 12) + 0xfff};
            uint16_t results[OO_COUNT(floats)];
            oo_halve_floats(halves[i], results, floats, OO_COUNT(floats));
            for (int k = 0; k < OO_COUNT(floats); k++) {
                double value = oo_float_decode(OO_FLOAT, floats[k]);
                wrong += results[k] != oo_float_encode(halves[i], isnan(value) ? NAN : value, true);
            }
        }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(overflow_follows_saturate)
{
    ck_assert_double_eq(rounded(OO_FLOAT16, 65519, true), 65504);
    ck_assert_double_eq(rounded(OO_FLOAT16, 65520, true), INFINITY);
    ck_assert_double_eq(rounded(OO_FLOAT8E4M3FN, 464, false), 448);
    ck_assert_double_nan(rounded(OO_FLOAT8E4M3FN, 465, false));
    ck_assert_double_eq(rounded(OO_FLOAT8E4M3FN, -INFINITY, true), -448);
    ck_assert_double_eq(rounded(OO_FLOAT8E5M2, -1e9, false), -INFINITY);
    ck_assert_double_eq(rounded(OO_FLOAT8E5M2, INFINITY, true), 57344);
    ck_assert_double_nan(rounded(OO_FLOAT8E5M2FNUZ, 1e9, false));
    ck_assert_uint_eq(oo_float_encode(OO_FLOAT8E4M3FNUZ, -1e-9, true), 0);
    ck_assert_double_eq(rounded(OO_FLOAT4E2M1, -INFINITY, false), -6);
}
END_TEST

START_TEST(powers_of_two_round_ties_up)
{
    for (uint64_t bits = 0; bits < 254; bits++) {
        double value = oo_float_decode(OO_FLOAT8E8M0, bits);
        ck_assert_double_eq(value, ldexp(1, (int)bits - 127));
        ck_assert_uint_eq(oo_float_encode(OO_FLOAT8E8M0, value * 1.49, true), bits);
        ck_assert_uint_eq(oo_float_encode(OO_FLOAT8E8M0, value * 1.5, true), bits + 1);
    }
    ck_assert_double_eq(rounded(OO_FLOAT8E8M0, 0, true), 0x1p-127);
    ck_assert_double_nan(rounded(OO_FLOAT8E8M0, INFINITY, false));
}
END_TEST

static bool has_integer(oo_dtype dtype, double value)
{
    bool is_signed = oo_dtype_is_signed(dtype);
    double end = dtype == OO_BOOL ? 2 : ldexp(1, oo_dtype_bits(dtype) - is_signed);
    return value == trunc(value) && value < end && value >= (is_signed ? -end : 0);
}

static bool has_value(oo_dtype dtype, double value)
{
    if (!oo_dtype_is_float(dtype))
        return has_integer(dtype, value);
    double back = rounded(dtype, value, false);
    return isnan(value) ? isnan(back) : back == value && !signbit(back) == !signbit(value);
}

static bool has_every_value(oo_dtype wide, oo_dtype narrow)
{
    int64_t count = narrow == OO_BOOL ? 2 : INT64_C(1) << oo_dtype_bits(narrow);
    int64_t first = oo_dtype_is_signed(narrow) ? -count / 2 : 0;
    for (int64_t i = first; i < first + count; i++)
        if (!has_value(wide, oo_dtype_is_float(narrow) ? oo_float_decode(narrow, (uint64_t)i)
                                                       : (double)i))
            return false;
    return true;
}

START_TEST(the_table_of_which_type_holds_which_is_exact)
{
    for (int narrow = 0; narrow < OO_DTYPE_COUNT; narrow++)
        for (int wide = 0; wide < OO_DTYPE_COUNT; wide++)
            if (oo_is_real(wide) && oo_is_real(narrow) && oo_dtype_bits(narrow) <= 16)
                ck_assert_msg(oo_dtype_holds(wide, narrow) == has_every_value(wide, narrow),
                              "%s in %s", oo_dtype_name(narrow), oo_dtype_name(wide));
    ck_assert(oo_dtype_holds(OO_DOUBLE, OO_UINT32) && oo_dtype_holds(OO_INT64, OO_UINT32));
    ck_assert(!oo_dtype_holds(OO_FLOAT, OO_INT32) && !oo_dtype_holds(OO_DOUBLE, OO_INT64));
    ck_assert(!oo_dtype_holds(OO_UINT64, OO_INT64) && !oo_dtype_holds(OO_INT64, OO_UINT64));
    ck_assert(!oo_dtype_holds(OO_STRING, OO_BOOL));
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("dtype", names_round_trip, every_pattern_round_trips,
                    every_midpoint_rounds_to_even, the_fast_conversion_to_half_precision_agrees,
                    overflow_follows_saturate, powers_of_two_round_ties_up,
                    the_table_of_which_type_holds_which_is_exact);
}
