/* Making a run fail on inputs that a training step would otherwise take for something else.
 *
 * ONNX has no assertion, so a guard is a Gather whose index is out of range after a mistake. Its
 * result is an int64 one, which the loss must be divided by: then no pass can drop the guard, and a
 * runtime that clamps the index or fills in zero gives no finite loss either. */
#pragma once

#include "ir/build/builder.h"

/* `violations` is bool, of any shape. Runtimes show `name`, the node's, in their error. */
oo_value *oo_build_assertion(oo_builder *b, oo_value *violations, const char *name);
/* Requires the target to have this shape. NULL where the target's declaration ensures it. */
oo_value *oo_build_shape_guard(oo_builder *b, oo_value *target, oo_value *shape);
