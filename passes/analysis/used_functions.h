/* Which local functions, and which domains, a model still needs. */
#pragma once

#include "ir/graph/model.h"

/* The metadata key by which a function names the one that computes its gradient, as DOMAIN.NAME. */
#define OO_BACKWARD_KEY "onnxopt.backward"

/* A set of functions, in order of addition. Start one with oo_function_set_new. */
typedef struct {
    oo_map members;
    OO_VEC(oo_function *) list;
} oo_function_set;

oo_function_set oo_function_set_new(oo_arena *arena);
void oo_function_set_add(oo_function_set *set, oo_function *function);
bool oo_function_set_has(const oo_function_set *set, const oo_function *function);

/* DOMAIN.NAME */
const char *oo_function_name(oo_arena *arena, const oo_function *function);
/* The function that this one's OO_BACKWARD_KEY names; NULL without the key, or without that. */
oo_function *oo_backward_function(const oo_model *model, const oo_function *function);

/* Visits the body, the graphs among the attribute defaults, and the graphs inside those. */
void oo_visit_function(oo_function *function, oo_graph_visitor *visit, void *argument);

/* Removes the functions that neither the main graph nor those in `needed` lead to, and adds the
 * others to `needed`. Returns how many went. */
int oo_remove_unused_functions(oo_model *model, oo_function_set *needed);
/* The default domain always stays. Returns how many went. */
int oo_remove_unused_imports(oo_model *model);
