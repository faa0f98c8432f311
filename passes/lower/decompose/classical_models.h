/* What the models of ai.onnx.ml need beyond their rules. */
#pragma once

#include "passes/manager/pass.h"

/* Lowers the operators that keep their weights in attributes, so that these become parameters. One
 * that has a gradient rule of the user's stays. */
void oo_lower_weight_holders(oo_run *run);
/* Says how to do without a ZipMap that gives an output of the model. */
void oo_warn_of_zip_map(oo_run *run);
