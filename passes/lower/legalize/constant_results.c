/* An unsupported node that depends on constants alone needs no operator at all. */
#include "ir/eval/evaluate.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/lower/legalize/legalizer.h"
#include "passes/lower/legalize/node_copies.h"
#include "passes/simplify/constant_pool.h"

#include <math.h>

enum {
    MOST_FOLDED_NODES = 64,
    SMALL_BYTES = 1 << 14,
    MOST_BYTES = 1 << 30
};
/* Far above any node's, so that quantised weights stay small wherever a rule can keep them so. */
static const double COST_OF_GROWTH = 1e13;

static oo_value *read_input(const oo_node *node, int index)
{
    return oo_ignores_elements(node, index) ? NULL : oo_input(node, index);
}

static bool has_evident_results(const oo_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !oo_constant(node->outputs[i]))
            return false;
    return node->output_count > 0 && !node->has_subgraphs;
}

/* -1 unless every result can be stored. */
static double result_bytes(const oo_node *node)
{
    double bytes = 0;
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *result = node->outputs[i];
        if (!result)
            continue;
        /* A subgraph's output needs a node, which would be this one again. */
        if (oo_static_count(result) < 0 || result->pinned ||
            (oo_is_plain_copy(node) && node->graph->owner && oo_is_graph_output(result)))
            return -1;
        bytes += (double)oo_static_count(result) * oo_dtype_bits(oo_dtype_of(result)) / 8;
    }
    return bytes;
}

/* The bytes of the constants that it starts from; -1 if it starts from anything else. */
static double source_bytes(const oo_node *node, int *nodes_left)
{
    if (--*nodes_left < 0)
        return -1;
    if (has_evident_results(node))
        return result_bytes(node);
    if (!node->op || !oo_can_evaluate(oo_operator_of(node)))
        return -1;
    double total = 0;
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = read_input(node, i);
        double bytes = 0;
        if (oo_constant(input))
            bytes = (double)oo_constant(input)->size;
        else if (input)
            bytes = input->producer ? source_bytes(input->producer, nodes_left) : -1;
        if (bytes < 0)
            return -1;
        total += bytes;
    }
    return result_bytes(node) < 0 ? -1 : total;
}

double oo_folding_cost(const oo_node *node)
{
    int nodes_left = MOST_FOLDED_NODES;
    double before = source_bytes(node, &nodes_left);
    if (before < 0)
        return INFINITY;
    double after = result_bytes(node);
    if (after > before && after > MOST_BYTES)
        return INFINITY;
    return after <= fmax(before, SMALL_BYTES) ? 0 : COST_OF_GROWTH + after;
}

/* The largest stored tensor that the node's results come from, or `largest` if that is larger. */
static oo_value *origin_of(const oo_node *node, oo_value *largest, int *nodes_left)
{
    for (int i = 0; i < node->input_count; i++) {
        oo_value *input = read_input(node, i);
        if (input && input->initializer && oo_static_count(input) > oo_static_count(largest))
            largest = input;
        else if (input && input->producer && --*nodes_left > 0)
            largest = origin_of(input->producer, largest, nodes_left);
    }
    return largest;
}

static const oo_tensor **evaluate(oo_arena *arena, const oo_node *node)
{
    const oo_tensor **results = OO_NEW_ARRAY(arena, const oo_tensor *, node->output_count);
    const oo_tensor **inputs = OO_NEW_ARRAY(arena, const oo_tensor *, node->input_count);
    bool is_evident = has_evident_results(node);
    for (int i = 0; i < node->input_count; i++) {
        oo_value *input = read_input(node, i);
        inputs[i] = oo_constant(input);
        if (!input || inputs[i] || is_evident)
            continue;
        const oo_tensor **earlier = evaluate(arena, input->producer);
        if (!earlier)
            return NULL;
        inputs[i] = earlier[input->index];
    }
    for (int i = 0; is_evident && i < node->output_count; i++)
        results[i] = oo_constant(node->outputs[i]);
    return is_evident || oo_evaluate_lazily(node, inputs, results) ? results : NULL;
}

bool oo_fold_away(oo_run *run, oo_node *node)
{
    oo_arena *arena = oo_arena_open(run->ctx);
    oo_value *origin = origin_of(node, NULL, &(int){MOST_FOLDED_NODES}), *stored = NULL;
    const oo_tensor **results = evaluate(arena, node);
    if (results) {
        oo_constant_pool pool = {.values = {.arena = arena}};
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] && node->outputs[i]->uses)
                stored = oo_replace_with_constant(&pool, node->outputs[i], results[i], false);
        oo_remove_and_prune(node);
        if (stored && oo_static_count(stored) == oo_static_count(origin))
            oo_inherit_weight_name(stored, origin);
        oo_count_rule(run, "store_constant");
    }
    oo_arena_close(arena);
    return results != NULL;
}

/* A target may want an operand to be a constant, which so far is only computed from constants. */

static oo_node *foldable_source(const oo_node *node, int index)
{
    const oo_value *input = oo_input(node, index);
    bool folds = input && input->producer && !oo_stored_constant(input) && !node->has_subgraphs &&
                 oo_folding_cost(input->producer) == 0;
    return folds ? input->producer : NULL;
}

bool oo_fold_operands(oo_run *run, oo_node *node, bool only_evident)
{
    bool folded = false;
    for (int i = 0; i < node->input_count; i++) {
        oo_node *source =
            only_evident && !oo_constant(oo_input(node, i)) ? NULL : foldable_source(node, i);
        folded |= source && oo_fold_away(run, source);
    }
    return folded;
}

static bool foresee_operands(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_cloner cloner = oo_cloner_new(b->scratch);
    bool folds = false;
    for (int i = 0; i < node->input_count; i++) {
        const oo_node *source = foldable_source(node, i);
        const oo_tensor **results = source ? evaluate(b->scratch, source) : NULL;
        if (results)
            oo_clone_bind(&cloner, oo_input(node, i),
                          oo_build_constant(b, results[oo_input(node, i)->index]));
        folds |= results != NULL;
    }
    if (!folds)
        return false;
    oo_node *twin = oo_build_copy(b, &cloner, node);
    oo_infer_node(twin);
    for (int i = 0; i < node->output_count; i++)
        rewrite->results[i] = twin->outputs[i];
    return true;
}

static const oo_rule foreseeing = {.name = "store_constant", .rewrite = foresee_operands};
const oo_rule *const oo_operand_folding_rule = &foreseeing;
