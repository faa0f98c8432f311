/* Finding the logits of a model that ends in its Sigmoid or Softmax. */
#pragma once

#include "ir/build/builder.h"
#include "passes/manager/pass.h"

enum {
    OO_NO_CLASSES = -1
};

/* The logits, in the prediction's shape: the prediction itself if it holds no probabilities. It
 * refuses probabilities that are not exactly the Softmax of some logits along `class_axis`, or with
 * OO_NO_CLASSES their Sigmoid. `rank` is the prediction's. It may inline calls. */
oo_value *oo_build_logits(oo_run *run, oo_builder *b, const oo_output *prediction, int class_axis,
                          int rank);
