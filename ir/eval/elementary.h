/* Elementary functions from the four basic operations and the square root, which IEEE 754 fixes to
 * the bit. The C library's own differ between versions and processors. These are good to a few
 * units in the last place of a double, so results in narrower types are all but exactly rounded. */
#pragma once

/* Larger angles lose accuracy. */
#define OO_LARGEST_ANGLE 1e6

double oo_exp(double x);
double oo_expm1(double x);
double oo_log(double x);
double oo_log1p(double x);
double oo_sin(double x);
double oo_cos(double x);
double oo_atan(double x);
double oo_tanh(double x);
double oo_erf(double x);
/* Its error grows with the logarithm of the result, to about 1e-13. */
double oo_pow(double x, double y);
