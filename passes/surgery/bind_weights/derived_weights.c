/* Binding over weights that an exporter or a pass has computed from others. */
#include "base/json.h"
#include "base/strings.h"
#include "ir/graph/traits.h"
#include "ir/graph/weight_marks.h"
#include "passes/analysis/weights/absent_parameters.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/analysis/weights/tied_weights.h"
#include "passes/surgery/bind_weights/binder.h"
#include "passes/surgery/bind_weights/stored_form.h"

#include <string.h>

static oo_offer *offer_named(const oo_binder *binder, const char *name)
{
    return oo_map_get_name(&binder->offer_by_name, oo_json_spelling(binder->run->scratch, name));
}

static bool changes_nothing(const oo_binder *binder, const oo_offer *offer)
{
    const oo_slot *slot = oo_map_get_name(&binder->slot_by_name, offer->name);
    return slot && slot->present && oo_tensor_equal(binder->run->ctx, slot->present, offer->tensor);
}

/* By passes. */

/* It has optimizer state, and nothing that this step lacks. */
static bool is_state_of_this_step(const oo_binder *binder)
{
    bool has_state = false;
    for (int i = 0; i < binder->offers.count; i++) {
        const oo_slot *slot = oo_map_get_name(&binder->slot_by_name, binder->offers.items[i]->name);
        if (!slot)
            return false;
        has_state |= slot->role == OO_ROLE_OPTIMIZER_STATE;
    }
    return has_state;
}

void oo_refuse_rewritten(oo_binder *binder)
{
    oo_run *run = binder->run;
    if (oo_option_bool(run, "rewritten", false))
        return;
    const char *note = oo_safetensors_note(run->ctx, binder->path, OO_REWRITTEN_KEY);
    if (!note && is_state_of_this_step(binder))
        return;
    oo_rewritten in_model = oo_rewritten_in(run->scratch, run->model);
    oo_rewritten in_file = oo_parse_rewritten(run->scratch, note, binder->path);
    oo_listing older = {.text = {.arena = run->scratch}}, newer = older;
    for (int i = 0; i < binder->offers.count; i++) {
        const oo_offer *offer = binder->offers.items[i];
        int64_t ahead = oo_times_rewritten(&in_model, offer->name) -
                        oo_times_rewritten(&in_file, offer->original_name);
        if (ahead && !changes_nothing(binder, offer))
            oo_list_name(ahead > 0 ? &older : &newer, offer->name, "");
    }
    oo_refuse_binding(
        binder, "a pass such as simplify has scaled, transposed or folded these in the model",
        &older,
        "bind into the original model, and simplify afterwards; if the file was trained "
        "from this very model, say rewritten=true");
    oo_refuse_binding(binder,
                      "the file is of a model in which a pass such as simplify had rewritten these",
                      &newer, "bind into the model that the file was saved or trained from");
    if (!note && !oo_option_bool(run, "partial", false))
        oo_refuse_simplified_origin(binder);
}

/* By exporters. */

static const oo_value *holder_of(const oo_slot *slot)
{
    return slot->value || !slot->hidden ? slot->value : slot->hidden->stored;
}

/* The module's tensors that the slot is computed from. */
static oo_module_tensors sources_of(const oo_binder *binder, const oo_slot *slot)
{
    oo_module_tensors sources = {0};
    if (!slot->hidden || (slot->hidden->how & (OO_HIDDEN_INSIDE | OO_HIDDEN_ALIAS)))
        return oo_folded_from(&binder->survey.module, holder_of(slot));
    if (slot->hidden->origin && strcmp(slot->hidden->origin->name, slot->hidden->name) != 0)
        OO_PUSH(binder->run->scratch, &sources, slot->hidden->origin);
    return sources;
}

static bool takes(const oo_binder *binder, const oo_node *node, const oo_module_tensor *tensor)
{
    oo_module_tensors arguments = oo_called_with(&binder->survey.module, node);
    for (int i = 0; i < arguments.count; i++)
        if (arguments.items[i] == tensor)
            return true;
    return false;
}

/* A node that reads the slot, and came from a call that was given `source` itself; or NULL. */
static const oo_node *call_with(const oo_binder *binder, const oo_slot *slot,
                                const oo_module_tensor *source)
{
    const oo_value *holder = holder_of(slot);
    for (const oo_use *use = holder ? holder->uses : NULL; use; use = use->next)
        if (use->node && takes(binder, use->node, source))
            return use->node;
    return NULL;
}

