/* The defaults of a model's inputs, in a file beside it. */
#pragma once

#include "io/files/transaction.h"
#include "ir/graph/model.h"

/* As oo_write_model. But if the model keeps its defaults apart, it is written with plain inputs,
 * and their values go to PATH.safetensors. The model itself stays as it is. */
void oo_write_model_and_values(oo_transaction *transaction, oo_model *model, const char *path);
/* Fails if the model would need that file, beside something that is no file. */
void oo_require_no_values_beside(const oo_model *model);
