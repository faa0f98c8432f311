/* What the parts of a check share. A stage is the model after so many steps of the pipeline. It is
 * made anew from the input, because saving a model names its values, and that must not change what
 * the pipeline writes. */
#pragma once

#include "passes/manager/pipeline.h"
#include "runtime/check/check_record.h"
#include "runtime/check/trial.h"

typedef struct {
    oo_ctx *ctx;
    oo_arena *arena;
    oo_session *session;
    const oo_pipeline *pipeline;
    oo_check *check;
    const oo_model *result; /* of the whole pipeline, which knows what the user assumes */
    OO_VEC(oo_trial *) trials;
} oo_bench;

oo_model *oo_load_stage(const oo_bench *bench, int stage);
/* Runs the steps from stage `from` to stage `to`. */
void oo_advance(const oo_bench *bench, oo_model *model, int from, int to);

/* Finds inputs on which the program of that stage runs, and which `next` accepts too. */
void oo_choose_trials(oo_bench *bench, int stage, const oo_program *program, const oo_model *next);
/* The reason for a failure, with what is unusual about the trial, which may be NULL. */
const char *oo_on_inputs(const oo_bench *bench, const oo_trial *trial, const char *why);
_Noreturn void oo_fail_unrunnable(const oo_bench *bench, int stage, const char *why);

/* On that trial, the runtime gives some reduction of that stage another shape than it must have. */
bool oo_runtime_reduces_wrongly(const oo_bench *bench, int stage, oo_trial *trial);
#define OO_REDUCES_WRONGLY "onnxruntime reduces an empty tensor over the wrong axes"
/* Takes a trial at an edge out of the rest of the check, and notes that in the report. */
void oo_give_up_trial(oo_bench *bench, oo_trial *trial, const char *why);

/* Each fails with the pass and the rule at fault. `result` is the model of stage `to`. */
void oo_check_results(oo_bench *bench, int from, int to, oo_model *result);
void oo_check_gradients(oo_bench *bench, int stage);

typedef enum {
    OO_KEEPS_ALL,
    OO_ADDS_TO_INTERFACE, /* under names that inner values may have had */
    OO_CHANGES_INTERFACE,
    OO_CHANGES_RESULTS
} oo_effect;

bool oo_is_joint_step(const oo_bench *bench, int step);
/* What the step is meant to do to a model. */
oo_effect oo_effect_of(const oo_step *step);
