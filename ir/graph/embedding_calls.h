/* An embedding's padding_idx and scale_grad_by_freq, from the exporter's record of its call. */
#pragma once

#include "ir/graph/model.h"

/* The metadata key under which PyTorch's newer exporter records the call that a node came from. */
#define OO_CALL_KEY "pkg.torch.onnx.fx_node"

typedef struct {
    int64_t padding_row; /* negative for none */
    bool scales_by_frequency;
    bool is_of_bag; /* whose padding_idx the exporter spells out in nodes */
} oo_embedding_call;

/* The settings of a Gather that came from a call of `embedding` or `embedding_bag`; for any other
 * node, the defaults.
 */
oo_embedding_call oo_embedding_call_of(const oo_node *node);
/* They are not the defaults. They decide the gradient of that very Gather with those very indices,
 * so no simplification may replace it. */
bool oo_has_embedding_settings(const oo_node *node);
