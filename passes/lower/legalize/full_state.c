#include "passes/lower/legalize/full_state.h"

#include "ir/graph/value_queries.h"
#include "ir/infer/sizes.h"

#include <string.h>

static void read_zeros(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                       void *out)
{
    (void)ctx;
    (void)source;
    (void)offset;
    memset(out, 0, size);
}

static const oo_tensor *filled_out(oo_ctx *ctx, const oo_tensor *start, oo_ints dims)
{
    static const oo_source zeros = {.read = read_zeros};
    double element = oo_tensor_double(oo_tensor_load(ctx->arena, start), 0);
    if (element != 0)
        return oo_tensor_filled(ctx->arena, start->dtype, dims, element);
    oo_tensor *tensor = oo_tensor_header(ctx->arena, start->dtype, dims);
    tensor->source = &zeros;
    return tensor;
}

static bool fill_out(oo_value *state, const oo_value *parameter)
{
    oo_ctx *ctx = oo_graph_ctx(state->graph);
    const oo_tensor *start = state->initializer;
    oo_ints dims = {0};
    if (!parameter || oo_static_count(state) >= 0 || !oo_static_shape(parameter, &dims))
        return false;
    if (start && !oo_ints_equal(oo_tensor_dims(start), dims)) {
        if (start->count != 1)
            return false;
        oo_set_initializer(state, filled_out(ctx, start, dims));
    }
    state->input->type = oo_static_type(ctx, oo_dtype_of(state), dims);
    if (state->info)
        state->info->type = state->input->type;
    state->graph->model->edits++;
    return true;
}

bool oo_give_state_full_shapes(oo_arena *arena, oo_model *model)
{
    oo_values inputs = model->graph->inputs;
    oo_map by_name = {.arena = arena};
    for (int i = 0; i < inputs.count; i++)
        if (inputs.items[i]->name)
            *oo_map_name_slot(&by_name, inputs.items[i]->name) = inputs.items[i];
    bool changed = false;
    for (int i = 0; i < inputs.count; i++) {
        const oo_info *input = inputs.items[i]->input;
        if (input->role == OO_ROLE_OPTIMIZER_STATE && input->target)
            changed |= fill_out(inputs.items[i], oo_map_get_name(&by_name, input->target));
    }
    if (changed)
        oo_infer_sizes_anew(model);
    return changed;
}
