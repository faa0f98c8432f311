/* What a model is made of. Read the fields freely; edit them through graph.h and model.h.
 *
 * Nothing is freed before the context is, so a removed node can still be inspected. */
#pragma once

#include "base/map.h"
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

/* What inference has found out about a node of an operator outside the standard. */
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

/* Subgraphs, and types, nest at most this deep, so recursion along nesting is safe. */
enum {
    OO_MAX_NESTING = 64
};

typedef struct {
    const char *domain;
    int64_t version;
} oo_opset;
typedef OO_VEC(oo_opset) oo_opsets;

struct oo_function {
    const char *domain, *name, *overload;
    oo_graph *body;
    OO_VEC(const char *) attr_names; /* those without a default */
    OO_VEC(oo_attr) attr_defaults;
    oo_opsets opsets;
    const oo_notes *notes;
};

/* Strings are NULL where the file had no such field. */
struct oo_model {
    oo_ctx *ctx;
    int64_t ir_version;
    oo_opsets opsets;
    const char *producer_name, *producer_version, *domain;
    int64_t model_version;
    bool has_model_version;
    oo_graph *graph;
    OO_VEC(oo_function *) functions;
    const oo_notes *notes;

    bool has_signature; /* the roles of the inputs and outputs are written to the metadata */
    /* Its inputs' defaults are saved beside it, for a runtime that could not override them. */
    bool keeps_defaults_apart;
    /* The builder needed this default-domain opset; the pass manager raises the model to it. */
    int64_t needed_opset;
    struct oo_sizes *sizes; /* what holds of the inputs' sizes: see ir/infer/sizes.h */
    uint64_t edits;         /* grows with every change */
    uint64_t findings; /* grows whenever inference finds something else of a value than before */
    int known_declarations; /* oo_declaration_count, as of the last inference */
    int bodies_being_built; /* by inference, for declared operators */
    uint32_t value_count, node_count, sort_epoch;
    /* Kept apart from names and notes, so that a walk over a graph reads memory in order. */
    oo_arena *node_arena, *value_arena;
    oo_map function_index;
    struct oo_page *page;      /* the stages recorded for an HTML report */
    oo_values unsaved_weights; /* stripped, and written to no file */

    /* For the public API: the file it came from, its edit count when it was last found valid, and
     * the failure that left it half-edited. */
    const char *file;
    uint64_t settled_edits;
    oo_diagnostic spoiled_by;
};
