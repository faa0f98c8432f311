/* Rewriting a new node, given in the newest opset's terms, in those of the version that its
 * `schema` names. For the builder. */
#pragma once

#include "ir/graph/graph.h"

/* An input that the newest version can do without, or spells in another way. */
typedef struct {
    int index;
    const oo_tensor *tensor; /* NULL for a zero of the first input's type */
} oo_old_operand;
typedef OO_VEC(oo_old_operand) oo_old_operands;

/* The first step: the constants that the caller must give the node. It loses the inputs that they
 * make needless. */
oo_old_operands oo_ask_for_old_operands(oo_arena *scratch, oo_node *node);
/* The second step. False if that version cannot say it. */
bool oo_respell(oo_arena *scratch, oo_node *node);

/* Sets the attribute to non-negative axes. Before opset 11, Squeeze needs them in order. */
void oo_set_old_axes(oo_node *node, int64_t *axes, int count);
