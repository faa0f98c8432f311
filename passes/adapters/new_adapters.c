#include "passes/adapters/new_adapters.h"

#include "base/buffer.h"
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/weight_marks.h"
#include "passes/adapters/layer_names.h"
#include "passes/training/linear_start.h"

#include <string.h>

enum {
    DEFAULT_RANK = 8,
    DEFAULT_ALPHA = 8,
    LARGEST_RANK = 4096,
};

/* The layer's name picks the numbers, so every form of a model starts alike. */
static void start(oo_ctx *ctx, oo_planned_adapter *planned, const char *label, int64_t rank,
                  int64_t seed)
{
    int64_t in = planned->layer->readers.items[0].in;
    oo_dtype dtype = oo_adapter_dtype(planned->layer);
    planned->a = oo_linear_start(ctx->arena, dtype, OO_INTS(rank, in), in, seed, label);
    planned->b = oo_tensor_filled(ctx->arena, dtype, OO_INTS(oo_planned_outputs(planned), rank), 0);
}

/* The choice. */

static oo_adapter_plan list_candidates(const oo_run *run, oo_layers layers)
{
    oo_adapter_plan all = {0};
    for (int i = 0; i < layers.count; i++) {
        const oo_layer *layer = layers.items[i];
        int parts = oo_option_bool(run, "split", layer->was_packed) ? layer->part_count : 0;
        if (!parts)
            OO_PUSH(run->scratch, &all,
                    (oo_planned_adapter){layer, OO_WHOLE_LAYER, .name = layer->name});
        for (int k = 0; k < parts; k++)
            OO_PUSH(
                run->scratch, &all,
                (oo_planned_adapter){layer, k, .name = oo_name_of_part(run->scratch, layer, k)});
    }
    return all;
}

typedef struct {
    oo_arena *arena;
    oo_names names;
    OO_VEC(int) owners;
} name_list;

static void add_name(name_list *list, int owner, const char *name)
{
    OO_PUSH(list->arena, &list->names, name);
    OO_PUSH(list->arena, &list->owners, owner);
}

/* As in PEFT's target_modules, a name's last words will do. */
static void add_endings(name_list *list, int owner, const char *name)
{
    for (; name; name = strchr(name, '.') ? strchr(name, '.') + 1 : NULL)
        add_name(list, owner, name);
}

static name_list list_names(oo_arena *arena, oo_adapter_plan all)
{
    name_list list = {.arena = arena};
    for (int i = 0; i < all.count; i++) {
        const oo_layer *layer = all.items[i].layer;
        add_endings(&list, i, all.items[i].name);
        add_endings(&list, i, layer->name);
        add_endings(&list, i, layer->full_name);
        add_name(&list, i, oo_format(arena, "%s.weight", all.items[i].name));
        add_name(&list, i, layer->weight->name);
        for (int k = 0; k < layer->readers.count; k++)
            add_name(&list, i, layer->readers.items[k].node->name);
    }
    return list;
}

/* So that a hint offers three different names. */
static _Noreturn void fail_unmatched(const oo_run *run, const oo_argument *on, oo_names names)
{
    oo_map seen = {.arena = run->scratch};
    oo_names distinct = {0};
    for (int i = 0; i < names.count; i++)
        if (names.items[i] && !oo_map_get_name(&seen, names.items[i])) {
            *oo_map_name_slot(&seen, names.items[i]) = run->scratch;
            OO_PUSH(run->scratch, &distinct, names.items[i]);
        }
    const char *nearest = oo_nearest(run->scratch, on->text, distinct.items, distinct.count);
    oo_raise(run->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message = oo_format(run->scratch, "lora: on=%s matches no linear layer",
                                      oo_quoted(run->scratch, on->text)),
                 .hint = nearest ? oo_format(run->scratch, "did you mean %s?", nearest) : NULL});
}

/* An argument that matches a learnt layer passes over the tables. */
static void choose_named(const oo_run *run, oo_adapter_plan all, bool *chosen)
{
    name_list list = list_names(run->scratch, all);
    for (int k = 0; oo_argument_at(run, "on", k); k++) {
        oo_argument on = *oo_argument_at(run, "on", k);
        on.is_integer = false; /* the items of a Sequential are named by numbers */
        bool any = false;
        for (int tables = 0; tables < 2 && !any; tables++)
            for (int i = 0; i < list.names.count; i++)
                if (all.items[list.owners.items[i]].layer->is_table == tables &&
                    oo_argument_matches(&on, list.names.items[i]))
                    any = chosen[list.owners.items[i]] = true;
        if (!any)
            fail_unmatched(run, &on, list.names);
    }
}

