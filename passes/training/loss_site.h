/* What the losses share: the prediction, and the input `target` that goes with it. */
#pragma once

#include "ir/build/builder.h"
#include "passes/manager/pass.h"

typedef struct {
    oo_run *run;
    oo_builder *b;
    oo_map taken;
    const char *name;         /* of the prediction */
    const oo_type *type;      /* its type, with the declared rank where none was inferred */
    const oo_type *described; /* the same with the sizes that are only declared */
    oo_value *wide;           /* the prediction, or its logits, in the type of the computation */
    bool takes_probabilities;
} oo_loss_site;

oo_value *oo_add_loss_target(oo_loss_site *site, const oo_type *type);
/* A target like the prediction, in the type of the computation. Another shape fails the run. */
oo_value *oo_add_float_target(oo_loss_site *site);
/* Over all axes. */
oo_value *oo_build_reduced(oo_builder *b, oo_op op, oo_value *x);
/* It stays finite where a probability has underflowed. */
oo_value *oo_build_log_of_probability(oo_builder *b, oo_value *p);
