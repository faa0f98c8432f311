/* Which of the module's parameters the newer exporter has left out of the file. */
#pragma once

#include "passes/analysis/weights/exporter_notes.h"

typedef struct {
    /* Parameters of the module that nothing in the file stands for. It may not have used them. */
    oo_module_tensors parameters;
    /* The node of a layer that also stands for another, whose parameters are among those. */
    const oo_node *merged_layer;
} oo_absent;

oo_absent oo_find_absent(const oo_module *module, const oo_graph *graph, oo_values stored);
/* The module's tensors that the graph's inputs and those values hold in some form, as keys. */
oo_map oo_held_tensors(const oo_module *module, const oo_graph *graph, oo_values stored);
