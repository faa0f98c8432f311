/* Computing in a wider type than the operands have. */
#pragma once

#include "ir/build/builder.h"

/* float16 and bfloat16 become float, in which long sums neither overflow nor stall. Other values
 * stay as they are. */
oo_value *oo_build_widened(oo_builder *b, oo_value *x);
