/* Comparing a joint graph's gradients with finite differences, by its signature. */
#pragma once

#include "runtime/check/findings.h"
#include "runtime/check/trial.h"

bool oo_is_gradient(const oo_output *output);
/* It returns both a loss and gradients. */
bool oo_is_joint(const oo_model *model);
/* Leaves of a joint graph only the outputs that it differentiates, and what they need. */
void oo_keep_objective(oo_model *model);

/* The names of the inputs that it has gradients for. */
oo_map oo_gradient_targets(oo_arena *arena, const oo_model *joint);

typedef struct {
    const oo_program *joint;
    const oo_program *forward;  /* returns at least the outputs that `joint` differentiates */
    const oo_program *recorder; /* feeds the steps of `forward` (see smooth_model.h), or NULL */
    bool quantizes;
} oo_slope_programs;

void oo_compare_slopes(oo_check_findings *findings, oo_slope_programs programs, oo_trial *trial);
