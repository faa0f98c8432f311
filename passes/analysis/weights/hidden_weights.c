#include "passes/analysis/weights/hidden_weights.h"

#include "ir/build/builder.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/weight_marks.h"
#include "ir/infer/infer.h"
#include "passes/analysis/weights/absent_parameters.h"
#include "passes/analysis/weights/exporter_folds.h"
#include "passes/analysis/weights/folded_masks.h"
#include "passes/analysis/weights/merged_tensors.h"

#include <string.h>

typedef struct {
    oo_arena *arena;
    const oo_weight_survey *survey;
    oo_map names;   /* of all values */
    oo_map present; /* the module's tensors that the model holds in some form */
    oo_map by_origin;
    oo_hidden_weights found;
} search;

static oo_hidden_weight *add(search *s, oo_hidden_weight weight)
{
    oo_hidden_weight *copy = oo_memdup(s->arena, &weight, sizeof weight);
    OO_PUSH(s->arena, &s->found, copy);
    return copy;
}

static const char *claim(search *s, const char *name)
{
    return oo_claim_name(&s->names, name, s->survey->stored.items[0]);
}

/* In subgraphs and Constant nodes. */

static void find_inside(search *s, oo_value *value, unsigned ways)
{
    oo_hiding how = value->producer ? OO_HIDDEN_IN_NODE : OO_HIDDEN_NESTED;
    bool is_in_main_graph = !value->graph->owner;
    if (!(ways & how) || !s->survey->kinds[value->id] || value->pinned ||
        oo_is_merged_alias(value->producer) ||
        (is_in_main_graph && (!value->producer || oo_is_graph_output(value))))
        return;
    const char *name = value->name;
    if (oo_map_get_name(&s->names, name) != value) /* sibling graphs may share names */
        name = claim(s, oo_format(s->arena, "%s.%s",
                                  value->graph->name ? value->graph->name : "subgraph", name));
    add(s, (oo_hidden_weight){how, name, oo_stored_tensor(value), .stored = value});
}

/* Behind an Identity. */

/* The TorchScript exporter numbers the further calls of a module: query_1 after query. */
static bool is_later_call(const char *first, const char *later)
{
    while (*first || *later) {
        if ((!*first || *first == '.') && *later == '_' && strspn(later + 1, "0123456789"))
            later += 1 + strspn(later + 1, "0123456789");
        else if (*first++ != *later++)
            return false;
    }
    return true;
}

/* The exporter also writes an alias for each further call of one layer. */
static bool is_shared_layer(oo_arena *arena, const oo_value *alias)
{
    const oo_use *use = oo_final_use(alias);
    const char *layer = use && oo_has_made_up_name(alias) ? oo_layer_of(arena, use->node) : NULL;
    OO_FOR_EACH_USE (other, oo_input(alias->producer, 0)) {
        if (!layer || !other->node)
            continue;
        const oo_use *read =
            oo_is_merged_alias(other->node) ? oo_final_use(oo_result(other->node, 0)) : other;
        const char *first = read ? oo_layer_of(arena, read->node) : NULL;
        if (first && strcmp(first, layer) != 0 && is_later_call(first, layer))
            return true;
    }
    return false;
}

static void find_alias(search *s, oo_value *value)
{
    if (s->survey->kinds[value->id] && oo_is_merged_alias(value->producer) && !value->pinned &&
        !is_shared_layer(s->arena, value))
        add(s, (oo_hidden_weight){OO_HIDDEN_ALIAS, value->name, oo_stored_tensor(value),
                                  .stored = value});
}

/* Merged or dropped by the newer exporter's optimiser. */

