/* Telling a model's parameters from its buffers and constants. */
#pragma once

#include "ir/graph/value_queries.h"
#include "passes/analysis/weights/exporter_notes.h"
#include "passes/analysis/weights/reached_operands.h"

/* What a float tensor is, and if it is no parameter, why not. */
typedef enum {
    OO_WEIGHT_NONE, /* it is no stored float tensor */
    OO_WEIGHT_PARAMETER,
    OO_WEIGHT_BUFFER,
    OO_WEIGHT_FROZEN, /* a training graph's signature leaves it out */
    OO_WEIGHT_BASE,   /* it would be a parameter, if the model had no adapters */
    OO_WEIGHT_SCALAR,
    OO_WEIGHT_SETTING,
    OO_WEIGHT_INDICES,
    OO_WEIGHT_MASK,
    OO_WEIGHT_POSITIONS, /* rotary, sinusoidal or ALiBi */
    OO_WEIGHT_STATE,
    OO_WEIGHT_CONSTANT, /* the model's code spelled it out */
    OO_WEIGHT_COMPUTED,
    OO_WEIGHT_KIND_COUNT,
} oo_weight_kind;

/* The tables are by value id, and cover the values that exist now. */
typedef struct {
    oo_model *model;
    oo_module module;
    oo_values stored; /* all that have an oo_stored_tensor, at any depth, but not in functions */
    const oo_reads *reads;
    oo_weight_kind *kinds;
} oo_weight_survey;

/* Of an initializer, a Constant node or an exporter's alias of an initializer; else NULL. */
const oo_tensor *oo_stored_tensor(const oo_value *value);
/* It has gradients, new values or saved ones among its outputs. */
bool oo_is_training_graph(const oo_graph *graph);

oo_weight_survey oo_survey_weights(oo_arena *arena, oo_model *model);
/* The stored tensors, and the inputs without a default that may be stripped ones. */
oo_values oo_all_weights(oo_arena *arena, const oo_weight_survey *survey);
/* A parameter, or one that adapters have frozen. */
bool oo_is_learnt(oo_weight_kind kind);
/* The TorchScript exporter keeps a module's own names for its parameters and buffers alone. */
bool oo_is_module_attribute(const oo_weight_survey *survey, const oo_value *value);
/* The role that a value has in the signature, or would get there; OO_ROLE_NONE for a plain constant
 * and for what nodes compute. */
oo_role oo_role_of_weight(const oo_weight_survey *survey, const oo_value *value);
/* That of every value, by its id. */
oo_role *oo_classify_weights(oo_arena *arena, oo_model *model);
