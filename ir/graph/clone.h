/* The one routine that copies nodes: for inlining functions and branches, and for loop bodies. */
#pragma once

#include "ir/graph/model.h"

typedef struct {
    oo_map values; /* original to copy; a value that is not here stands for itself */
    /* When inlining: attribute references take the call's values, else the function's defaults. */
    const oo_node *call;
    const oo_function *function;
} oo_cloner;

/* What a reference in the function's body stands for: the call's, else the default, else NULL. */
const oo_attr *oo_referenced_attr(const oo_node *call, const oo_function *function,
                                  const char *name);

oo_cloner oo_cloner_new(oo_arena *arena);
/* `copy` may be NULL, for an omitted argument. */
void oo_clone_bind(oo_cloner *cloner, const oo_value *original, oo_value *copy);
oo_value *oo_clone_lookup(const oo_cloner *cloner, oo_value *original);

oo_node *oo_clone_node(oo_cloner *cloner, const oo_node *node, oo_graph *into, oo_node *before);
/* Copies the initializers and nodes of `body`, whose inputs the caller has bound. Look up its
 * outputs afterwards. */
void oo_clone_body(oo_cloner *cloner, const oo_graph *body, oo_graph *into, oo_node *before);
/* With its declaration, its role and its default. */
oo_value *oo_clone_input(const oo_value *input, oo_graph *into);
void oo_clone_function(const oo_function *function, oo_model *into);
/* The same model, sharing the tensors. */
oo_model *oo_clone_model(const oo_model *model);
