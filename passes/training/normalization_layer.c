#include "passes/training/normalization_layer.h"

#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "passes/analysis/activity.h"

bool oo_uses_batch_statistics(const oo_node *layer)
{
    return oo_get_int(layer, "training_mode", 0) || oo_result(layer, OO_BN_NEW_MEAN) ||
           oo_result(layer, OO_BN_NEW_VARIANCE);
}

/* What the value's elements were moved here from; or NULL. */
static const oo_value *moved_from(const oo_value *value)
{
    const oo_node *node = value->producer;
    return node && oo_role_of_operand(node, 0) == OO_OPERAND_MOVED ? oo_input(node, 0) : NULL;
}

/* Exporters give a layer that keeps no running statistics those of its own data, perhaps taken
 * before the data got its present shape. */
static bool has_mean_of_batch(const oo_node *layer)
{
    oo_value *mean = oo_input(layer, OO_BN_MEAN);
    if (!mean->producer)
        return false;
    oo_arena *arena = oo_arena_open(oo_node_ctx(layer));
    oo_activity *behind = oo_activity_behind(arena, &oo_by_elements, layer->graph->model->graph,
                                             (oo_values){&mean, 1, 1}, NULL);
    const oo_value *data = oo_input(layer, 0);
    while (data && !oo_activity_origin(behind, data))
        data = moved_from(data);
    oo_arena_close(arena);
    return data != NULL;
}

static const char *stored_name(const oo_value *statistic)
{
    return statistic->producer || !statistic->name ? "" : statistic->name;
}

const oo_notes *oo_with_statistics_named(const oo_node *layer, const oo_notes *notes)
{
    if (oo_notes_get(notes, OO_RUNNING_MEAN_KEY) || has_mean_of_batch(layer))
        return notes;
    oo_ctx *ctx = oo_node_ctx(layer);
    notes =
        oo_notes_with(ctx, notes, OO_RUNNING_MEAN_KEY, stored_name(oo_input(layer, OO_BN_MEAN)));
    return oo_notes_with(ctx, notes, OO_RUNNING_VARIANCE_KEY,
                         stored_name(oo_input(layer, OO_BN_VARIANCE)));
}

const oo_notes *oo_without_statistics_named(oo_ctx *ctx, const oo_notes *notes)
{
    if (!oo_notes_get(notes, OO_RUNNING_MEAN_KEY))
        return notes;
    return oo_notes_with(ctx, oo_notes_with(ctx, notes, OO_RUNNING_MEAN_KEY, NULL),
                         OO_RUNNING_VARIANCE_KEY, NULL);
}
