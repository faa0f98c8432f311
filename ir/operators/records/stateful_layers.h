/* Shape rules that the standard's operators share with a runtime's own of the same names. */
#pragma once

#include "ir/infer/shape_rule.h"

void oo_infer_causal_conv(oo_site *site);
void oo_infer_linear_attention(oo_site *site);
/* How many earlier samples a causal convolution reads. Its weight is the second operand. */
const oo_dim *oo_causal_history(const oo_site *site);
