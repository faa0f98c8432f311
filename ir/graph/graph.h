/* Graphs, nodes and values. Read the fields freely; edit them through these functions, which keep
 * the use lists, the staleness marks and the model's edit count true.
 *
 * Nothing is freed before the context is, so a removed node can still be inspected. */
#pragma once

#include "ir/operators/registry.h"

typedef struct oo_model oo_model;
typedef struct oo_function oo_function;
typedef struct oo_node oo_node;
typedef struct oo_value oo_value;

/* What an input or output is for, as the model's signature says. */
typedef enum {
    OO_ROLE_NONE,
    OO_ROLE_PARAMETER,
    OO_ROLE_BUFFER,
    OO_ROLE_CONSTANT,
    OO_ROLE_USER_INPUT,
    OO_ROLE_SEED,
    OO_ROLE_OPTIMIZER_STATE,
    OO_ROLE_SAVED,
    OO_ROLE_BUFFER_MUTATION,
    OO_ROLE_USER_INPUT_MUTATION,
    OO_ROLE_USER_OUTPUT,
    OO_ROLE_LOSS_OUTPUT,
    OO_ROLE_GRADIENT_TO_PARAMETER,
    OO_ROLE_GRADIENT_TO_USER_INPUT,
    OO_ROLE_PARAMETER_MUTATION,
} oo_role;

/* A declaration: an entry of a graph's inputs, outputs or value_info. */
typedef struct {
    const oo_type *type;
    const oo_notes *notes;
    int order; /* in value_info: the place it had in the file, from 1; 0 for a new entry */
    oo_role role;
    const char *target; /* the name that the signature pairs it with */
} oo_info;

/* A node's input, also from inside a subgraph, or with `node` NULL a graph's output. */
typedef struct oo_use {
    oo_value *value; /* NULL for an omitted input */
    oo_node *node;
    struct oo_use *previous, *next;
} oo_use;

typedef struct {
    oo_use use; /* first, so that a use without a node is one of these */
    oo_graph *graph;
    oo_info info;
} oo_output;

struct oo_value {
    const char *name; /* a label: NULL or repeated until oo_assign_names */
    oo_graph *graph;
    oo_node *producer; /* NULL for inputs and initializers */
    int index;         /* among the producer's outputs */
    uint32_t id;       /* below model->value_count, for side tables */
    oo_use *uses;
    int use_count;
    int output_uses; /* how many of those are graph outputs */
    /* Named by something that the IR does not model, such as training_info: it keeps its name,
     * stays alive and is no constant. */
    bool pinned;

    oo_info *input; /* set if it is a graph input */
    oo_info *info;  /* its value_info entry, which can be stale */
    const oo_tensor *initializer;
    const oo_sparse *sparse_initializer;
    oo_value *previous_initializer, *next_initializer;

    /* What inference has proven. */
    const oo_type *type;
    const oo_tensor *known;        /* a small tensor, in memory, that it always equals */
    const oo_dim *const *contents; /* each element of a small integer or bool tensor */
};

/* What inference has found out about a node of a declared operator. */
typedef struct {
    bool has_types : 1; /* its results' types are more than the model's word */
    bool is_pure : 1, is_random : 1;
} oo_insight;

struct oo_node {
    /* What every walk reads comes first, to share a cache line. */
    oo_node *next;
    /* OO_OP_UNKNOWN for whatever passes must leave alone: see oo_node_resolve. */
    oo_op op;
    bool has_subgraphs;
    bool stale; /* inference has not seen it as it is now; set it with oo_make_stale */
    bool removed;
    oo_insight insight;
    oo_use *inputs;
    oo_value **outputs; /* NULL for an omitted one */
    int input_count, output_count, attr_count;
    uint32_t id; /* below model->node_count */
    oo_graph *graph;
    oo_node *previous;
    const oo_schema *schema;
    oo_attr *attrs;
    const char *op_type, *domain, *overload, *name; /* all but op_type may be NULL */
    const oo_notes *notes;
    uint32_t sort_mark;
};

typedef OO_VEC(oo_value *) oo_values;
typedef OO_VEC(oo_node *) oo_nodes;

struct oo_graph {
    oo_model *model;
    oo_node *owner;        /* of a subgraph */
    oo_function *function; /* of a function's body; see oo_graph_function */
    const char *name;
    oo_node *first, *last; /* in an order that can be run */
    int node_count;
    bool may_nest, may_be_stale; /* false only if no node has subgraphs; or is stale */
    oo_values inputs;
    OO_VEC(oo_output *) outputs;
    oo_value *first_initializer, *last_initializer; /* sparse ones too */
    const oo_notes *notes;
};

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
