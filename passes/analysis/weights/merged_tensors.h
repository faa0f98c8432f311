/* The newer exporter stores equal tensors once, and computes equal nodes once. The calls that it
 * records on nodes still tell which of the module's tensors each operand was. */
#pragma once

#include "passes/analysis/weights/exporter_notes.h"

enum {
    OO_LARGEST_MERGED = 1024 /* elements; it compares no larger tensors */
};

/* `use` reads `stored`, or a piece of it. NULL if the file does not say. */
const oo_module_tensor *oo_tensor_meant(const oo_module *module, const oo_value *stored,
                                        const oo_use *use);
/* The operand was a literal that happened to equal the weight, as the scale of a normalization
 * without weights does. */
bool oo_means_literal(const oo_module *module, const oo_use *use);
/* The bias among the arguments of the node's call; or NULL. */
const oo_module_tensor *oo_bias_argument(const oo_module *module, const oo_node *node);
/* The layer's tensor with the same last name as `other`; or NULL. */
const oo_module_tensor *oo_namesake_in(const oo_module *module, const char *layer,
                                       const char *other);
