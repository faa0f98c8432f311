/* Building If and counted Loop nodes. Give the graphs their outputs with oo_build_output. */
#pragma once

#include "ir/build/builder.h"

typedef struct {
    oo_builder *outer;
    oo_builder yes, no;
} oo_choice;

oo_choice oo_if_begin(oo_builder *outer);
oo_node *oo_if_end(oo_choice *choice, oo_value *condition);

/* The body's outputs are the next carried values, in order, and then those to be stacked. */
typedef struct {
    oo_builder *outer;
    oo_builder body;
    oo_value *index;
    oo_values inputs; /* of the node */
} oo_counted_loop;

oo_counted_loop oo_loop_begin(oo_builder *outer, const char *name);
/* The body's input for a value that starts as `initial`. `type` holds in every iteration. */
oo_value *oo_loop_carry(oo_counted_loop *loop, oo_value *initial, const oo_type *type);
/* The same for a sequence, whose items may have any shape. */
oo_value *oo_loop_carry_sequence(oo_counted_loop *loop, oo_value *initial);
oo_node *oo_loop_end(oo_counted_loop *loop, oo_value *trips);
/* Whether the node is a Loop that only its count ends. */
bool oo_loop_never_breaks(const oo_node *loop);

/* Commits a subgraph's builder, or hands its failure to the outer one. */
void oo_close_subgraph(oo_builder *outer, oo_builder *inner);

bool oo_is_sequence(const oo_value *value);
bool oo_is_optional(const oo_value *value);
/* Of a tensor, or of the tensors in a container. */
oo_dtype oo_innermost_dtype(const oo_value *value);
oo_value *oo_build_empty_sequence(oo_builder *b, oo_dtype dtype);
/* A constant with no elements, unless its rank is 0, to fill a place that will not be read. */
oo_value *oo_build_dummy(oo_builder *b, const oo_value *like);
