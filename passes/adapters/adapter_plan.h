/* The adapters that `lora` is about to add. */
#pragma once

#include "passes/adapters/linear_layer.h"

enum {
    OO_WHOLE_LAYER = -1
};

typedef struct {
    const oo_layer *layer;
    int part;         /* or OO_WHOLE_LAYER */
    const char *name; /* as PEFT would have it */
    double alpha;
    const oo_tensor *a, *b;
} oo_planned_adapter;
/* Those of one layer follow one another. */
typedef OO_VEC(oo_planned_adapter) oo_adapter_plan;

static inline int64_t oo_planned_outputs(const oo_planned_adapter *planned)
{
    return planned->part == OO_WHOLE_LAYER ? planned->layer->readers.items[0].out
                                           : planned->layer->parts[planned->part].size;
}

/* PEFT keeps adapters out of half precision. */
static inline oo_dtype oo_adapter_dtype(const oo_layer *layer)
{
    return oo_dtype_of(layer->readers.items[0].matrix) == OO_DOUBLE ? OO_DOUBLE : OO_FLOAT;
}
