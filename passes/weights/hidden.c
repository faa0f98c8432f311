#include "passes/weights/hidden.h"

#include "ir/builder.h"
#include "ir/edit.h"
#include "ir/infer.h"
#include "ir/operand.h"
#include "ir/weight_marks.h"
#include "ir/words.h"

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

typedef enum {
    PART_WEIGHT,
    PART_BIAS,
    PART_MEAN,
    PART_VARIANCE,
} layer_part;

static layer_part part_named(const oo_module_tensor *tensor)
{
    if (oo_glob_matches("*running_mean", tensor->name))
        return PART_MEAN;
    if (oo_glob_matches("*running_var", tensor->name))
        return PART_VARIANCE;
    return oo_glob_matches("*bias", tensor->name) ? PART_BIAS : PART_WEIGHT;
}

static layer_part part_read(const oo_use *use)
{
    if (oo_role_of_use(use) == OO_OPERAND_STATISTIC)
        return use == &use->node->inputs[3] ? PART_MEAN : PART_VARIANCE;
    return oo_role_of_use(use) == OO_OPERAND_BIAS || use->node->op == OO_OP_Add ? PART_BIAS
                                                                                : PART_WEIGHT;
}

/* NULL unless just one of the call's arguments is that part. */
static const oo_module_tensor *argument_for(oo_module_tensors arguments, layer_part part)
{
    const oo_module_tensor *chosen = NULL;
    for (int i = 0; i < arguments.count; i++) {
        if (part_named(arguments.items[i]) != part)
            continue;
        if (chosen)
            return NULL;
        chosen = arguments.items[i];
    }
    return chosen;
}

/* A layer's own parameter, as in x * self.gamma.view(...), which the call knows only as a view. */
static const oo_module_tensor *sibling_in_layer(const search *s, const oo_value *value,
                                                const oo_node *node)
{
    oo_module_tensors sources = oo_folded_from(&s->survey->module, value);
    const char *layer = sources.count == 1 ? oo_layer_of(s->arena, node) : NULL;
    const char *dot = layer ? strrchr(sources.items[0]->name, '.') : NULL;
    return dot ? oo_map_get_name(&s->survey->module.by_name,
                                 oo_format(s->arena, "%s%s", layer, dot))
               : NULL;
}

static const oo_module_tensor *tensor_meant(const search *s, const oo_use *use)
{
    oo_module_tensors arguments = oo_called_with(&s->survey->module, use->node);
    if (!arguments.count)
        return sibling_in_layer(s, use->value, use->node);
    return arguments.count == 1 ? arguments.items[0] : argument_for(arguments, part_read(use));
}

/* The exporter writes GroupNorm as an InstanceNormalization that neither scales nor shifts. */
static bool means_constant(const oo_use *use)
{
    return use->node->op == OO_OP_InstanceNormalization && oo_is_call_of(use->node, "group_norm");
}

static void note_merged_use(search *s, oo_use *use, const oo_module_tensor *origin)
{
    oo_value *stored = use->value;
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

static void find_merged(search *s, oo_value *value)
{
    oo_weight_kind kind = s->survey->kinds[value->id];
    if (!kind || value->use_count < 2 || !value->initializer || value->initializer->rank == 0 ||
        value->input || value->pinned)
        return;
    OO_FOR_EACH_USE (use, value) {
        if (!use->node || oo_role_of_use(use) == OO_OPERAND_UNREAD)
            continue;
        const oo_module_tensor *origin = means_constant(use) ? NULL : tensor_meant(s, use);
        if (origin ? !oo_map_get_pointer(&s->present, origin)
                   : means_constant(use) && kind == OO_WEIGHT_PARAMETER)
            note_merged_use(s, use, origin);
    }
}

static void find_dropped_bias(search *s, oo_node *node)
{
    bool adds_bias = node->op == OO_OP_Conv || node->op == OO_OP_ConvTranspose ||
                     node->op == OO_OP_Gemm || node->op == OO_OP_MatMul;
    if (!adds_bias || oo_input(node, 2) || !oo_lost_its_bias(node))
        return;
    const oo_module_tensor *origin =
        argument_for(oo_called_with(&s->survey->module, node), PART_BIAS);
    const oo_value *result = oo_result(node, 0);
    int64_t size = oo_static_dim(result, 1);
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

static void note_present(search *s, const oo_value *value)
{
    const oo_module *module = &s->survey->module;
    void *own = oo_map_get_name(&module->by_name, value->name);
    if (own)
        *oo_map_pointer_slot(&s->present, own) = s;
    oo_module_tensors sources = oo_folded_from(module, value);
    for (int i = 0; i < sources.count; i++)
        *oo_map_pointer_slot(&s->present, sources.items[i]) = s;
}

static void find_optimized_away(search *s, unsigned ways)
{
    const oo_weight_survey *survey = s->survey;
    oo_graph *graph = survey->model->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        note_present(s, graph->inputs.items[i]);
    for (int i = 0; i < survey->stored.count; i++)
        note_present(s, survey->stored.items[i]);
    for (int i = 0; (ways & OO_HIDDEN_MERGED) && i < survey->stored.count; i++)
        find_merged(s, survey->stored.items[i]);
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
                .present = {.arena = arena},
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
    for (int i = 0; i < weight->uses.count; i++)
        oo_redirect_use(weight->uses.items[i], value);
    if (weight->layer)
        restore_bias(weight->layer, value);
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
    return count;
}
