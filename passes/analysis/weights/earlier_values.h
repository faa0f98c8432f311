/* The initial values that an earlier run has put beside the model that this one reads. */
#pragma once

#include "io/weights/initial_values.h"

/* Where they would be, for a model that has just been read from `path`; NULL if it needs none. */
const char *oo_earlier_values_path(const oo_model *model, const char *path);
/* `path` may be NULL, or lead nowhere. Fails if a tensor does not fit the input of its name. */
oo_earlier_values oo_read_earlier_values(oo_model *model, const char *path);
/* Makes them the defaults of their inputs. */
void oo_restore_earlier_values(oo_model *model, oo_earlier_values values);