static const oo_tensor *transposed(oo_ctx *ctx, const oo_tensor *tensor)
{
    bool is_matrix = tensor->rank == 2 && oo_dtype_is_differentiable(tensor->dtype);
    return is_matrix ? oo_transposed_tensor(ctx, tensor) : tensor;
}

/* The exporter transposes the matrix of `linear`, and gives group_norm's vectors unit axes. */
static void bind_folded(oo_binder *binder, oo_slot *slot)
{
    oo_ctx *ctx = binder->run->ctx;
    oo_module_tensors sources = sources_of(binder, slot);
    oo_offer *offer = sources.count == 1 ? offer_named(binder, sources.items[0]->name) : NULL;
    const oo_node *call = offer ? call_with(binder, slot, sources.items[0]) : NULL;
    oo_ints dims;
    if (!call || !oo_static_shape(holder_of(slot), &dims))
        return;
    const oo_tensor *tensor = offer->tensor;
    if (oo_is_call_of(call, "linear") && call->op == OO_OP_MatMul)
        tensor = transposed(ctx, tensor);
    else if (oo_is_call_of(call, "group_norm") && tensor->count == oo_static_count(holder_of(slot)))
        tensor = oo_tensor_reshaped(ctx->arena, tensor, dims);
    else
        return;
    offer->is_used = true;
    oo_offer_to_slot(binder, slot, offer->name, tensor);
}

/* Of the names of a tied parameter, the exporter keeps one, and a checkpoint perhaps another. */
static void bind_under_other_name(oo_binder *binder, oo_slot *slot)
{
    const oo_module *module = &binder->survey.module;
    const oo_module_tensor *own = oo_map_get_name(&module->by_name, slot->name);
    const char *dot = strrchr(slot->name, '.');
    const oo_node *call = own && dot && slot->value ? call_with(binder, slot, own) : NULL;
    const char *layer = call ? oo_layer_of(module->arena, call) : NULL;
    const char *other = layer ? oo_format(module->arena, "%s%s", layer, dot) : "";
    oo_offer *offer = oo_map_get_name(&module->by_name, other) ? offer_named(binder, other) : NULL;
    if (!offer || offer->is_used)
        return;
    offer->is_used = true;
    oo_offer_to_slot(binder, slot, offer->name, offer->tensor);
}

static void bind_tied_copies(oo_binder *binder)
{
    oo_arena *arena = binder->run->scratch;
    oo_values weights = {0};
    oo_map slots = {.arena = arena};
    for (int i = 0; i < binder->slots.count; i++) {
        oo_slot *slot = binder->slots.items[i];
        if (slot->value && !slot->value->producer && slot->role == OO_ROLE_PARAMETER) {
            OO_PUSH(arena, &weights, slot->value);
            *oo_map_pointer_slot(&slots, slot->value) = slot;
        }
    }
    oo_ties ties = oo_find_ties(arena, &binder->survey.module, weights);
    for (int i = 0; i < ties.count; i++) {
        const oo_slot *original = oo_map_get_pointer(&slots, ties.items[i].original);
        oo_slot *copy = oo_map_get_pointer(&slots, ties.items[i].copy);
        /* A file that knows such made-up names has trained the original alone. */
        if (original->bound && !copy->bound && !binder->has_made_up_names)
            oo_offer_to_slot(binder, copy, original->name,
                             ties.items[i].transposed
                                 ? transposed(binder->run->ctx, original->bound)
                                 : original->bound);
    }
}

void oo_bind_derived(oo_binder *binder)
{
    for (int i = 0; i < binder->slots.count; i++) {
        oo_slot *slot = binder->slots.items[i];
        if (!slot->bound)
            bind_folded(binder, slot);
        if (!slot->bound)
            bind_under_other_name(binder, slot);
    }
    bind_tied_copies(binder);
}

static void list_once(oo_listing *names, oo_map *listed, oo_offer *offer)
{
    void **slot = oo_map_pointer_slot(listed, offer);
    if (!*slot)
        oo_list_name(names, offer->name, "");
    *slot = offer;
}

static bool holds_floats(const oo_offer *offer)
{
    return offer && oo_dtype_is_float(offer->tensor->dtype);
}

