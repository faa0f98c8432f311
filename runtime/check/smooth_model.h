/* The float computation behind a model that rounds or compares. Each step is held at the value that
 * it has at one point, and a quantised tensor moves from there as its unrounded value does. The
 * slope of that model is what a gradient must be. It is built from the operators' definitions, and
 * shares nothing with the gradient rules. */
#pragma once

#include "ir/graph/model.h"

typedef struct {
    int held;
    bool quantizes;
    /* What could not be held, as in the body of a loop. */
    bool steps_remain, quantization_remains;
} oo_smoothing;

/* Two copies of one model become a pair. The first returns, for given inputs, the further inputs
 * that the second needs near that point. `targets` has the names of the inputs that will move. */
oo_smoothing oo_record_steps(oo_model *model, const oo_map *targets);
oo_smoothing oo_hold_steps(oo_model *model, const oo_map *targets);
