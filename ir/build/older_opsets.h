/* Writing a node, given in the newest opset's terms, in an older version's. For the builder. */
#pragma once

#include "ir/build/builder.h"

typedef struct {
    oo_attrs attrs;
    oo_value *const *inputs;
    int input_count, output_count;
} oo_node_request;

/* A node in no list yet, or NULL if that version cannot say it. */
oo_node *oo_spell(oo_builder *b, const oo_schema *schema, oo_node_request request);
/* The request to the letter, unresolved. */
oo_node *oo_spell_literally(oo_builder *b, const char *domain, const char *op_type,
                            oo_node_request request);
/* Sets the attribute to non-negative axes. Before opset 11, Squeeze needs them in order. */
void oo_set_old_axes(oo_node *node, int64_t *axes, int count);
