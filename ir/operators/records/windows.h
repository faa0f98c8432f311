/* Shape rules of sliding windows, which a runtime's own operators share with the standard's. Both
 * read the node's attributes, and take and give shapes with the channels second. */
#pragma once

#include "ir/infer/shape_rule.h"

oo_dims oo_convolved_shape(const oo_site *site, const oo_dims *image, const oo_dims *weights);
oo_dims oo_pooled_shape(const oo_site *site, const oo_dims *image);

/* Between that order and the one with the channels last. */
oo_dims oo_channels_second(const oo_dims *shape);
oo_dims oo_channels_last(const oo_dims *shape);
