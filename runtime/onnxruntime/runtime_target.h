/* A model that is made for another target, and is to run on onnxruntime all the same. */
#pragma once

#include "ir/target/target.h"

/* The context's target, which also works around the faults of onnxruntime. */
const oo_target *oo_with_runtime_quirks(oo_ctx *ctx);

typedef struct {
    oo_ctx *ctx;
    const oo_target *chosen;
    oo_cleanup cleanup;
} oo_target_pause;

/* Until its cleanup runs, new nodes are built for onnxruntime alone. */
void oo_pause_target(oo_ctx *ctx, oo_target_pause *pause);
