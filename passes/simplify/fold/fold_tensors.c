/* Finds the tensors that nodes always produce, and puts initializers in their place. */
#include "ir/eval/evaluate.h"
#include "ir/graph/edit.h"
#include "ir/graph/embedding_calls.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/weight_marks.h"
#include "passes/simplify/fold/fold.h"

static oo_candidate *noted(const oo_folder *folder, const oo_node *node)
{
    return node && !node->removed ? oo_map_get_pointer(&folder->candidate_of_node, node) : NULL;
}

oo_candidate *oo_find_candidate(const oo_folder *folder, const oo_node *node)
{
    oo_candidate *candidate = noted(folder, node);
    return candidate && candidate->results ? candidate : NULL;
}

const oo_tensor *oo_foreseen_constant(const oo_folder *folder, const oo_value *value)
{
    const oo_candidate *candidate = value ? oo_find_candidate(folder, value->producer) : NULL;
    return candidate ? candidate->results[value->index] : oo_constant(value);
}

/* NULL where the node does not read the input's elements. */
static oo_value *read_input(const oo_node *node, int index)
{
    return oo_ignores_elements(node, index) ? NULL : oo_input(node, index);
}

static bool expands_narrow_weight(const oo_folder *folder, const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = read_input(node, i);
        const oo_candidate *before = input ? noted(folder, input->producer) : NULL;
        if (before && !before->results && oo_constant(oo_result(node, 0)))
            return true;
    }
    if (node->op != OO_OP_Cast && node->op != OO_OP_CastLike && node->op != OO_OP_Unpack)
        return false;
    const oo_tensor *tensor = oo_foreseen_constant(folder, oo_input(node, 0));
    if (node->op == OO_OP_Unpack)
        return tensor && tensor->count > OO_TINY_TENSOR;
    return tensor && oo_widens_weight(tensor, oo_dtype_of(oo_result(node, 0)));
}

static bool reads_only_constants(const oo_folder *folder, const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (read_input(node, i) && !oo_foreseen_constant(folder, oo_input(node, i)))
            return false;
    return true;
}

static bool has_known_results(const oo_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->uses && !node->outputs[i]->known)
            return false;
    return true;
}

