/* Tensors whose payloads lie in files beside the model. */
#pragma once

#include "ir/types/tensor.h"

/* The folder that one model's data files must lie in. It lives as long as the context. */
typedef struct oo_data_folder oo_data_folder;

/* With `folder` NULL, no data can be read. `model_path` may be NULL; if it is a symbolic link, as
 * in a download cache, data may also resolve into the folder that it leads to. */
oo_data_folder *oo_data_folder_new(oo_ctx *ctx, const char *folder, const char *model_path);

/* Gives a tensor header its payload from an external_data list (location, offset, length). `name`
 * is for messages. Fails on a bad list; the file is not opened until the payload is read. */
void oo_make_external(oo_data_folder *folder, oo_tensor *tensor, const char *name,
                      const oo_property *entries, int count);
