/* Computes once what a model computes several times. */
#include "ir/graph/edit.h"
#include "ir/graph/embedding_calls.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/parameters.h"
#include "passes/manager/pass.h"

enum {
    LARGEST_MERGED_CONSTANT = 1024, /* bytes; larger ones are weights, and are not read */
    MAX_COMPARISONS = 8,            /* for one node, among those with its key */
};

enum {
    COMMON_NODE,
    EQUAL_CONSTANT
};
static const char *const rule_names[] = {"common_node", "equal_constant", NULL};

typedef struct candidate {
    oo_node *node;
    struct candidate *older;
} candidate;

/* Graphs are walked in order, so whatever the tables hold from an enclosing graph is defined. */
typedef struct {
    oo_run *run;
    bool merges_nodes, merges_constants;
    const oo_role *roles;
    oo_map nodes, constants;
    oo_buffer key;
} merger;

/* Parameters and buffers will change, each in its own way. */
static bool has_identity(const merger *state, const oo_value *value)
{
    return value && oo_stored_tensor(value) && state->roles[value->id];
}

static void append_tensor_key(merger *state, const oo_tensor *stored)
{
    oo_buffer *key = &state->key;
    const oo_tensor *tensor = oo_tensor_load(state->run->scratch, stored);
    oo_append(key, &tensor->dtype, sizeof tensor->dtype);
    oo_append(key, &tensor->rank, sizeof tensor->rank);
    oo_append(key, tensor->dims, (size_t)tensor->rank * sizeof *tensor->dims);
    oo_append(key, tensor->data, tensor->size);
}

static void merge_constant(merger *state, oo_value *value)
{
    const oo_tensor *tensor = oo_stored_constant(value);
    if (!state->merges_constants || !tensor || tensor->size > LARGEST_MERGED_CONSTANT ||
        oo_dtype_bits(tensor->dtype) == 0 || has_identity(state, value) || !value->uses ||
        !oo_tensor_available(state->run->ctx, tensor))
        return;
    /* Its readers decide whether such an initializer is a parameter, so it gains no others. */
    bool classified = !value->producer && value->graph == state->run->model->graph &&
                      tensor->rank > 0 && oo_dtype_is_differentiable(tensor->dtype);
    state->key.size = 0;
    oo_append(&state->key, &classified, sizeof classified);
    append_tensor_key(state, tensor);

    void **slot = oo_map_slot(&state->constants, state->key.data, state->key.size);
    oo_value *first = *slot;
    if (!first || !oo_graph_within(value->graph, first->graph)) {
        *slot = value;
    } else if (!oo_is_graph_output(value)) {
        oo_replace_value(value, first);
        oo_prune_value(value);
        oo_count_rule(state->run, rule_names[EQUAL_CONSTANT]);
    }
}

static bool is_mergeable(const merger *state, const oo_node *node)
{
    /* Runtimes fuse each quantization with its own neighbours. */
    if (node->op == OO_OP_QuantizeLinear || node->op == OO_OP_DequantizeLinear)
        return false;
    /* This is how an exporter stores a second parameter that is equal to the first. */
    if (node->op == OO_OP_Identity && has_identity(state, oo_input(node, 0)))
        return false;
    return state->merges_nodes && !node->has_subgraphs && oo_node_is_pure(node);
}

/* An output that must keep its name becomes an Identity, which every opset has for most
 * tensors. */
static bool gains_from_merging(const oo_node *node, const oo_node *first)
{
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *output = node->outputs[i];
        if (output && !oo_replaces_freely(output, first->outputs[i]) &&
            (node->op == OO_OP_Identity || node->output_count > 1 || !oo_dtype_of(output) ||
             oo_is_copied_by_cast(output)))
            return false;
    }
    return true;
}

/* Equal lookups have different gradients if their embeddings' settings differ. */
static bool have_same_settings(const oo_node *a, const oo_node *b)
{
    oo_embedding_call left = oo_embedding_call_of(a), right = oo_embedding_call_of(b);
    return left.padding_row == right.padding_row &&
           left.scales_by_frequency == right.scales_by_frequency;
}

static void merge_node(merger *state, oo_node *node)
{
    state->key.size = 0;
    oo_node_key(&state->key, node);
    void **slot = oo_map_slot(&state->nodes, state->key.data, state->key.size);
    candidate *newest = *slot;
    while (newest && !oo_graph_within(node->graph, newest->node->graph))
        newest = newest->older;
    *slot = newest;

    const candidate *other = newest;
    for (int i = 0; other && i < MAX_COMPARISONS; i++, other = other->older) {
        const oo_node *first = other->node;
        if (!first->removed && oo_nodes_equivalent(node, first) &&
            have_same_settings(node, first) && gains_from_merging(node, first)) {
            oo_replace_node(node, first->outputs, first->output_count);
            oo_count_rule(state->run, rule_names[COMMON_NODE]);
            return;
        }
    }
    candidate *entry = OO_NEW(state->run->scratch, candidate);
    *entry = (candidate){node, newest};
    *slot = entry;
}

static void merge_graph(merger *state, oo_graph *graph)
{
    OO_FOR_EACH_INITIALIZER (value, graph)
        merge_constant(state, value);
    OO_FOR_EACH_NODE (node, graph) {
        if (node->op == OO_OP_Constant)
            merge_constant(state, node->outputs[0]);
        else if (is_mergeable(state, node))
            merge_node(state, node);
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            merge_graph(state, subgraph);
    }
}

static void run_cse(oo_run *run)
{
    oo_model *model = run->model;
    merger state = {
        .run = run,
        .merges_nodes = !oo_is_skipped(run, rule_names[COMMON_NODE]),
        .merges_constants = !oo_is_skipped(run, rule_names[EQUAL_CONSTANT]),
        .roles = oo_classify_weights(run->scratch, model),
        .nodes = {.arena = run->scratch, .expected = model->graph->node_count},
        .constants.arena = run->scratch,
        .key.arena = run->scratch,
    };
    merge_graph(&state, model->graph);
    for (int i = 0; i < model->functions.count; i++)
        merge_graph(&state, model->functions.items[i]->body);
}

static const oo_option options[] = {
    {"skip", OO_OPTION_NAME, "a rule to leave out", .repeats = true},
    {0},
};

const oo_pass oo_pass_cse = {
    .name = "cse",
    .summary = "merge nodes that compute the same value, and equal small constants",
    .details = "A subgraph reuses what the graphs around it have computed. Parameters, random "
               "operators, undeclared operators and quantization nodes are never merged.",
    .options = options,
    .run = run_cse,
    .weights = OO_REWRITES_WEIGHTS,
    .rules = rule_names,
};
