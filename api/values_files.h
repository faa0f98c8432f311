/* The files of initial values that lie beside a model's input and its output. */
#pragma once

#include "io/weights/initial_values.h"

/* For a model that has just been read from `path`, which may be NULL. */
void oo_api_note_values_file(const oo_model *model, const char *path);
/* Those beside the file that the model was read from. */
oo_earlier_values oo_api_earlier_values(oo_model *model);
void oo_api_write_with_values(oo_transaction *transaction, oo_model *model, const char *path);
