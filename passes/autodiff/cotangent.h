/* More on the gradients of sequences and optionals; tape.h has their zero and their sum. */
#pragma once

#include "passes/autodiff/tape.h"

/* The type of a gradient: that of the value, less what it says of the items' elements. */
const oo_type *oo_gradient_type(oo_ctx *ctx, const oo_type *type);
/* Adds `item` to the item at one position of a sequence. */
oo_value *oo_build_item_sum(oo_builder *b, oo_value *sequence, oo_value *position, oo_value *item);
/* The gradient of an optional that is present, from that of its content. */
oo_value *oo_build_present_gradient(oo_builder *b, oo_value *gradient, oo_value *optional);
/* Puts a gradient into an optional, or takes it out, so that it is of the kind that `like` is. */
oo_value *oo_build_gradient_like(oo_builder *b, oo_value *gradient, const oo_value *like);
