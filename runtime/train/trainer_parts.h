/* What the files of the trainer share. */
#pragma once

#include "runtime/onnxruntime/ort_engine.h"
#include "runtime/train/batch.h"

typedef struct oo_trainer oo_trainer;

/* A parameter, a buffer or a piece of the optimizer's state. */
typedef struct oo_state {
    const oo_value *input;
    const char *update;               /* the output that is its next value, if it has one */
    const struct oo_state *parameter; /* that the optimizer keeps it for, if any */
    struct oo_state *master;          /* of a parameter in half precision */
    oo_port now;
} oo_state;

/* The step or its forward part, loaded. */
typedef struct {
    OrtSession *session;
    oo_map inputs;
    oo_names results; /* the outputs that go to the caller */
} oo_loaded;

struct oo_trainer {
    oo_ctx *ctx;
    oo_session *session;
    oo_origin *origin;
    oo_engine_settings settings;
    bool returns_outputs;

    oo_feeding *feeding;
    oo_names inference_outputs;
    const char *loss;
    const oo_value *rate;
    oo_state *states;
    int state_count;
    oo_map state_by_name, state_by_update;
    oo_state *skipped_steps; /* NULL if the optimizer does not count them */
    int64_t steps;

    oo_engine *engine;
    bool is_started;
    bool is_busy; /* in a public call, whose handlers must not make another */
    oo_loaded training, evaluation;
    /* What the latest call has made, which its result may point into. */
    oo_arena *latest;
    oo_ports fed, returned;
    oo_named_tensors shown; /* to the caller, who may hand them to the next call */
    oo_cleanup closer;
};

/* Finds the states, the loss and the rate. */
void oo_read_step_roles(oo_trainer *trainer);
/* Starts the trainer if need be, and frees the result of the call before. */
oo_arena *oo_trainer_begin_call(oo_trainer *trainer);
/* Loads the step as it now is. After a failure the old one is still there. */
void oo_trainer_load_step(oo_trainer *trainer);
/* In its full shape. */
const oo_tensor *oo_read_state(oo_arena *arena, const oo_trainer *trainer, const oo_state *state);
