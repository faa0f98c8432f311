/* Finding out what a pipeline would make of a model, without changing it. */
#pragma once

#include "ir/graph/model.h"

/* The result of built-in passes on a copy that shares the model's tensors; NULL if they fail. They
 * give no warnings, and count in no summary. */
oo_model *oo_try_pipeline(const oo_model *model, const char *pipeline);
