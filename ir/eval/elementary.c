#include "ir/eval/elementary.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* All parts but the last have 32 bits, so that their multiples are exact. */
static const double half_pi_parts[] = {0x1.921fb54400000p+0, 0x1.0b4611a600000p-34,
                                       0x1.3198a2e037073p-69};
static const double ln2_parts[] = {0x1.62e42fee00000p-1, 0x1.a39ef35793c76p-33};

/* For |x| <= 1/2. */
static double expm1_series(double x)
{
    double sum = 0;
    for (int n = 17; n >= 1; n--)
        sum = x / n * (1 + sum);
    return sum;
}

double oo_exp(double x)
{
    if (isnan(x))
        return x;
    if (fabs(x) > 800)
        return x > 0 ? INFINITY : 0;
    double doublings = round(x / M_LN2);
    double rest = x - doublings * ln2_parts[0] - doublings * ln2_parts[1];
    return ldexp(1 + expm1_series(rest), (int)doublings);
}

double oo_expm1(double x)
{
    return fabs(x) <= 0.5 ? expm1_series(x) : oo_exp(x) - 1;
}

/* 1 + z/3 + z^2/5 + ..., the series of atanh(x)/x in x^2 and of atan(x)/x in -x^2; |z| < 0.05. */
static double odd_series(double z)
{
    double sum = 0;
    for (int n = 29; n >= 1; n -= 2)
        sum = 1.0 / n + z * sum;
    return sum;
}

double oo_log(double x)
{
    if (x <= 0)
        return x == 0 ? -INFINITY : NAN;
    if (!isfinite(x))
        return x;
    int exponent;
    double fraction = frexp(x, &exponent);
    if (fraction < M_SQRT1_2) {
        fraction *= 2;
        exponent--;
    }
    double s = (fraction - 1) / (fraction + 1);
    return exponent * ln2_parts[0] + (2 * s * odd_series(s * s) + exponent * ln2_parts[1]);
}

double oo_log1p(double x)
{
    if (!(fabs(x) < 0.25))
        return oo_log(1 + x);
    if (fabs(x) < 0x1p-60) /* halving the smallest numbers would lose them */
        return x;
    double s = x / (2 + x);
    return 2 * s * odd_series(s * s);
}

/* The sine of x plus some quarter turns. */
static double turned_sine(double x, int64_t quarters)
{
    if (!(fabs(x) <= OO_LARGEST_ANGLE))
        return NAN;
    double whole = round(x / M_PI_2);
    for (int part = 0; part < 3 && whole != 0; part++)
        x -= whole * half_pi_parts[part];
    quarters = (quarters + (int64_t)whole) & 3;
    bool cosine = quarters & 1;
    double sum = 1;
    for (int n = cosine ? 20 : 21; n >= 2; n -= 2)
        sum = 1 - x * x / (n * (n - 1)) * sum;
    sum = cosine ? sum : x * sum;
    return quarters >= 2 ? -sum : sum;
}

double oo_sin(double x)
{
    return turned_sine(x, 0);
}

double oo_cos(double x)
{
    return turned_sine(x, 1);
}

double oo_atan(double x)
{
    bool inverted = fabs(x) > 1;
    double t = inverted ? 1 / fabs(x) : fabs(x);
    int halvings = 0;
    for (; t > 0.2; halvings++)
        t /= 1 + sqrt(1 + t * t);
    double angle = ldexp(t * odd_series(-t * t), halvings);
    return copysign(inverted ? M_PI_2 - angle : angle, x);
}

double oo_tanh(double x)
{
    double t = oo_expm1(-2 * fabs(x));
    return copysign(t / (t + 2), x);
}

/* This series has no negative term, so nothing cancels. */
double oo_erf(double x)
{
    if (fabs(x) > 6)
        return copysign(1, x);
    double sum = 1;
    for (int n = 41 + 2 * (int)(isnan(x) ? 0 : 20 * fabs(x)); n >= 3; n -= 2)
        sum = 1 + 2 * x * x / n * sum;
    double size = M_2_SQRTPI * fabs(x) * oo_exp(-x * x) * sum;
    return copysign(size > 1 ? 1 : size, x);
}

static double whole_power(double x, int exponent)
{
    double result = 1;
    for (; exponent; exponent /= 2) {
        result *= exponent % 2 ? x : 1;
        x *= x;
    }
    return result;
}

double oo_pow(double x, double y)
{
    bool whole = y == trunc(y);
    if (y == 0 || x == 1 || (x == -1 && isinf(y)))
        return 1;
    if (whole && fabs(y) <= 1024) {
        double power = whole_power(x, (int)fabs(y));
        if (isnormal(power))
            return y < 0 ? 1 / power : power;
    }
    if (x < 0 && isfinite(x) && !whole)
        return NAN;
    if (y == 0.5 && x > 0)
        return sqrt(x);
    double size = oo_exp(y * oo_log(fabs(x)));
    return whole && fabs(fmod(y, 2)) == 1 ? copysign(size, x) : size;
}
