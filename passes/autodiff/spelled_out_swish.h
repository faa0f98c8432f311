/* Exporters write Swish as x * Sigmoid(x). Taken as one, its gradient needs the two results but not
 * x, which is among the largest values of a decoder. */
#pragma once

#include "patterns/rule.h"

/* For a Mul; it declines any other. The Sigmoid gets no gradient from this step, and x gets all of
 * it. */
bool oo_differentiate_swish(oo_backward *step);
