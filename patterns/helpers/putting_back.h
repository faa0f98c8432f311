/* Putting elements back where an operator read them from. Gradients in text and in C share these.
 * `axis` is not negative and lies within g's known rank. */
#pragma once

#include "ir/build/builder.h"

/* 0, 1, 2, ... as int64 in that shape. An operator that only moves elements, applied to this,
 * tells where each of its results came from. */
oo_value *oo_build_positions(oo_builder *b, oo_value *shape);

/* g with zeros around it along `axis`. The amounts are int64[1]. */
oo_value *oo_build_pad_along(oo_builder *b, oo_value *g, int axis, oo_value *before,
                             oo_value *after);

/* g grown to `size`, a rank-0 int64, along `axis`: slice i goes to indices[i], and the rest is
 * zero. Indices may be negative. For the first they are distinct; the second sums repeats. */
oo_value *oo_build_put_along(oo_builder *b, oo_value *g, int axis, oo_value *indices,
                             oo_value *size);
oo_value *oo_build_add_along(oo_builder *b, oo_value *g, int axis, oo_value *indices,
                             oo_value *size);

/* The same for single elements: each of g goes to its position in the shape of `like`. */
oo_value *oo_build_put_at(oo_builder *b, oo_value *g, oo_value *positions, oo_value *like);
oo_value *oo_build_add_at(oo_builder *b, oo_value *g, oo_value *positions, oo_value *like);

/* For sums that are computed in a way that would spread an infinity or NaN. Sum both parts alike,
 * and oo_build_spoiled puts NaN into just those sums that took a flaw. */
typedef struct {
    oo_value *values; /* with zeros for what is not finite */
    oo_value *flaws;  /* 1 there, and 0 elsewhere */
} oo_finite_part;
oo_value *oo_build_is_finite(oo_builder *b, oo_value *x);
oo_finite_part oo_build_finite_part(oo_builder *b, oo_value *x, oo_dtype flaw_type);
oo_value *oo_build_spoiled(oo_builder *b, oo_value *sums, oo_value *flaws);
