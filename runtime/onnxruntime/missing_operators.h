/* Declared operators that the runtime lacks, and its own that have no kernel for the CPU, run as
 * their decompositions. One that it has is left to its kernel, which then checks the decomposition.
 */
#pragma once

#include "ir/graph/model.h"

/* Those found so far. */
typedef OO_VEC(const oo_operator *) oo_missing_operators;

/* Adds what the runtime's refusal of a model says it lacks. False if that is nothing new. */
bool oo_learn_missing_operator(oo_ctx *ctx, oo_missing_operators *missing, const char *refusal);
/* The runtime knows the operator that it refuses, but not in that element type. */
bool oo_says_kernel_is_missing(const char *refusal);
/* Adds every declared operator that has a decomposition. */
void oo_learn_declared_operators(oo_ctx *ctx, oo_missing_operators *missing);
/* Adds those that the model has in a form of gpu_forms.h. */
void oo_learn_gpu_forms(oo_model *model, oo_missing_operators *missing);
/* The model itself if it has none of them; otherwise a copy in which they are decomposed. With
 * `inlines`, its functions are inlined in any case. */
oo_model *oo_without_missing_operators(oo_model *model, const oo_missing_operators *missing,
                                       bool inlines);
/* The runtime does not say which operator it lacks if that lies in a function's body. */
bool oo_may_hide_missing_operator(oo_model *model);