static void note_merged_use(search *s, oo_value *stored, oo_use *use,
                            const oo_module_tensor *origin)
{
    const void *key[] = {stored, origin};
    void **slot = oo_map_slot(&s->by_origin, (const void *)key, sizeof key);
    if (!*slot) {
        /* A folded one may have another layout than the module's, so it cannot have that name. */
        const char *name = origin ? origin->name : stored->name;
        if (origin && oo_is_folded(stored))
            name = oo_format(s->arena, "%s.folded", name);
        *slot = add(s, (oo_hidden_weight){OO_HIDDEN_MERGED, claim(s, name), stored->initializer,
                                          .stored = stored, .origin = origin});
    }
    OO_PUSH(s->arena, &((oo_hidden_weight *)*slot)->uses, use);
}

/* The exporter cuts attention's matrix with a Split that names no call, and which layers share. */
static bool leads_to_calls(const oo_use *use, const oo_value *stored)
{
    return use->value == stored
               ? use->node->op == OO_OP_Split && use == &use->node->inputs[0]
               : use->node->op == OO_OP_Transpose && use->value->producer->op == OO_OP_Split;
}

/* `value` is `stored` or a piece of it. */
static void find_merged_uses(search *s, oo_value *stored, oo_value *value)
{
    const oo_module *module = &s->survey->module;
    oo_weight_kind kind = s->survey->kinds[stored->id];
    OO_FOR_EACH_USE (use, value) {
        if (!use->node || oo_role_of_use(use) == OO_OPERAND_UNREAD)
            continue;
        if (leads_to_calls(use, stored) && !oo_called_with(module, use->node).count) {
            for (int i = 0; i < use->node->output_count; i++)
                if (use->node->outputs[i])
                    find_merged_uses(s, stored, use->node->outputs[i]);
        } else if (oo_means_literal(module, use)) {
            if (oo_is_learnt(kind) || kind == OO_WEIGHT_BUFFER)
                note_merged_use(s, stored, use, NULL);
        } else {
            const oo_module_tensor *origin = oo_tensor_meant(module, stored, use);
            if (origin && !oo_map_get_pointer(&s->present, origin))
                note_merged_use(s, stored, use, origin);
        }
    }
}

static void find_merged(search *s, oo_value *value)
{
    oo_weight_kind kind = s->survey->kinds[value->id];
    if (!kind || !value->initializer || value->input || value->pinned || !value->uses ||
        (value->initializer->rank == 0 && !oo_is_learnt(kind)))
        return;
    if (value->use_count > 1 || (value->uses->node && leads_to_calls(value->uses, value)))
        find_merged_uses(s, value, value);
}

static void find_unfolded(search *s, oo_value *value)
{
    const oo_tensor *mask = oo_mask_folded_into(s->survey, value);
    const oo_tensor *slice = mask ? NULL : oo_tensor_before_repeating(s->survey, value);
    if (mask)
        add(s, (oo_hidden_weight){OO_HIDDEN_MASK,
                                  claim(s, oo_format(s->arena, "%s.mask", value->name)), mask,
                                  .stored = value});
    oo_module_tensors sources =
        slice ? oo_folded_from(&s->survey->module, value) : (oo_module_tensors){0};
    for (int i = 0; i < sources.count; i++) {
        const oo_module_tensor *origin = sources.items[i];
        if (!origin->is_parameter)
            continue;
        add(s, (oo_hidden_weight){OO_HIDDEN_REPEATED,
                                  claim(s, oo_format(s->arena, "%s.folded", origin->name)), slice,
                                  .stored = value, .origin = origin});
        return;
    }
}

