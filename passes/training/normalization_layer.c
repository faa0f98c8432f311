#include "passes/training/normalization_layer.h"

#include "ir/graph/operand.h"

bool oo_uses_batch_statistics(const oo_node *layer)
{
    return oo_get_int(layer, "training_mode", 0) || oo_result(layer, OO_BN_NEW_MEAN) ||
           oo_result(layer, OO_BN_NEW_VARIANCE);
}

/* Exporters write a layer that keeps no running statistics so. */
static bool comes_from_batch(const oo_value *statistic)
{
    while (statistic && statistic->producer && statistic->producer->op != OO_OP_ReduceMean)
        statistic = oo_input(statistic->producer, 0);
    return statistic && statistic->producer;
}

static const char *stored_name(const oo_value *statistic)
{
    return statistic->producer || !statistic->name ? "" : statistic->name;
}

const oo_notes *oo_with_statistics_named(const oo_node *layer, const oo_notes *notes)
{
    if (oo_notes_get(notes, OO_RUNNING_MEAN_KEY) || comes_from_batch(oo_input(layer, OO_BN_MEAN)))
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
