/* What PyTorch's exporters say of weights and layers, in names and metadata. */
#pragma once

#include "base/names.h"
#include "ir/graph/model.h"

/* A parameter or buffer of the exported module. */
typedef struct {
    const char *name;
    bool is_parameter;
} oo_module_tensor;
typedef OO_VEC(const oo_module_tensor *) oo_module_tensors;

/* The newer exporter lists them all, also those that its optimiser folded away. */
typedef struct {
    oo_arena *arena;
    bool is_listed;
    oo_module_tensors tensors;
    oo_map by_name, by_placeholder;
} oo_module;

oo_module oo_exported_module(oo_arena *arena, const oo_model *model);
/* The exporter's optimiser computed the value from constants. */
bool oo_is_folded(const oo_value *value);
/* The module's tensors that it computed the value from. */
oo_module_tensors oo_folded_from(const oo_module *module, const oo_value *value);
/* The names of the value and of the intermediate results that led to it, if it is folded. */
oo_names oo_folded_steps(const oo_module *module, const oo_value *value);
void oo_set_folded_from(oo_value *value, const char *name);
void oo_copy_folded_from(oo_value *value, const oo_value *folded);
/* Unties the values and nodes from the module's tensors, before they go into another model, whose
 * module may have tensors of the same names. */
void oo_forget_exported_module(oo_model *model);

/* The call that a node came from: the names of its result, or NULL, and of its tensor arguments. */
typedef struct {
    const char *name;
    oo_names arguments;
} oo_call;

oo_call oo_call_of(oo_arena *arena, const oo_node *node);
/* The module's tensors that were arguments of the call that the node came from. */
oo_module_tensors oo_called_with(const oo_module *module, const oo_node *node);
/* The node came from a call of that function, such as "linear". */
bool oo_is_call_of(const oo_node *node, const char *function);
/* The optimiser took a bias of zeros from the node. */
bool oo_lost_its_bias(const oo_node *node);

/* The path of the module that the node came from, such as "encoder.0.dense"; or NULL. */
const char *oo_layer_of(oo_arena *arena, const oo_node *node);
/* The name is an exporter's own, and no path in the module. */
bool oo_has_made_up_name(const oo_value *value);

/* The TorchScript exporter stores equal weights once, and gives the others their names back with
 * Identity nodes. This is one of those. */
bool oo_is_merged_alias(const oo_node *node);
