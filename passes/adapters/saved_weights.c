#include "passes/adapters/saved_weights.h"

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/weight_marks.h"
#include "passes/adapters/layer_names.h"
#include "passes/adapters/layers.h"
#include "passes/adapters/name_matching.h"
#include "passes/surgery/bind_weights/bind_weights.h"
#include "passes/surgery/bind_weights/stored_form.h"

#include <string.h>

/* A float weight of the model, as its module knows it. */
typedef struct {
    oo_value *value;
    const char *name;      /* NULL if it is lost */
    const oo_layer *layer; /* if it is a matrix of one */
    bool is_of_head;
} place;
typedef OO_VEC(place) places;

static const char *own_name(const oo_value *value, oo_layers layers)
{
    const char *name = value->name;
    bool is_usual = oo_glob_matches("*.weight", name) || oo_glob_matches("*.bias", name);
    /* The model builder names these after its own nodes. */
    bool is_renamed = strstr(name, ".Add.") || strstr(name, "final_norm_");
    return is_usual && !is_renamed && !oo_has_made_up_name(value)
               ? oo_without_start(name, layers.wrapper)
               : NULL;
}

static void name_by_layer(oo_arena *arena, place *p, const oo_layer *layer)
{
    const oo_projection *reader = &layer->readers.items[0];
    bool is_weight = layer->weight == p->value;
    if (!is_weight && reader->bias != p->value)
        return;
    p->is_of_head = layer->is_head;
    p->layer = is_weight ? layer : NULL;
    p->name = layer->was_packed || !oo_is_module_name(layer->name)
                  ? NULL
                  : oo_format(arena, "%s.%s", layer->name, is_weight ? "weight" : "bias");
}

static places list_places(oo_arena *arena, const oo_weight_survey *survey, oo_layers layers)
{
    places all = {0};
    oo_values weights = oo_all_weights(arena, survey);
    for (int i = 0; i < weights.count; i++) {
        oo_value *value = weights.items[i];
        oo_weight_kind kind = survey->kinds[value->id];
        if ((!oo_is_learnt(kind) && kind != OO_WEIGHT_BUFFER) ||
            oo_value_note(value, OO_ADAPTER_KEY))
            continue;
        place p = {value, .name = kind == OO_WEIGHT_BUFFER ? value->name : own_name(value, layers)};
        for (int k = 0; k < layers.count; k++)
            name_by_layer(arena, &p, layers.items[k]);
        OO_PUSH(arena, &all, p);
    }
    return all;
}

/* nn.Linear holds [out, in], and exporters rename a matrix that they transpose. */
static const oo_tensor *in_other_layout(oo_ctx *ctx, const place *p, const oo_tensor *tensor)
{
    const oo_layer *layer = p->layer;
    bool is_transposed = layer && tensor->rank == 2 && !layer->readers.items[0].outputs_are_rows &&
                         !oo_glob_matches("c_*", oo_last_word(layer->name)); /* GPT-2's Conv1D */
    return is_transposed ? oo_transposed_tensor(ctx, tensor) : tensor;
}

/* Reading. */

