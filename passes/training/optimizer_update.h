/* The arithmetic of the optimizers. */
#pragma once

#include "ir/build/builder.h"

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
} oo_optimizer_settings;

typedef struct {
    oo_value *parameter, *gradient;
    bool decays;
} oo_trained_parameter;

/* Adds the inputs for the learning rate and the state, and an output for each new value. */
void oo_build_updates(oo_builder *b, const oo_optimizer_settings *settings,
                      const oo_trained_parameter *trained, int count);