static const oo_tensor **find_results(oo_folder *folder, const oo_node *node)
{
    bool known = has_known_results(node);
    if (!known && !(reads_only_constants(folder, node) && oo_can_evaluate(oo_operator_of(node))))
        return NULL;
    const oo_tensor **results = OO_NEW_ARRAY(folder->arena, const oo_tensor *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        results[i] = node->outputs[i] ? node->outputs[i]->known : NULL;
    if (known)
        return results;
    const oo_tensor **inputs = OO_NEW_ARRAY(folder->arena, const oo_tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = oo_foreseen_constant(folder, read_input(node, i));
    return oo_may_fit_budget(folder, node, inputs) && oo_evaluate_lazily(node, inputs, results)
               ? results
               : NULL;
}

/* Under the name of its indices or of a statistic, a weight would not be trained. */
static int64_t claim_to_name(const oo_value *source)
{
    if (!source || !source->name)
        return 0;
    int64_t floats_first = oo_dtype_is_float(oo_dtype_of(source)) ? INT64_C(1) << 62 : 0;
    return floats_first + 2 * oo_static_count(source) + !oo_is_known_statistic(source);
}

static bool cuts(const oo_node *node)
{
    return node->op == OO_OP_Slice || node->op == OO_OP_Split ||
           (node->op == OO_OP_Gather && oo_rank(oo_input(node, 1)) == 0);
}

static void trace_sources(const oo_folder *folder, oo_candidate *candidate)
{
    for (int i = 0; i < candidate->node->input_count; i++) {
        oo_value *source = read_input(candidate->node, i);
        const oo_tensor *stored = oo_stored_constant(source);
        const oo_candidate *before = source ? oo_find_candidate(folder, source->producer) : NULL;
        if (before)
            source = before->origin;
        else if (!stored || (oo_is_plain_constant(stored) && stored->count <= OO_SMALL_TENSOR))
            continue;
        candidate->from_weight |= before ? before->from_weight : oo_is_matrix_weight(stored);
        if (claim_to_name(source) > claim_to_name(candidate->origin)) {
            candidate->origin = source;
            candidate->is_part = cuts(candidate->node) || (before && before->is_part);
        }
    }
}

typedef struct {
    oo_value *old, *origin, *fresh;
    const oo_tensor *tensor;
    const char *whole; /* the origin's name, if the tensor is a part of it */
} replacement;

/* Only one part inherits the name. The others need one that shows the same descent. */
static void name_part(oo_folder *folder, const replacement *item)
{
    if (!item->whole || item->fresh->name == item->whole || oo_is_graph_output(item->fresh) ||
        !oo_dtype_is_differentiable(item->tensor->dtype))
        return;
    void **slot = oo_map_name_slot(&folder->part_counts, item->whole);
    if (!*slot)
        *slot = OO_NEW(folder->part_counts.arena, int);
    item->fresh->name =
        oo_format(folder->run->ctx->arena, "%s" OO_PART_INFIX "%d", item->whole, ++*(int *)*slot);
}

void oo_fold_candidates(oo_folder *folder, oo_candidate *const *candidates, int count)
{
    oo_arena *scratch = oo_arena_open(folder->run->ctx);
    OO_VEC(replacement) list = {0};
    for (int i = 0; i < count; i++)
        for (int k = 0; k < candidates[i]->node->output_count; k++) {
            oo_value *old = candidates[i]->node->outputs[k];
            const char *whole = candidates[i]->is_part ? candidates[i]->origin->name : NULL;
            if (old && oo_is_needed(folder, old))
                OO_PUSH(scratch, &list,
                        (replacement){.old = old,
                                      .origin = candidates[i]->origin,
                                      .tensor = candidates[i]->results[k],
                                      .whole = whole});
        }
    for (int i = 0; i < list.count; i++) {
        replacement *item = &list.items[i];
        item->fresh = oo_replace_with_constant(&folder->pool, item->old, item->tensor,
                                               oo_is_plain_constant(item->tensor));
    }
    for (int i = count - 1; i >= 0; i--) {
        oo_count_rule(folder->run, oo_fold_rule_names[candidates[i]->rule]);
        oo_remove_and_prune(candidates[i]->node);
    }
    for (int i = 0; i < list.count; i++) {
        const replacement *item = &list.items[i];
        bool is_shape =
            oo_is_plain_constant(item->tensor) && item->tensor->count <= OO_SMALL_TENSOR;
        if (item->fresh->initializer != item->tensor || is_shape)
            continue;
        oo_inherit_weight_name(item->fresh, item->origin);
        name_part(folder, item);
    }
    oo_arena_close(scratch);
}

/* A node that must stay, such as a Split or an If, can still have some results that are known. */
static void fold_known_outputs(oo_folder *folder, const oo_node *node)
{
    for (int i = 0; i < node->output_count && !folder->skipped[OO_FOLD_SHAPE]; i++) {
        oo_value *value = node->outputs[i];
        if (value && value->uses && value->known && value->known->count <= OO_TINY_TENSOR &&
            !oo_is_graph_output(value)) {
            oo_replace_with_constant(&folder->pool, value, value->known,
                                     oo_is_plain_constant(value->known));
            oo_count_rule(folder->run, oo_fold_rule_names[OO_FOLD_SHAPE]);
        }
    }
}

static void fold_identity(oo_folder *folder, oo_node *node)
{
    oo_value *constant = oo_input(node, 0);
    if (folder->skipped[OO_FOLD_CONSTANT] || !oo_replaces_freely(node->outputs[0], constant))
        return;
    oo_replace_node(node, &constant, 1);
    oo_count_rule(folder->run, oo_fold_rule_names[OO_FOLD_CONSTANT]);
}

static bool can_be_replaced(const oo_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->pinned)
            return false;
    return node->op != OO_OP_Constant && node->output_count > 0 && !oo_has_embedding_settings(node);
}

static void note(oo_folder *folder, oo_candidate candidate)
{
    oo_candidate *copy = oo_memdup(folder->arena, &candidate, sizeof candidate);
    *oo_map_pointer_slot(&folder->candidate_of_node, candidate.node) = copy;
    if (candidate.results)
        OO_PUSH(folder->run->scratch, &folder->candidates, copy);
}

void oo_fold_values(oo_folder *folder, oo_node *node)
{
    if (!can_be_replaced(node))
        return;
    if (oo_is_plain_copy(node) && oo_stored_constant(oo_input(node, 0))) {
        fold_identity(folder, node);
        return;
    }
    oo_candidate candidate = {.node = node, .rule = OO_FOLD_CONSTANT};
    if (expands_narrow_weight(folder, node)) {
        note(folder, candidate);
        return;
    }
    if (!oo_foreseen_constant(folder, oo_input(node, 0)) || !reads_only_constants(folder, node))
        candidate.rule = OO_FOLD_SHAPE;
    if (folder->skipped[candidate.rule])
        return;
    candidate.results = find_results(folder, node);
    if (!candidate.results) {
        fold_known_outputs(folder, node);
        return;
    }
    trace_sources(folder, &candidate);
    if (oo_folds_for_free(&candidate))
        oo_fold_candidates(folder, (oo_candidate *[]){&candidate}, 1);
    else
        note(folder, candidate);
}