static void find_dropped_bias(search *s, oo_node *node)
{
    bool adds_bias =
        oo_has_trait(node, OO_CONVOLVES | OO_MULTIPLIES_MATRICES) && node->op != OO_OP_Einsum;
    if (!adds_bias || oo_input(node, 2) || !oo_lost_its_bias(node))
        return;
    const oo_module_tensor *origin = oo_bias_argument(&s->survey->module, node);
    const oo_value *result = oo_result(node, 0);
    int64_t size = oo_static_dim(result, node->op == OO_OP_Gemm ? -1 : 1);
    if (!origin || !origin->is_parameter || size < 0 || oo_map_get_pointer(&s->present, origin) ||
        oo_map_get_pointer(&s->by_origin, origin) || !oo_dtype_of(result))
        return;
    /* With a normalization folded into it, it is no longer the module's bias. */
    bool is_own = oo_called_with(&s->survey->module, node).count <= 2;
    const char *name = is_own ? origin->name : oo_format(s->arena, "%s.folded", origin->name);
    const oo_tensor *zeros =
        oo_tensor_filled(oo_node_ctx(node)->arena, oo_dtype_of(result), OO_INTS(size), 0);
    *oo_map_pointer_slot(&s->by_origin, origin) =
        add(s, (oo_hidden_weight){OO_HIDDEN_DROPPED, claim(s, name), zeros, .origin = origin,
                                  .layer = node});
}

static void find_optimized_away(search *s, unsigned ways)
{
    const oo_weight_survey *survey = s->survey;
    oo_graph *graph = survey->model->graph;
    s->present = oo_held_tensors(&survey->module, graph, survey->stored);
    for (int i = 0; (ways & OO_HIDDEN_MERGED) && i < survey->stored.count; i++)
        find_merged(s, survey->stored.items[i]);
    for (int i = 0; (ways & OO_HIDDEN_IN_FOLD) && i < survey->stored.count; i++)
        find_unfolded(s, survey->stored.items[i]);
    if (ways & OO_HIDDEN_DROPPED)
        OO_FOR_EACH_NODE (node, graph)
            find_dropped_bias(s, node);
}

oo_hidden_weights oo_find_hidden_weights(oo_arena *arena, const oo_weight_survey *survey,
                                         unsigned ways)
{
    search s = {.arena = arena,
                .survey = survey,
                .names = oo_collect_names(arena, survey->model->graph),
                .by_origin = {.arena = arena}};
    for (int i = 0; i < survey->stored.count; i++) {
        find_inside(&s, survey->stored.items[i], ways);
        if (ways & OO_HIDDEN_ALIAS)
            find_alias(&s, survey->stored.items[i]);
    }
    if (survey->module.is_listed && survey->stored.count)
        find_optimized_away(&s, ways);
    return s.found;
}

static void restore_bias(oo_node *layer, oo_value *bias)
{
    if (layer->op != OO_OP_MatMul) {
        oo_set_input(layer, 2, bias);
        return;
    }
    oo_arena *scratch = oo_arena_open(oo_node_ctx(layer));
    oo_builder b = oo_builder_new(scratch, layer->graph, layer->next);
    b.notes = layer->notes;
    oo_value *product = oo_result(layer, 0);
    oo_node *sum = oo_build_node(&b, OO_OP_Add, OO_NO_ATTRS, OO_OPERANDS(product, bias), 1);
    oo_replace_value(product, sum->outputs[0]);
    oo_set_input(sum, 0, product);
    oo_arena_close(scratch);
}

/* What is to the weight that `cloner` binds as `piece` is to the stored one. */
static oo_value *same_piece(oo_cloner *cloner, oo_value *piece)
{
    oo_node *cut = piece->producer;
    if (oo_clone_lookup(cloner, piece) == piece) {
        same_piece(cloner, oo_input(cut, 0));
        oo_clone_node(cloner, cut, cut->graph, cut);
    }
    return oo_clone_lookup(cloner, piece);
}

static void separate(const oo_hidden_weight *weight, oo_value *value)
{
    oo_arena *scratch = oo_arena_open(oo_graph_ctx(value->graph));
    oo_cloner cloner = oo_cloner_new(scratch);
    oo_clone_bind(&cloner, weight->stored, value);
    for (int i = 0; i < weight->uses.count; i++) {
        oo_value *piece = weight->uses.items[i]->value;
        oo_redirect_use(weight->uses.items[i], same_piece(&cloner, piece));
        if (piece->producer)
            oo_prune_value(piece);
    }
    oo_arena_close(scratch);
}

