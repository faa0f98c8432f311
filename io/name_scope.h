/* Name resolution for readers. Within one graph, things may be given in any order, and a name may
 * be read before it is defined, also from a subgraph. Names are kept, not copied. */
#pragma once

#include "ir/graph/model.h"

typedef struct oo_scope oo_scope;

/* One scope for each graph or function body; `outer` is NULL for the outermost. `arena` must live
 * until the outermost scope is closed. */
oo_scope *oo_scope_open(oo_arena *arena, oo_scope *outer, oo_graph *graph);
/* Binds what was read ahead and adds the outputs. The outermost scope fails on undefined names. */
void oo_scope_close(oo_scope *scope);
/* For text: the place that errors about the following calls will name. */
void oo_scope_at(oo_scope *scope, int line, int column);
/* About how many values are to come. */
void oo_scope_expect(oo_scope *scope, int values);

/* Definitions. Each fails if this graph defines the name already, except that an input may also
 * have an initializer. An empty name leaves a node's output omitted. */
oo_value *oo_scope_input(oo_scope *scope, const char *name, oo_info info);
oo_value *oo_scope_initializer(oo_scope *scope, const char *name, const oo_tensor *tensor);
oo_value *oo_scope_sparse_initializer(oo_scope *scope, const char *name, const oo_sparse *sparse);
void oo_scope_define(oo_scope *scope, oo_node *node, int index, const char *name);

/* Uses. These keep no name. An empty one leaves a node's input omitted. */
void oo_scope_read(oo_scope *scope, oo_node *node, int index, const char *name);
void oo_scope_output(oo_scope *scope, const char *name, oo_info info);
/* A value_info entry; this sets its order. One for a value that the graph lacks is dropped. */
void oo_scope_declare(oo_scope *scope, const char *name, oo_info info);
