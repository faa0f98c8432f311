/* The inputs that `optimizer` adds, and the new values that a step returns for them. */
#pragma once

#include "ir/build/builder.h"

/* Metadata keys of inputs. The first is on `lr`, and holds the number of runs to an update. The
 * second marks state that a checkpoint may lack. */
#define OO_ACCUMULATE_KEY "onnxopt.accumulate"
#define OO_OPTIONAL_STATE_KEY "onnxopt.optional_state"

#define OO_SKIPPED_STEPS "skipped_steps"

typedef struct {
    oo_value *target, *value;
    oo_value *parameter; /* whose shape the value has, if the target may be a single zero */
} oo_state_change;

typedef struct {
    oo_arena *arena;
    oo_graph *graph;
    oo_map taken;
    OO_VEC(oo_state_change) changes;
} oo_step_state;

oo_value *oo_add_scalar_input(oo_step_state *state, const char *name, oo_dtype dtype,
                              double initial, oo_role role);
/* PARAMETER.SUFFIX. It starts as a single zero, which broadcasts; so its dimensions are free. */
oo_value *oo_add_parameter_state(oo_step_state *state, const oo_value *parameter,
                                 const char *suffix, oo_dtype dtype);
void oo_change_state(oo_step_state *state, oo_value *target, oo_value *value, oo_value *parameter);
/* The single zero that an input holds when a checkpoint lacks it; NULL unless it is optional. */
const oo_tensor *oo_optional_state_start(const oo_value *input);
