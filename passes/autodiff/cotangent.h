/* Arithmetic on gradients. That of a sequence or an optional is one of the same structure. */
#pragma once

#include "ir/build/builder.h"

/* These two take tensors, sequences and optionals. */
oo_value *oo_build_zero_gradient(oo_builder *b, oo_value *value);
oo_value *oo_build_gradient_sum(oo_builder *b, oo_value *left, oo_value *right);

/* The type of a gradient: that of the value, less what it says of the items' elements. */
const oo_type *oo_gradient_type(oo_ctx *ctx, const oo_type *type);
/* Adds `item` to the item at one position of a sequence. */
oo_value *oo_build_item_sum(oo_builder *b, oo_value *sequence, oo_value *position, oo_value *item);
/* The gradient of an optional that is present, from that of its content. */
oo_value *oo_build_present_gradient(oo_builder *b, oo_value *gradient, oo_value *optional);
/* Puts a gradient into an optional, or takes it out, so that it is of the kind that `like` is. */
oo_value *oo_build_gradient_like(oo_builder *b, oo_value *gradient, const oo_value *like);
