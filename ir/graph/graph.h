/* Walking and editing graphs, nodes and values. These functions keep the use lists, the staleness
 * marks and the model's edit count true. */
#pragma once

#include "ir/graph/objects.h"

/* The body may remove the current node, and any before it. */
#define OO_FOR_EACH_NODE(node, graph)                                                              \
    for (oo_node *node = (graph)->first; node; node = oo_next_node(node))
#define OO_FOR_EACH_NODE_REVERSED(node, graph)                                                     \
    for (oo_node *node = (graph)->last; node; node = oo_previous_node(node))
/* The body may redirect or remove the current item, but no other. */
#define OO_FOR_EACH_USE(use, of)                                                                   \
    for (oo_use *use = (of)->uses, *use##_next; use && (use##_next = use->next, true);             \
         use = use##_next)
#define OO_FOR_EACH_INITIALIZER(value, graph)                                                      \
    for (oo_value *value = (graph)->first_initializer, *value##_next;                              \
         value && (value##_next = value->next_initializer, true); value = value##_next)
/* `break` does not leave this one. */
#define OO_FOR_EACH_SUBGRAPH(subgraph, node)                                                       \
    for (int subgraph##_at = 0; (node)->has_subgraphs && oo_subgraph(node, subgraph##_at);         \
         subgraph##_at++)                                                                          \
        for (oo_graph *subgraph = oo_subgraph(node, subgraph##_at); subgraph; subgraph = NULL)

/* Graphs. */

oo_graph *oo_graph_new(oo_model *model, const char *name);
oo_ctx *oo_graph_ctx(const oo_graph *graph);
/* The enclosing graph, and the function that a graph lies in at any depth; or NULL. */
oo_graph *oo_graph_parent(const oo_graph *graph);
oo_function *oo_graph_function(const oo_graph *graph);
/* `inner` is `outer` or lies inside it. */
bool oo_graph_within(const oo_graph *inner, const oo_graph *outer);

/* A value that nothing defines yet. Names are kept, not copied, here and everywhere in the IR. */
oo_value *oo_value_new(oo_graph *graph, const char *name);
/* The value's value_info entry; an empty one is added if it has none. */
oo_info *oo_ensure_info(oo_value *value);
oo_value *oo_add_input(oo_graph *graph, const char *name, const oo_type *type);
/* Appends an initializer or an undefined value to its graph's inputs. */
void oo_make_input(oo_value *value, const oo_type *type);
void oo_remove_input(oo_value *value);
oo_output *oo_add_output(oo_graph *graph, oo_value *value, const oo_type *type);
void oo_remove_output(oo_graph *graph, int index);
/* Below IR 4 this also lists it as an input, as the format requires there. */
oo_value *oo_add_initializer(oo_graph *graph, const char *name, const oo_tensor *tensor);
/* Gives, replaces or with NULL takes away the initializer of a value that has no producer. */
void oo_set_initializer(oo_value *value, const oo_tensor *tensor);
void oo_set_sparse_initializer(oo_value *value, const oo_sparse *sparse);

/* Nodes. */

/* In no graph's list yet, with every input and output omitted, and unresolved. */
oo_node *oo_node_new(oo_graph *graph, const char *domain, const char *op_type, int input_count,
                     int output_count);
/* Puts a new node, or moves one, before `before` or with NULL at the end of `graph`. */
void oo_node_insert(oo_graph *graph, oo_node *node, oo_node *before);
/* Its outputs must have no uses left, or be removed next. */
void oo_node_remove(oo_node *node);
/* These grow the node as needed. */
void oo_set_input(oo_node *node, int index, oo_value *value);
void oo_set_output(oo_node *node, int index, oo_value *value);
/* Output `index`, made now if it was omitted. */
oo_value *oo_ensure_output(oo_node *node, int index);
/* Drops omitted inputs and outputs from the end. */
void oo_node_trim(oo_node *node);
void oo_set_attr(oo_node *node, oo_attr attr);
void oo_remove_attr(oo_node *node, const char *name);

/* NULL if omitted or past the end. */
static inline oo_value *oo_input(const oo_node *node, int index)
{
    return index < node->input_count ? node->inputs[index].value : NULL;
}

static inline oo_value *oo_result(const oo_node *node, int index)
{
    return index < node->output_count ? node->outputs[index] : NULL;
}

/* Neighbours that are still in the graph, also of a node that is not. */
static inline oo_node *oo_next_node(const oo_node *node)
{
    oo_node *next = node->next;
    while (next && next->removed)
        next = next->next;
    return next;
}

static inline oo_node *oo_previous_node(const oo_node *node)
{
    oo_node *previous = node->previous;
    while (previous && previous->removed)
        previous = previous->previous;
    return previous;
}

/* The node alone, not those that hold its graph. */
static inline void oo_make_stale(oo_node *node)
{
    node->stale = node->graph->may_be_stale = true;
}

oo_ctx *oo_node_ctx(const oo_node *node);
/* Only what the node itself carries; see operand.h for defaults. */
const oo_attr *oo_find_attr(const oo_node *node, const char *name);
/* The metadata key by which a backward node names its forward node, and the name that it uses: the
 * node's own, else its first output's, else NULL. */
#define OO_FORWARD_KEY "onnxopt.forward"
const char *oo_node_handle(const oo_node *node);
/* Counts through all graph attributes; NULL past the last. */
oo_graph *oo_subgraph(const oo_node *node, int index);

/* Values. */

void oo_redirect_use(oo_use *use, oo_value *value);
/* Makes its users stale, after what is known about it changed. */
void oo_touch_users(oo_value *value);
bool oo_is_graph_output(const oo_value *value);
/* The producer, if it is that operator. Accepts NULL. */
oo_node *oo_produced_by(const oo_value *value, oo_op op);
