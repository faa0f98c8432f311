/* Telling probabilities from logits, by the operators that made them. */
#pragma once

#include "ir/graph/model.h"

/* The z of exp(z) / sum(exp(z)) or of z - log(sum(exp(z))), and that sum; NULL for other nodes. */
oo_value *oo_spelled_softmax(const oo_node *node, const oo_node **sum);
/* The z of 1 / (1 + exp(z)), or NULL. */
oo_value *oo_spelled_sigmoid(const oo_node *node);

/* The node whose probabilities the value holds, if they were since only moved, bounded, masked,
 * mixed or the like; else NULL. It looks into functions and subgraphs. */
const oo_node *oo_source_of_probabilities(oo_arena *scratch, const oo_value *value);
/* The same, also where they were combined with a float input that may or may not be a mask. */
const oo_node *oo_possible_source_of_probabilities(oo_arena *scratch, const oo_value *value);
