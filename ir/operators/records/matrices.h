/* Shape rules that a runtime's own operators share with the standard's products. */
#pragma once

#include "ir/infer/shape_rule.h"

/* As numpy.matmul has it. Unranked unless both have at least one axis. */
oo_dims oo_product_shape(oo_ctx *ctx, const oo_dims *a, const oo_dims *b);
/* Of the product of the first two inputs. */
void oo_infer_matmul(oo_site *site);
/* The outputs of an LSTM and its kin. `weights_width` is the state's size in the weights. */
void oo_yield_recurrence(oo_site *site, const oo_dim *weights_width);
