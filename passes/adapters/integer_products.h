/* Reaching the real numbers around a product of quantised ones. */
#pragma once

#include "ir/build/builder.h"
#include "passes/adapters/projections.h"
#include "passes/manager/pass.h"

/* What the projection multiplies, before it was quantised if it was. */
oo_value *oo_build_real_input(oo_builder *b, const oo_projection *p);
/* Replaces a node that quantises its product or attends to it by nodes that first add `change`. The
 * weight stays as it is stored. The builder stands before the node. */
void oo_open_integer_product(oo_run *run, oo_builder *b, const oo_projection *p, oo_value *change);
