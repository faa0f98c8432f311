/* What a model remembers of its low-rank adapters, in the metadata of their matrices. */
#pragma once

#include "passes/manager/pass.h"

/* It adds scale * B A to a weight, or to some of the weight's outputs. */
typedef struct {
    oo_value *a, *b;   /* [rank, in] and [out, rank] */
    const char *layer; /* as PEFT names it */
    double alpha;      /* the scale, times the rank */
    /* The float matrix that can take it in, or NULL; and where the first of its outputs lies. */
    oo_value *weight;
    bool outputs_are_rows;
    int64_t offset;
} oo_adapter;
typedef OO_VEC(oo_adapter) oo_adapters;

int64_t oo_adapter_rank(const oo_adapter *adapter);

/* Makes the matrices parameters, and keeps rewrites from them and from the weight. */
void oo_record_adapter(const oo_adapter *adapter);
/* Fails if a record is damaged. */
oo_adapters oo_recorded_adapters(oo_arena *arena, oo_model *model);

/* Leaves the model no parameters but those that are marked as such from now on. */
void oo_freeze_weights(oo_model *model);
/* Makes the adapters plain constants, and undoes the freezing. */
void oo_forget_adapters(oo_model *model, oo_adapters adapters);

/* Fails if the model has its backward pass, which adapters would not be part of. */
void oo_require_forward_graph(const oo_run *run);
/* Its initializer; fails if that was stripped, or its file is missing. */
const oo_tensor *oo_require_data(const oo_run *run, const oo_value *value);
