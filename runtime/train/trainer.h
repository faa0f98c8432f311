/* A training step and its state, on onnxruntime. include/onnxopt/trainer.h says what each of these
 * does; the public handle is this object, cast. */
#pragma once

#include "io/weights/safetensors.h"
#include "runtime/train/origin.h"

typedef struct oo_trainer oo_trainer;

/* It lasts until the next call on its trainer. */
typedef struct {
    double loss;
    int64_t labels; /* over how many the loss is the mean, if it has class labels; else negative */
    oo_named_tensors outputs;
    int64_t steps, skipped_steps; /* so far */
} oo_step_result;

/* Once the pipeline that the origin has watched is over. */
oo_trainer *oo_trainer_new(oo_session *session, oo_origin *origin);
void oo_trainer_start(oo_trainer *trainer);

oo_ctx *oo_trainer_ctx(const oo_trainer *trainer);
const oo_origin *oo_trainer_origin(const oo_trainer *trainer);
uint64_t oo_trainer_seed(const oo_trainer *trainer);
/* The inputs that a batch may hold, other than the rate. */
oo_values oo_trainer_data_inputs(const oo_trainer *trainer);
/* One of those that has no default, and that the trainer cannot supply. */
bool oo_trainer_needs_input(const oo_trainer *trainer, const oo_value *input);
/* The one of those that marks the padding of these tokens; or NULL. */
const oo_value *oo_trainer_mask_of(const oo_trainer *trainer, const oo_value *tokens);
/* The input that holds the rate, a float or a double with the optimizer's `lr=` as its default.
 * NULL if the step has none. */
const oo_value *oo_trainer_rate_input(const oo_trainer *trainer);
/* How many steps make one update. */
int64_t oo_trainer_accumulation(const oo_trainer *trainer);
/* Fails, and names the array, if one is unknown or missing, or has a wrong type or shape. It reads
 * no elements. */
void oo_trainer_check_batch(oo_arena *arena, const oo_trainer *trainer, oo_named_tensors batch);
/* Fails if a label or an index in the array for that input is out of range. The array may hold any
 * number of samples, and is read in pieces. `label` names it in the message. */
void oo_trainer_check_range(const oo_trainer *trainer, const oo_value *input, const char *label,
                            const oo_tensor *array);

/* The batch's tensors are in memory. Both make the two checks above. */
oo_step_result oo_trainer_step(oo_trainer *trainer, oo_named_tensors batch);
oo_step_result oo_trainer_evaluate(oo_trainer *trainer, oo_named_tensors batch);

int64_t oo_trainer_skipped_steps(oo_trainer *trainer);
/* The name of a parameter or a buffer that was finite at first, and no longer is; or NULL. */
const char *oo_trainer_find_not_finite(oo_trainer *trainer);
const oo_tensor *oo_trainer_get_state(oo_trainer *trainer, const char *name);
void oo_trainer_set_state(oo_trainer *trainer, oo_named_tensors arrays);
/* Writes the file at once, and syncs it. `note` goes into its metadata, unless its value is NULL.
 */
void oo_trainer_save(oo_trainer *trainer, const char *path, oo_property note);
void oo_trainer_resume(oo_trainer *trainer, const char *path, bool rewritten);
/* Its files join the context's transaction, if there is one. */
void oo_trainer_export(oo_trainer *trainer, const char *path, const char *pipeline,
                       oo_names outputs);