static void choose_by_default(oo_adapter_plan all, bool *chosen)
{
    bool any = false;
    for (int heads = 0; heads < 2 && !any; heads++)
        for (int i = 0; i < all.count; i++) {
            const oo_layer *layer = all.items[i].layer;
            any |= chosen[i] = layer->is_head == heads && !layer->is_table && !layer->obstacle;
        }
}

/* What is left out. */

/* The node that takes the tensor for a weight, although it is no projection; or NULL. */
static const oo_node *other_layer_of(const oo_weight_survey *survey, const oo_value *value)
{
    const oo_tensor *tensor = oo_stored_tensor(value);
    const oo_use *use = tensor->rank == 2 || tensor->rank == 3 ? oo_final_use(value) : NULL;
    if (!use || oo_value_note(value, OO_ADAPTER_KEY) || oo_value_note(value, OO_VARIABLE_KEY))
        return NULL;
    const oo_node *node = use->node;
    if (oo_operator_of(node)->linear.use || strstr(node->op_type, "Conv") ||
        strstr(node->op_type, "Norm") || strstr(node->op_type, "Gather"))
        return NULL;
    bool is_quantized = !node->op && tensor->count > OO_SMALL_TENSOR &&
                        (tensor->dtype == OO_UINT8 || tensor->dtype == OO_INT8);
    return is_quantized ||
                   (oo_is_learnt(survey->kinds[value->id]) &&
                    (node->has_subgraphs || (survey->reads[value->id] & OO_READ_AS(WEIGHT))))
               ? node
               : NULL;
}

static void list(oo_buffer *text, const char *name, const char *why)
{
    oo_appendf(text, "%s%s", text->size ? ", " : "", oo_quoted(text->arena, name));
    if (why)
        oo_appendf(text, " (%s)", why);
}

static void report_left_out(oo_run *run, const oo_weight_survey *survey, oo_adapter_plan all,
                            const bool *chosen)
{
    oo_buffer heads = {.arena = run->scratch}, unfit = heads;
    oo_map known = {.arena = run->scratch};
    for (int i = 0; i < all.count; i++) {
        const oo_layer *layer = all.items[i].layer;
        *oo_map_pointer_slot(&known, layer->weight) = run;
        if (chosen[i] ||
            (layer->is_table && survey->kinds[layer->weight->id] != OO_WEIGHT_COMPUTED))
            continue;
        if (layer->is_table)
            list(&unfit, layer->name, "an earlier pass made its weight; name it with on=");
        else
            list(layer->obstacle ? &unfit : &heads, all.items[i].name, layer->obstacle);
    }
    for (int i = 0; i < survey->stored.count; i++) {
        const oo_value *value = survey->stored.items[i];
        const oo_node *node =
            oo_map_get_pointer(&known, value) ? NULL : other_layer_of(survey, value);
        if (node)
            list(&unfit, value->name,
                 oo_format(run->scratch, "%s reads it", oo_safe_text(run->scratch, node->op_type)));
    }
    if (heads.size)
        oo_report(run, "lora: left out, as the output head: %s", oo_buffer_text(&heads));
    if (unfit.size)
        oo_warn(run->ctx, "lora cannot adapt %s", oo_buffer_text(&unfit));
}

oo_adapter_plan oo_plan_new_adapters(oo_run *run, const oo_weight_survey *survey, oo_layers layers)
{
    int64_t rank = oo_option_int(run, "rank", DEFAULT_RANK);
    double alpha = oo_option_number(run, "alpha", DEFAULT_ALPHA);
    if (rank < 1 || rank > LARGEST_RANK)
        oo_fail(run->ctx, OO_ERROR_USAGE, "lora: rank must be from 1 to %d", LARGEST_RANK);
    oo_adapter_plan all = list_candidates(run, layers), plan = {0};
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, all.count);
    if (oo_argument_at(run, "on", 0)) {
        choose_named(run, all, chosen);
    } else {
        choose_by_default(all, chosen);
        report_left_out(run, survey, all, chosen);
    }
    oo_map seen = {.arena = run->scratch};
    for (int i = 0; i < all.count; i++) {
        const char *label = oo_claim_name(&seen, all.items[i].name, all.items[i].layer->weight);
        if (!chosen[i])
            continue;
        all.items[i].alpha = alpha;
        if (!all.items[i].layer->obstacle)
            start(run->ctx, &all.items[i], label, rank, oo_option_int(run, "seed", 0));
        OO_PUSH(run->scratch, &plan, all.items[i]);
    }
    return plan;
}
