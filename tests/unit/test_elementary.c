/* The evaluator's own elementary functions, against the C library's. */
#include "ir/eval/elementary.h"
#include "tests/unit/support.h"

#include <math.h>

static const double special[] = {0.0, -0.0, 1,  -1,  0.5,      -0.5,      2,
                                 -2,  3,    -3, 2.5, INFINITY, -INFINITY, NAN};

static bool is_near(double actual, double expected, double tolerance)
{
    if (isnan(expected))
        return isnan(actual);
    return actual == expected || fabs(actual - expected) <= tolerance * fabs(expected) + 0x1p-1074;
}

static void check_function(const char *name, double (*own)(double), double (*library)(double),
                           double largest)
{
    for (int i = 0; i < OO_COUNT(special); i++)
        ck_assert_msg(is_near(own(special[i]), library(special[i]), 4e-15), "%s(%g)", name,
                      special[i]);
    for (int step = 0; step < 20000; step++) {
        double x = largest * pow(-0.995, step);
        if (!is_near(own(x), library(x), 4e-15))
            ck_abort_msg("%s(%.17g) is %.17g, not %.17g", name, x, own(x), library(x));
    }
}

START_TEST(functions_of_one_number)
{
    check_function("exp", oo_exp, exp, 900);
    check_function("expm1", oo_expm1, expm1, 900);
    check_function("log", oo_log, log, 1e20);
    check_function("log1p", oo_log1p, log1p, 1e20);
    check_function("sin", oo_sin, sin, OO_LARGEST_ANGLE);
    check_function("cos", oo_cos, cos, OO_LARGEST_ANGLE);
    check_function("atan", oo_atan, atan, 1e20);
    check_function("tanh", oo_tanh, tanh, 900);
    check_function("erf", oo_erf, erf, 10);
}
END_TEST

START_TEST(powers)
{
    for (int i = 0; i < OO_COUNT(special); i++)
        for (int k = 0; k < OO_COUNT(special); k++)
            ck_assert_msg(
                is_near(oo_pow(special[i], special[k]), pow(special[i], special[k]), 1e-15),
                "pow(%g, %g)", special[i], special[k]);
    for (int step = -700; step <= 700; step++)
        ck_assert(is_near(oo_pow(10000, step / 10.0), pow(10000, step / 10.0), 2e-13));
    ck_assert_double_eq(oo_pow(3, 30), 205891132094649);
    ck_assert_double_eq(oo_pow(2, -1000), 0x1p-1000);
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("elementary", functions_of_one_number, powers);
}