/* The newer exporter says where each parameter went. */
static void list_folded(oo_binder *binder, oo_listing *names)
{
    oo_map listed = {.arena = binder->run->scratch};
    for (int i = 0; i < binder->slots.count; i++) {
        const oo_slot *slot = binder->slots.items[i];
        oo_module_tensors sources = sources_of(binder, slot);
        for (int k = 0; !slot->bound && k < sources.count; k++) {
            oo_offer *offer = offer_named(binder, sources.items[k]->name);
            if (holds_floats(offer) && !changes_nothing(binder, offer))
                list_once(names, &listed, offer);
        }
    }
    OO_FOR_EACH_NODE (node, binder->run->model->graph) {
        oo_module_tensors arguments = oo_called_with(&binder->survey.module, node);
        for (int k = 0; k < arguments.count; k++) {
            oo_offer *offer = offer_named(binder, arguments.items[k]->name);
            if (holds_floats(offer) && !offer->is_used)
                list_once(names, &listed, offer);
        }
    }
}

/* Its optimiser removes a factor of 1, a term of 0 and a layer that equals another. Any other
 * absent parameter was unused. */
static void list_absent(oo_binder *binder, oo_listing *names)
{
    const oo_weight_survey *survey = &binder->survey;
    oo_absent absent = oo_find_absent(&survey->module, survey->model->graph, survey->stored);
    for (int i = 0; i < absent.parameters.count; i++) {
        const oo_offer *offer = offer_named(binder, absent.parameters.items[i]->name);
        if (holds_floats(offer) && !binder->has_made_up_names &&
            (absent.merged_layer || (!offer->is_used && offer->tensor->count == 1)))
            oo_list_name(names, offer->name, "");
    }
}

/* Optimizer state is named after its parameter. */
static bool is_stray_weight(const oo_binder *binder, const oo_offer *offer)
{
    const char *dot = strrchr(offer->name, '.');
    return !offer->is_used && holds_floats(offer) && offer->tensor->rank > 0 &&
           !(dot && oo_map_get(&binder->offer_by_name, offer->name, (size_t)(dot - offer->name)));
}

/* Otherwise there are only traces: weights that have lost their names, and statistics that no node
 * could take. */
static void list_suspects(const oo_binder *binder, oo_listing *names)
{
    bool has_nameless = false, has_statistics = false, has_layer = false;
    for (int i = 0; i < binder->slots.count; i++) {
        const oo_slot *slot = binder->slots.items[i];
        has_nameless |= !slot->bound && slot->value && oo_has_made_up_name(slot->value) &&
                        (slot->role == OO_ROLE_PARAMETER ||
                         binder->survey.kinds[slot->value->id] == OO_WEIGHT_BASE);
    }
    for (int i = 0; i < binder->offers.count; i++)
        has_statistics |= is_stray_weight(binder, binder->offers.items[i]) &&
                          oo_is_statistic_name(binder->offers.items[i]->name);
    OO_FOR_EACH_NODE (node, binder->run->model->graph)
        has_layer |= oo_role_of_operand(node, 1) == OO_OPERAND_WEIGHT &&
                     node->op != OO_OP_BatchNormalization;
    for (int i = 0; i < binder->offers.count; i++)
        if ((has_nameless || (has_statistics && has_layer)) &&
            is_stray_weight(binder, binder->offers.items[i]))
            oo_list_name(names, binder->offers.items[i]->name, "");
}

void oo_refuse_folded(oo_binder *binder)
{
    oo_listing names = {.text = {.arena = binder->run->scratch}};
    if (binder->survey.module.is_listed) {
        if (!binder->has_made_up_names)
            list_folded(binder, &names);
        oo_refuse_binding(binder, "the exporter has folded these into other weights", &names,
                          "export again from the checkpoint, or with optimize=False");
        if (!oo_option_bool(binder->run, "partial", false))
            list_absent(binder, &names);
        oo_refuse_binding(
            binder, "the exporter seems to have optimised these away", &names,
            "export again from the checkpoint, or with optimize=False; if the model does "
            "not use them, say partial=true");
        return;
    }
    if (!oo_option_bool(binder->run, "partial", false))
        list_suspects(binder, &names);
    oo_refuse_binding(
        binder, "the exporter seems to have folded some of these into other weights", &names,
        "export again from the checkpoint, or with do_constant_folding=False; if they are "
        "of layers that the model lacks, say partial=true");
}
