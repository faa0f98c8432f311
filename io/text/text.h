/* Reading ONNX text. Printing it is oo_print_model, in io.h. */
#pragma once

#include "io/binary/external_data.h"
#include "ir/graph/model.h"

/* The model as the text spells it: not yet sorted, resolved or verified. `text` need not end in a
 * NUL, and is not kept. `name` is for messages; `folder` holds any external data. */
oo_model *oo_parse_text(oo_ctx *ctx, const char *text, size_t size, const char *name,
                        oo_data_folder *folder);
