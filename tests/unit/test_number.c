#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "tests/unit/support.h"

static const char *float_text(float value)
{
    oo_buffer text = {.arena = test_ctx->arena};
    oo_append_float(&text, value);
    return oo_buffer_text(&text);
}

static const char *double_text(double value)
{
    oo_buffer text = {.arena = test_ctx->arena};
    oo_append_double(&text, value);
    return oo_buffer_text(&text);
}

static uint64_t next_bits(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    return *state ^= *state << 17;
}

PROTECTED_TEST(floats_are_short_and_never_look_like_integers)
{
    ck_assert_str_eq(float_text(1), "1.0");
    ck_assert_str_eq(float_text(-0.0F), "-0.0");
    ck_assert_str_eq(float_text(0.1F), "0.1");
    ck_assert_str_eq(float_text(0.0001F), "0.0001");
    ck_assert_str_eq(float_text(1e-5F), "1e-05");
    ck_assert_str_eq(float_text(16777216), "16777216.0");
    ck_assert_str_eq(float_text(1e9F), "1e+09");
    ck_assert_str_eq(float_text(FLT_MAX), "3.4028235e+38");
    ck_assert_str_eq(float_text(FLT_TRUE_MIN), "1e-45");
    ck_assert_str_eq(float_text(-INFINITY), "-inf");
    ck_assert_str_eq(double_text(0.1 + 0.2), "0.30000000000000004");
    ck_assert_str_eq(double_text(DBL_TRUE_MIN), "5e-324");
    ck_assert_str_eq(double_text(NAN), "nan");
}

PROTECTED_TEST(random_floats_read_back_the_same_here_and_in_the_c_library)
{
    uint64_t state = 1;
    for (int i = 0; i < 50000; i++) {
        uint64_t bits = next_bits(&state);
        float single;
        double wide;
        memcpy(&single, &bits, sizeof single);
        memcpy(&wide, &bits, sizeof wide);
        if (isnan(single) || isnan(wide))
            continue;
        float single_back;
        double wide_back;
        const char *a = float_text(single);
        const char *b = double_text(wide);
        if (!oo_parse_float(a, NULL, &single_back) || single_back != single ||
            strtof(a, NULL) != single)
            ck_abort_msg("%a became %s", single, a);
        if (!oo_parse_double(b, NULL, &wide_back) || wide_back != wide || strtod(b, NULL) != wide)
            ck_abort_msg("%a became %s", wide, b);
    }
}

PROTECTED_TEST(a_distant_digit_breaks_a_tie)
{
    float value;
    ck_assert(oo_parse_float("16777217", NULL, &value) && value == 16777216);
    const char *above = oo_format(test_ctx->arena, "16777217.%01000d", 1);
    ck_assert(oo_parse_float(above, NULL, &value) && value == 16777218);
}

PROTECTED_TEST(parsing_stops_after_the_number)
{
    const char *end;
    double value;
    ck_assert(oo_parse_double("-.5e1,", &end, &value) && value == -5 && *end == ',');
    ck_assert(oo_parse_double("2east", &end, &value) && value == 2 && *end == 'e');
    ck_assert(oo_parse_double("-Infinity", &end, &value) && value == -INFINITY && !*end);
    ck_assert(!oo_parse_double("info", &end, &value) && *end == 'i');
    ck_assert(!oo_parse_double("-", &end, &value) && *end == '-');
    ck_assert(!oo_parse_double("1e999", &end, &value) && !*end);
}

PROTECTED_TEST(integers_are_checked_for_range)
{
    int64_t value;
    uint64_t size;
    ck_assert(oo_parse_int64("-9223372036854775808", NULL, &value) && value == INT64_MIN);
    ck_assert(!oo_parse_int64("9223372036854775808", NULL, &value));
    ck_assert(oo_parse_uint64("18446744073709551615", NULL, &size) && size == UINT64_MAX);
    ck_assert(!oo_parse_uint64("18446744073709551616", NULL, &size));
    ck_assert(!oo_parse_uint64("-1", NULL, &size));
    oo_buffer text = {.arena = test_ctx->arena};
    oo_append_int64(&text, INT64_MIN);
    ck_assert_str_eq(oo_buffer_text(&text), "-9223372036854775808");
}

Suite *test_suite(void)
{
    return SUITE_OF("number", floats_are_short_and_never_look_like_integers,
                    random_floats_read_back_the_same_here_and_in_the_c_library,
                    a_distant_digit_breaks_a_tie, parsing_stops_after_the_number,
                    integers_are_checked_for_range);
}
