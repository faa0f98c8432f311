/* The weights that travel in PEFT's file beside the adapters: heads, other modules and biases. */
#pragma once

#include "io/weights/peft.h"
#include "passes/adapters/linear_layer.h"
#include "passes/manager/pass.h"

/* The file's, under the model's names and in its layouts. Fails if one has no place. */
oo_named_tensors oo_place_saved_weights(const oo_run *run, const oo_peft_adapter *file,
                                        const oo_weight_survey *survey, oo_layers layers);
/* Binds those, as parameters. */
void oo_bind_saved_weights(oo_run *run, const oo_peft_adapter *file, oo_named_tensors placed);

/* The model's parameters that are no adapters. */
oo_values oo_other_parameters(oo_arena *arena, const oo_weight_survey *survey);

typedef struct {
    const char *name;
    const oo_tensor *tensor;
    bool is_of_head;
} oo_module_weight;
typedef OO_VEC(oo_module_weight) oo_module_weights;

/* Those as the module holds them, with the rest of their modules. Fails if that cannot be told. */
oo_module_weights oo_weights_to_save(const oo_run *run, const oo_weight_survey *survey);
