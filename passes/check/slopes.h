/* Comparing a joint graph's gradients with finite differences, by its signature. */
#pragma once

#include "passes/check/findings.h"
#include "passes/check/trial.h"

#define OO_FINITE_DIFFERENCES "finite differences"

bool oo_is_gradient(const oo_output *output);
/* It returns both a loss and gradients. */
bool oo_is_joint(const oo_model *model);
/* Leaves of a joint graph only the outputs that it differentiates, and what they need. */
void oo_keep_objective(oo_model *model);

/* `forward` returns at least the outputs that `joint` differentiates. */
void oo_compare_slopes(oo_check_findings *findings, const oo_program *joint,
                       const oo_program *forward, oo_trial *trial);
