/* One BatchNormalization node: its operands, its mode, and the names of its running statistics. */
#pragma once

#include "ir/graph/model.h"

/* Metadata keys of a layer in training mode. Each holds a weight's name, or nothing if the
 * statistic is computed. */
#define OO_RUNNING_MEAN_KEY "onnxopt.running_mean"
#define OO_RUNNING_VARIANCE_KEY "onnxopt.running_var"

/* BatchNormalization's inputs and outputs. */
enum {
    OO_BN_SCALE = 1,
    OO_BN_BIAS,
    OO_BN_MEAN,
    OO_BN_VARIANCE
};
enum {
    OO_BN_NEW_MEAN = 1,
    OO_BN_NEW_VARIANCE
};

bool oo_uses_batch_statistics(const oo_node *layer);
/* `notes` with those names added, for a layer that uses batch statistics. */
const oo_notes *oo_with_statistics_named(const oo_node *layer, const oo_notes *notes);
const oo_notes *oo_without_statistics_named(oo_ctx *ctx, const oo_notes *notes);