static void unfold(const oo_hidden_weight *weight, oo_value *value)
{
    oo_value *stored = weight->stored;
    oo_arena *scratch = oo_arena_open(oo_graph_ctx(value->graph));
    oo_builder b = oo_builder_new(scratch, value->graph, value->graph->first);
    if (weight->how == OO_HIDDEN_MASK) {
        oo_node *product = oo_build_node(&b, OO_OP_Mul, OO_NO_ATTRS, OO_OPERANDS(stored, value), 1);
        product->outputs[0]->name = oo_format(b.ctx->arena, "%s.masked", stored->name);
        oo_replace_value(stored, product->outputs[0]);
        oo_set_input(product, 0, stored);
    } else {
        oo_copy_folded_from(value, stored);
        oo_value *shape = oo_build_ints(&b, oo_tensor_dims(stored->initializer));
        if (!shape->name)
            shape->name = oo_format(b.ctx->arena, "%s.shape", stored->name);
        oo_replace_value(stored, OO_EMIT(&b, Expand, value, shape));
        oo_prune_value(stored);
    }
    oo_builder_commit(&b);
    oo_arena_close(scratch);
}

oo_value *oo_reveal_weight(oo_model *model, const oo_hidden_weight *weight)
{
    oo_raise_ir_version(model, 4); /* below it, every initializer is an input */
    oo_value *value = oo_add_initializer(model->graph, weight->name, weight->tensor);
    oo_infer_source(value);
    if (weight->how & (OO_HIDDEN_INSIDE | OO_HIDDEN_ALIAS)) {
        if (!oo_is_graph_output(weight->stored))
            value->info = weight->stored->info;
        oo_replace_value(weight->stored, value);
        oo_prune_value(weight->stored);
        return value;
    }
    if (!weight->origin)
        oo_mark_weight(value, OO_MARK_CONSTANT);
    else if (strcmp(weight->name, weight->origin->name) != 0)
        oo_set_folded_from(value, weight->origin->name);
    if (weight->how == OO_HIDDEN_MERGED)
        separate(weight, value);
    else if (weight->how == OO_HIDDEN_DROPPED)
        restore_bias(weight->layer, value);
    else
        unfold(weight, value);
    return value;
}

static bool is_weight(const oo_weight_survey *survey, const oo_value *value)
{
    return survey->kinds[value->id] == OO_WEIGHT_PARAMETER ||
           survey->kinds[value->id] == OO_WEIGHT_BUFFER;
}

/* Most models have none, and keep their values nameless for longer. */
static bool may_hide_weights(const oo_weight_survey *survey, unsigned ways)
{
    for (int i = 0; i < survey->stored.count; i++) {
        const oo_value *value = survey->stored.items[i];
        if (oo_is_merged_alias(value->producer)
                ? ways & OO_HIDDEN_ALIAS
                : (value->producer || value->graph->owner) && (ways & OO_HIDDEN_INSIDE) &&
                      is_weight(survey, value))
            return true;
    }
    return survey->module.is_listed;
}

int oo_reveal_weights(oo_model *model, unsigned ways)
{
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_weight_survey survey = oo_survey_weights(scratch, model);
    oo_hidden_weights hidden = {0};
    if (may_hide_weights(&survey, ways)) {
        oo_assign_names(model);
        hidden = oo_find_hidden_weights(scratch, &survey, ways);
    }
    int count = 0;
    for (int i = 0; i < hidden.count; i++) {
        const oo_hidden_weight *weight = hidden.items[i];
        if ((weight->how & OO_HIDDEN_INSIDE) && !is_weight(&survey, weight->stored))
            continue;
        oo_reveal_weight(model, weight);
        count++;
    }
    oo_arena_close(scratch);
    oo_infer_model(model);
    return ways & OO_HIDDEN_MASK ? count + oo_restore_folded_masks(model) : count;
}
