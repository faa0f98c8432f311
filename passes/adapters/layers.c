#include "passes/adapters/layers.h"

#include "passes/adapters/layer_names.h"
#include "passes/adapters/output_heads.h"
#include "passes/adapters/packed_layers.h"
#include "passes/analysis/weights/masks_and_tables.h"
#include "passes/analysis/weights/tied_weights.h"

static bool is_quantized(const oo_value *weight)
{
    return !oo_dtype_is_differentiable(oo_dtype_of(weight));
}

/* Each reader of a quantised weight may unpack it for itself. A piece of one is a layer apart. */
static const oo_value *identity_of(const oo_projection *p)
{
    bool is_whole = !p->obstacle && oo_static_count(p->weight) / 2 / p->in < p->out;
    return is_quantized(p->weight) && is_whole ? p->weight : p->matrix;
}

static oo_layers group(oo_arena *arena, oo_projections projections, const oo_map *ties)
{
    oo_layers layers = {0};
    oo_map by_matrix = {.arena = arena};
    for (int i = 0; i < projections.count; i++) {
        oo_projection *p = &projections.items[i];
        const oo_tie *tie = oo_map_get_pointer(ties, p->matrix);
        if (tie && tie->copy == p->matrix) {
            p->matrix = tie->original;
            p->outputs_are_rows ^= tie->transposed;
        }
        const int64_t key[] = {identity_of(p)->id, p->outputs_are_rows ? p->out : p->in,
                               p->outputs_are_rows ? p->in : p->out};
        void **slot = oo_map_slot(&by_matrix, key, sizeof key);
        if (!*slot) {
            *slot = oo_memdup(arena, &(oo_layer){.weight = p->weight}, sizeof(oo_layer));
            OO_PUSH(arena, &layers, *slot);
        }
        oo_layer *layer = *slot;
        OO_PUSH(arena, &layer->readers, *p);
        if (!layer->obstacle)
            layer->obstacle = p->obstacle;
    }
    return layers;
}

static bool is_table(const oo_weight_survey *survey, const oo_value *weight)
{
    const oo_tensor *tensor = oo_stored_tensor(weight);
    return !is_quantized(weight) && (!oo_is_learnt(survey->kinds[weight->id]) ||
                                     (tensor && oo_holds_rotations(survey->model->ctx, tensor)));
}

/* The oo_tie of each weight that is stored several times. Such copies have to stay equal. */
static oo_map tied_weights(oo_arena *arena, const oo_weight_survey *survey)
{
    oo_values sources = oo_graph_sources(arena, survey->model->graph), learnt = {0};
    for (int i = 0; i < sources.count; i++)
        if (oo_is_learnt(survey->kinds[sources.items[i]->id]))
            OO_PUSH(arena, &learnt, sources.items[i]);
    oo_ties ties = oo_find_ties(arena, &survey->module, learnt);
    oo_map tied = {.arena = arena};
    for (int i = 0; i < ties.count; i++) {
        *oo_map_pointer_slot(&tied, ties.items[i].original) = &ties.items[i];
        *oo_map_pointer_slot(&tied, ties.items[i].copy) = &ties.items[i];
    }
    return tied;
}

oo_layers oo_find_layers(oo_arena *arena, const oo_weight_survey *survey)
{
    oo_map tied = tied_weights(arena, survey);
    oo_layers layers = group(arena, oo_find_projections(arena, survey->model), &tied);
    for (int i = 0; i < layers.count; i++) {
        oo_layer *layer = layers.items[i];
        oo_value *weight = layer->weight;
        layer->is_table = is_table(survey, weight);
        layer->can_merge = !is_quantized(weight) && layer->readers.items[0].matrix == weight &&
                           !weight->pinned && !oo_map_get_pointer(&tied, weight) &&
                           oo_count_readers(arena, weight) == layer->readers.count;
    }
    oo_name_layers(survey, &layers);
    oo_find_parts(arena, layers);
    oo_find_heads(arena, survey->model, layers);
    return layers;
}
