/* An embedding's padding_idx and scale_grad_by_freq change its gradient and not its result, so only
 * the exporter's record of the call holds them. */
#pragma once

#include "passes/manager/pass.h"

/* Puts nodes behind each such Gather that keep its result and give PyTorch's gradient, and takes
 * them out again once the backward pass is built. */
void oo_apply_embedding_settings(oo_run *run);
void oo_remove_embedding_settings(oo_run *run);
