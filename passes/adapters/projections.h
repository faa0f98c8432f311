/* Finding the nodes that multiply by a weight matrix, however the matrix is stored. */
#pragma once

#include "passes/analysis/parameters.h"

typedef struct {
    oo_node *node;
    int operand; /* the matrix's; the input is the other of the first two */
    /* The matrix before any Transpose, Cast or Identity, and the largest tensor that it comes from.
     */
    oo_value *matrix, *weight;
    bool outputs_are_rows; /* of `matrix` */
    int64_t in, out;
    double factor; /* by which the node multiplies the product */
    /* The product in real numbers, with its bias if that comes next; NULL if no value holds it. */
    oo_value *result;
    const oo_value *bias; /* or NULL */
    const char *obstacle; /* why it cannot be adapted, or NULL */
} oo_projection;
typedef OO_VEC(oo_projection) oo_projections;

/* In the order in which they run, at any depth, but not in functions. */
oo_projections oo_find_projections(oo_arena *arena, oo_model *model);
/* False if the node is none. */
bool oo_as_projection(oo_arena *arena, oo_node *node, oo_projection *found);

/* No input of the model bears on it. */
bool oo_is_made_of_weights(oo_value *value);
/* Its only reader, apart from those of its shape; or NULL. */
oo_node *oo_sole_reader(const oo_value *value);
/* How many nodes and outputs read its elements, through the copies that a projection looks past. */
int oo_count_readers(oo_arena *arena, oo_value *weight);
