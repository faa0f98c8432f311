/* Wrappers put a prefix such as "module." before the names in a checkpoint, or in a model. */
#pragma once

#include "io/weights/safetensors.h"
#include "passes/analysis/weights/exporter_notes.h"

typedef struct {
    const char *removed, *added; /* from and to the file's names; either may be empty */
    const char *rival;           /* another prefix that fits as many names; or NULL */
} oo_prefix_change;

/* The change that makes the most of the file's names `known` ones; none if some are as they stand.
 * Apart from those of PyTorch's wrappers, a prefix is either removed or added, but never exchanged:
 * an encoder's weights are not a decoder's. */
oo_prefix_change oo_find_prefix_change(oo_arena *arena, oo_named_tensors file, oo_names known);
const char *oo_change_prefix(oo_arena *arena, oo_prefix_change change, const char *name);
