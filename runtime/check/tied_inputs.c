#include "runtime/check/tied_inputs.h"

#include <string.h>

static const char *tie_of(const oo_value *input)
{
    return oo_notes_get(input->input->notes, "onnxopt.tied");
}

const char *oo_tied_original(const oo_value *input)
{
    return tie_of(input) ? input->input->target : NULL;
}

const oo_tensor *oo_as_tied_copy(oo_arena *arena, const oo_value *copy, const oo_tensor *tensor)
{
    if (strcmp(tie_of(copy), "transposed") != 0 || tensor->rank != 2)
        return tensor;
    int64_t rows = tensor->dims[0];
    int64_t columns = tensor->dims[1];
    void *payload = NULL;
    const oo_tensor *turned = oo_tensor_new(arena, tensor->dtype, OO_INTS(columns, rows), &payload);
    for (int64_t i = 0; i < tensor->count; i++)
        oo_store_double(tensor->dtype, payload, i % columns * rows + i / columns,
                        oo_tensor_double(tensor, i));
    return turned;
}
