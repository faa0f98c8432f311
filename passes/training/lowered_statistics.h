/* Batch statistics that outlive their BatchNormalization. The nodes of its decomposition inherit
 * the metadata in which it names its running statistics. */
#pragma once

#include "passes/manager/pass.h"

/* These two pass over the nodes in `left`. */
/* Makes every decomposed layer use its running statistics, or refuses. Returns how many there
 * were, and enters the names of the statistics in `switched`. */
int oo_switch_lowered_layers(oo_run *run, const oo_map *left, oo_map *switched);
/* Refuses a model that still takes the variance of a batch for a buffer and for its outputs. */
void oo_refuse_unswitched_layers(const oo_run *run, const oo_map *left);
/* Refuses a model that trains on batch statistics and leaves the running ones as they were. */
void oo_refuse_stale_statistics(const oo_run *run);
