/* The arithmetic of the optimizers. */
#pragma once

#include "passes/training/optimizer_state.h"

typedef enum {
    OO_SGD,
    OO_ADAM,
    OO_ADAMW,
    OO_LAMB,
} oo_optimizer_kind;

typedef struct {
    oo_optimizer_kind kind;
    double lr, weight_decay, clip_norm;
    double momentum, dampening;
    bool nesterov;
    double beta1, beta2, eps;
    int64_t accumulate;
    bool skips_nonfinite;
} oo_optimizer_settings;

typedef struct {
    oo_value *parameter, *gradient;
    double rate_factor, decay;
    /* A tied weight that is stored twice has its whole gradient twice. This is the index of the
     * copy that counts, which for other weights is their own. */
    int original;
} oo_trained_parameter;
typedef OO_VEC(oo_trained_parameter) oo_trained_parameters;

typedef struct {
    const oo_optimizer_settings *settings;
    oo_trained_parameters trained;
    oo_step_state state;
    oo_value *lr;
    oo_value *squared_norm; /* of the gradients; NULL until something needs it */
} oo_optimizer;

/* Sets `squared_norm`, in the type of `lr`. */
void oo_build_squared_norm(oo_builder *b, oo_optimizer *optimizer);
/* Adds the state, and a change for each piece of it and each parameter. */
void oo_build_updates(oo_builder *b, oo_optimizer *optimizer);
