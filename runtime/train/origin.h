/* What a training step was made from, so that the trained model can have the form of the original.
 */
#pragma once

#include "io/weights/initial_values.h"
#include "runtime/train/own_passes.h"

typedef struct {
    oo_pass_watcher watcher; /* first, so that it is a pointer to this */
    oo_model *step;
    const struct oo_target *target; /* the step's, which must also run here */
    const char *pipeline;           /* as its user wrote it */
    /* The model just before the last `joint`. NULL if there was none, or if the step has since
     * changed in a way that this does not follow. */
    oo_model *forward;
    /* Likewise just before a `legalize` after that, which may lower what `mode` has to switch. */
    oo_model *unlowered;
    bool was_step;
    bool has_target; /* now, or in the earlier run that has put its initial values beside it */
    /* The original's, or what a pass has made them that does not serve the training alone. */
    int64_t opset, ir_version;
    int64_t opset_before_pass;
    oo_map inputs; /* the names of the original's */
    oo_names outputs;
    /* From the name of any other input or output to the run of a pass that added it. */
    oo_map added;
    struct oo_stored_weights *before_binding;
} oo_origin;

/* Make its watcher the session's, and its target the context's, while the pipeline runs on the
 * model. */
oo_origin *oo_origin_new(oo_model *model);
/* The outputs of the inference model, the original's first. */
oo_names oo_inference_outputs(const oo_origin *origin);
bool oo_was_added(const oo_origin *origin, const oo_value *input);

/* The initializers of the step's main graph. */
typedef struct oo_stored_weights {
    oo_values values;
    const oo_tensor **tensors;
} oo_stored_weights;
oo_stored_weights *oo_list_stored_weights(oo_arena *arena, const oo_model *model);
/* Gives the copies the frozen weights that have been bound into the step since `before`. */
void oo_follow_bound_weights(oo_origin *origin, const oo_stored_weights *before);
/* Gives the step and its copies the defaults that the input had beside it. */
void oo_follow_earlier_values(oo_origin *origin, oo_earlier_values values);
bool oo_is_training_step(const oo_graph *graph);
/* A parameter, a buffer or a piece of the optimizer's state. */
bool oo_is_state(const oo_value *value);
