/* The defaults of a model's inputs, in a file beside it. */
#pragma once

#include "io/files/transaction.h"
#include "io/weights/safetensors.h"
#include "ir/graph/model.h"

const char *oo_values_path(oo_arena *arena, const char *model_path);
/* The input is a parameter, a buffer, a constant or a piece of state, and has no default. */
bool oo_is_missing_weight(const oo_value *input);
bool oo_lacks_weights(const oo_model *model);

/* Values for inputs without a default, in their order, and the file that they are from. */
typedef struct {
    const char *path;
    oo_named_tensors tensors;
} oo_earlier_values;

/* Whether saving the model there takes its defaults out. */
bool oo_saves_defaults_apart(const oo_model *model, const char *path);
/* As oo_write_model. But if that holds, the model is written with plain inputs, and their values go
 * to PATH.safetensors, with the earlier ones. Returns those. The model itself stays as it is. */
oo_named_tensors oo_write_model_and_values(oo_transaction *transaction, oo_model *model,
                                           const char *path, oo_earlier_values earlier);
/* Fails if the model would need that file, beside something that is no file. */
void oo_require_no_values_beside(const oo_model *model);
