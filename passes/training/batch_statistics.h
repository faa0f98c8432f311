/* Switching BatchNormalization between running and batch statistics. `layers` lists the nodes in
 * the order in which they run. */
#pragma once

#include "passes/manager/pass.h"

/* The metadata key that marks the biasing of a running variance, for `mode` to take away again. */
#define OO_BIASED_KEY "onnxopt.biased_variance"
/* The name of the node at which a run fails on too small a batch. */
#define OO_TWO_ELEMENTS_GUARD "BatchNormalization needs two elements a channel to train"

/* For layers that use running statistics, in opset 14 or later. Those statistics become buffers,
 * with their new values as mutations. The statistics of `others` do not follow them. */
void oo_use_batch_statistics(oo_run *run, oo_nodes layers, oo_nodes others);
/* For a new statistic that stops being an output of the graph: keeps a runtime from writing it over
 * the old one. Any other value is left alone. */
void oo_protect_statistic(oo_arena *scratch, const oo_value *fresh);
/* Undoes both, and also what an exporter wrote in training mode. The updates of the statistics
 * named in `lowered`, whose layers are decomposed, go too. Those of the nodes in `left` stay. */
void oo_use_running_statistics(oo_run *run, oo_nodes layers, const oo_map *left,
                               const oo_map *lowered);
