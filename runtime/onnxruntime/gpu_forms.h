/* Builds for GPUs hold nodes that the CPU's kernel of the same name loads, and then refuses to run,
 * misreads or only approximates. */
#pragma once

#include "ir/graph/graph.h"

bool oo_is_gpu_form(const oo_node *node);
