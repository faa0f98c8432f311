/* Low-rank adapters as PEFT saves them: adapter_model.safetensors and adapter_config.json. */
#pragma once

#include "io/weights/safetensors.h"

typedef struct {
    const char *layer;
    const oo_tensor *a, *b; /* float matrices, [rank, in] and [out, rank] */
    double alpha;           /* the scale, times the rank */
} oo_peft_layer;

/* All names are those of the module before PEFT wrapped it. */
typedef struct {
    const char *path; /* of the tensors */
    OO_VEC(oo_peft_layer) layers;
    oo_named_tensors others; /* whole modules, and biases */
} oo_peft_adapter;

/* `path` is the folder, or the file of tensors in it. An `alpha` other than 0 replaces the
 * configuration's, which may then be missing. Fails on what is more than plain LoRA. */
oo_peft_adapter oo_read_peft(oo_arena *arena, const char *path, double alpha);
/* What the model builder's configuration beside that file calls its architecture, such as "phi3";
 * NULL if there is none. The names of PEFT's layers depend on it. */
const char *oo_built_model_type(oo_arena *arena, const char *model);
/* Adds both files, and their folder, to the context's transaction. There is at least one layer. */
void oo_write_peft(oo_arena *arena, const oo_peft_adapter *adapter);
