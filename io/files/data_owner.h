/* Whose a data file is. Nothing in the file says, so the models beside it are asked. */
#pragma once

#include "base/context.h"

/* Fails if the file `data` exists and replacing it together with `model` could break some other
 * model. Both are as oo_path_entry gives them, and lie in one folder. */
void oo_require_own_data(oo_ctx *ctx, const char *model, const char *data);
/* `model` reads `data`, and neither another model beside it nor another input of the run does. */
bool oo_is_sole_reader(oo_ctx *ctx, const char *model, const char *data);
