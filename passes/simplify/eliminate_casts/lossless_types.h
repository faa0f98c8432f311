/* Which element type holds which. */
#pragma once

#include "ir/types/dtype.h"

/* Every value of `narrow` is one of `wide`, infinities, NaN and negative zero included. */
bool oo_dtype_holds(oo_dtype wide, oo_dtype narrow);
/* Casting from `from` to `via` and on to `to` gives what a single Cast would. */
bool oo_cast_can_skip(oo_dtype from, oo_dtype via, oo_dtype to);
/* Rounding a sum, difference, product, quotient or square root of `narrow` numbers to `wide`, and
 * then to `narrow`, gives what rounding it once would. */
bool oo_rounds_twice_harmlessly(oo_dtype wide, oo_dtype narrow);
