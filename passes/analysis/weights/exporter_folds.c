#include "passes/analysis/weights/exporter_folds.h"

#include "base/strings.h"
#include "ir/graph/weight_marks.h"
#include "passes/analysis/weights/masks_and_tables.h"
#include "passes/analysis/weights/zero_patterns.h"

#include <string.h>

enum {
    CHANCE_ZEROS = 16 /* with fewer zeros than one in so many, folded_masks.c looks closer */
};

/* The exporter names each value after the function that gave it. */
static bool passed_through(const oo_weight_survey *survey, const oo_value *value,
                           const char *const *patterns)
{
    oo_names steps = oo_folded_steps(&survey->module, value);
    for (int i = 0; i < steps.count; i++)
        for (const char *const *pattern = patterns; *pattern; pattern++)
            if (oo_glob_matches(*pattern, steps.items[i]))
                return true;
    return false;
}
#define PASSED_THROUGH(survey, value, ...)                                                         \
    passed_through(survey, value, (const char *const[]){__VA_ARGS__, NULL})

static bool is_folded_parameter(const oo_weight_survey *survey, const oo_value *value)
{
    return survey->kinds[value->id] == OO_WEIGHT_PARAMETER && value->initializer && !value->input &&
           !value->pinned && !value->graph->owner && !oo_is_graph_output(value) &&
           oo_is_folded(value) && !oo_glob_matches("*.folded", value->name) &&
           oo_can_peek(survey->model->ctx, value->initializer);
}

/* The first slice along the axis, or NULL if another differs from it. */
static const oo_tensor *repeated_slice(oo_arena *arena, const oo_tensor *tensor, int axis)
{
    size_t slice = oo_payload_size(tensor->dtype, 1);
    for (int i = axis + 1; i < tensor->rank; i++)
        slice *= (size_t)tensor->dims[i];
    size_t block = slice * (size_t)tensor->dims[axis];
    const char *data = tensor->data;
    for (size_t start = 0; start < tensor->size; start += block)
        if (memcmp(data + start, data + start + slice, block - slice) != 0)
            return NULL;
    int64_t *dims = oo_memdup(arena, tensor->dims, (size_t)tensor->rank * sizeof *dims);
    dims[axis] = 1;
    void *payload;
    oo_tensor *first = oo_tensor_new(arena, tensor->dtype, (oo_ints){dims, tensor->rank}, &payload);
    for (size_t i = 0; i * block < tensor->size; i++)
        memcpy((char *)payload + i * slice, data + i * block, slice);
    return first;
}

/* In a tensor of one number, only its size tells an axis that was repeated. */
static int batch_axis(const oo_graph *graph, const oo_tensor *tensor)
{
    int64_t batch = graph->inputs.count ? oo_static_dim(graph->inputs.items[0], 0) : -1;
    for (int axis = 0; axis < tensor->rank - 1; axis++)
        if (tensor->dims[axis] == batch)
            return axis;
    return -1;
}

const oo_tensor *oo_tensor_before_repeating(const oo_weight_survey *survey, const oo_value *value)
{
    if (!is_folded_parameter(survey, value) ||
        !PASSED_THROUGH(survey, value, "expand*", "repeat*", "embedding*"))
        return NULL;
    oo_ctx *ctx = survey->model->ctx;
    bool is_uniform = oo_is_uniform(ctx, value->initializer);
    const oo_tensor *whole = oo_tensor_load(survey->module.arena, value->initializer);
    const oo_tensor *tensor = whole;
    for (int axis = 0; axis < whole->rank; axis++) {
        if (whole->dims[axis] == 1 || (is_uniform && axis != batch_axis(value->graph, whole)))
            continue;
        const oo_tensor *slice = repeated_slice(ctx->arena, tensor, axis);
        tensor = slice ? slice : tensor;
    }
    return tensor == whole ? NULL : tensor;
}

bool oo_was_multiplied(const oo_weight_survey *survey, const oo_value *value)
{
    return PASSED_THROUGH(survey, value, "mul", "mul_*");
}

static bool was_multiplied_by_buffer(const oo_weight_survey *survey, const oo_value *value)
{
    oo_module_tensors sources = oo_folded_from(&survey->module, value);
    for (int i = 0; i < sources.count; i++)
        if (!sources.items[i]->is_parameter && !oo_is_statistic_name(sources.items[i]->name))
            return oo_was_multiplied(survey, value);
    return false;
}

bool oo_was_masked(const oo_weight_survey *survey, const oo_value *value)
{
    return was_multiplied_by_buffer(survey, value) ||
           PASSED_THROUGH(survey, value, "tril*", "triu*", "masked_fill*", "where*");
}

const oo_tensor *oo_mask_folded_into(const oo_weight_survey *survey, const oo_value *value)
{
    if (!is_folded_parameter(survey, value) || !(survey->reads[value->id] & OO_READ_AS(WEIGHT)) ||
        !oo_was_masked(survey, value))
        return NULL;
    const oo_tensor *tensor = oo_tensor_load(survey->module.arena, value->initializer);
    if (oo_zero_pattern_of(survey->model->ctx, tensor, false).looks_initial)
        return NULL;
    void *payload;
    oo_tensor *mask =
        oo_tensor_new(survey->model->ctx->arena, tensor->dtype, oo_tensor_dims(tensor), &payload);
    int64_t zeros = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        bool is_hidden = oo_tensor_double(tensor, i) == 0;
        oo_store_double(tensor->dtype, payload, i, !is_hidden);
        zeros += is_hidden;
    }
    return zeros > tensor->count / CHANCE_ZEROS ? mask : NULL;
}