oo_named_tensors oo_place_saved_weights(const oo_run *run, const oo_peft_adapter *file,
                                        const oo_weight_survey *survey, oo_layers layers)
{
    oo_arena *arena = run->scratch;
    oo_named_tensors placed = {0};
    places all = file->others.count ? list_places(arena, survey, layers) : (places){0};
    oo_names names = {OO_NEW_ARRAY(arena, const char *, all.count), all.count, all.count};
    for (int i = 0; i < all.count; i++)
        names.items[i] = all.items[i].name;
    for (int i = 0; i < file->others.count; i++) {
        oo_named_tensor entry = file->others.items[i];
        int at = oo_match_saved_name(arena, file, entry.name, names);
        if (at < 0 && oo_may_skip_saved(run, entry.name))
            continue;
        if (at < 0 || at >= all.count)
            oo_refuse_saved(
                arena, file, entry.name, "the model has no float weight of that name",
                "if it is of a head that the model lacks, add one first, with head or append");
        const place *p = &all.items[at];
        names.items[at] = NULL;
        if (p->layer && !p->layer->can_merge)
            oo_refuse_saved(arena, file, entry.name,
                            "the model shares that weight with another layer", NULL);
        const oo_tensor *tensor = in_other_layout(
            run->ctx, p, oo_saved_tensor_as(run->ctx, entry.tensor, oo_dtype_of(p->value)));
        const oo_type *type = oo_type_of_tensor(run->ctx, tensor);
        if (oo_types_contradict(type, p->value->type))
            oo_refuse_saved(arena, file, entry.name,
                            oo_format(arena, "it gives %s, and the model has %s",
                                      oo_type_text(arena, type),
                                      oo_type_text(arena, p->value->type)),
                            NULL);
        OO_PUSH(arena, &placed, (oo_named_tensor){p->value->name, tensor});
    }
    return placed;
}

void oo_bind_saved_weights(oo_run *run, const oo_peft_adapter *file, oo_named_tensors placed)
{
    if (!placed.count)
        return;
    if (!oo_bind_trained(run, placed))
        oo_refuse_saved(run->scratch, file, file->others.items[0].name,
                        "it, or a weight after it, cannot be bound", NULL);
    oo_map values = oo_collect_names(run->scratch, run->model->graph);
    for (int i = 0; i < placed.count; i++) {
        oo_value *value = oo_map_get_name(&values, placed.items[i].name);
        if (value && !oo_is_known_statistic(value))
            oo_mark_weight(value, OO_MARK_PARAMETER);
    }
    oo_report(run, "lora: bound %d other weights of the file", placed.count);
}

/* Writing. */

static bool is_other_parameter(const oo_weight_survey *survey, const oo_value *value)
{
    return survey->kinds[value->id] == OO_WEIGHT_PARAMETER && !oo_value_note(value, OO_ADAPTER_KEY);
}

oo_values oo_other_parameters(oo_arena *arena, const oo_weight_survey *survey)
{
    oo_values weights = oo_all_weights(arena, survey), others = {0};
    for (int i = 0; i < weights.count; i++)
        if (is_other_parameter(survey, weights.items[i]))
            OO_PUSH(arena, &others, weights.items[i]);
    return others;
}

oo_module_weights oo_weights_to_save(const oo_run *run, const oo_weight_survey *survey)
{
    oo_arena *arena = run->scratch;
    oo_module_weights saved = {0};
    if (!oo_other_parameters(arena, survey).count)
        return saved;
    places all = list_places(arena, survey, oo_find_layers(arena, survey));
    oo_map whole = {.arena = arena}; /* PEFT wants all of a module whose weight it is given */
    for (const place *p = all.items; p < all.items + all.count; p++)
        if (p->name && is_other_parameter(survey, p->value) &&
            oo_ends_with_words(p->name, "weight"))
            *oo_map_name_slot(&whole, oo_with_last_word(arena, p->name, "")) = arena;
    for (const place *p = all.items; p < all.items + all.count; p++) {
        if (!is_other_parameter(survey, p->value) &&
            !(p->name && oo_map_get_name(&whole, oo_with_last_word(arena, p->name, ""))))
            continue;
        const oo_tensor *tensor = oo_stored_tensor(p->value);
        if (!p->name || !tensor || (p->layer && !p->layer->can_merge))
            oo_raise(
                run->ctx,
                (oo_diagnostic){
                    .status = OO_ERROR_PASS,
                    .message = oo_format(arena, "save-adapter would lose the parameter %s",
                                         oo_quoted(arena, p->value->name)),
                    .why = tensor ? "it is not known as the weight or bias of one module"
                                  : "it has no data",
                    .hint = "keep the whole model with merge-lora, or write an .onnx_adapter"});
        OO_PUSH(arena, &saved,
                (oo_module_weight){p->name, in_other_layout(run->ctx, p, tensor), p->is_of_head});
    }
    return saved;
}
