/* A model that is made for another target, and is to run on onnxruntime all the same. */
#pragma once

#include "ir/graph/model.h"
#include "ir/target/target.h"

/* The context's target, which also works around the faults of onnxruntime. */
const oo_target *oo_with_runtime_quirks(oo_ctx *ctx);

typedef struct {
    oo_ctx *ctx;
    const oo_target *chosen;
    void (*on_warning)(void *user, const oo_diagnostic *warning);
    oo_cleanup cleanup;
} oo_target_pause;

/* Until its cleanup runs, new nodes are built for onnxruntime alone, and nothing warns. */
void oo_pause_target(oo_ctx *ctx, oo_target_pause *pause);

/* The model itself, or a copy in which no BatchNormalization can write over its statistics. */
oo_model *oo_with_protected_statistics(oo_model *model);
/* A copy with the same interface, lowered to what onnxruntime has wherever that can be done. */
oo_model *oo_lowered_for_runtime(oo_model *model);
