/* Lets a forward value die in the forward pass if the backward pass wants only its shape. */
#pragma once

#include "ir/graph/model.h"

/* Takes such sizes from values that the backward pass keeps anyway. It does nothing for a
 * target that takes each shape as soon as it can. */
void oo_borrow_shapes(oo_graph *graph);
