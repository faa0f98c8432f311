#include "passes/training/optimizer_state.h"

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"

static const oo_tensor *single_element(oo_ctx *ctx, oo_dtype dtype, int rank, double element)
{
    int count = rank < 0 ? 0 : rank;
    int64_t *ones = OO_NEW_ARRAY(ctx->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        ones[i] = 1;
    return oo_tensor_filled(ctx->arena, dtype, (oo_ints){ones, count}, element);
}

static oo_value *add_defaulted_input(oo_step_state *state, const char *name, const oo_type *type,
                                     double initial, oo_role role)
{
    oo_ctx *ctx = oo_graph_ctx(state->graph);
    oo_value *value = oo_add_initializer(state->graph, NULL,
                                         single_element(ctx, type->dtype, type->rank, initial));
    value->name = oo_claim_name(&state->taken, name, value);
    oo_make_input(value, type);
    value->input->role = role;
    oo_infer_source(value);
    return value;
}

oo_value *oo_add_scalar_input(oo_step_state *state, const char *name, oo_dtype dtype,
                              double initial, oo_role role)
{
    const oo_type *type = oo_static_type(oo_graph_ctx(state->graph), dtype, (oo_ints){0});
    return add_defaulted_input(state, name, type, initial, role);
}

oo_value *oo_add_parameter_state(oo_step_state *state, const oo_value *parameter,
                                 const char *suffix, oo_dtype dtype)
{
    oo_value *value = add_defaulted_input(
        state, oo_format(state->arena, "%s.%s", parameter->name, suffix),
        oo_tensor_type(oo_graph_ctx(state->graph), dtype, oo_rank(parameter), NULL), 0,
        OO_ROLE_OPTIMIZER_STATE);
    value->input->target = parameter->name;
    return value;
}

void oo_change_state(oo_step_state *state, oo_value *target, oo_value *value, oo_value *parameter)
{
    OO_PUSH(state->arena, &state->changes, (oo_state_change){target, value, parameter});
}

const oo_tensor *oo_optional_state_start(const oo_value *input)
{
    if (!input || !input->input || input->input->role != OO_ROLE_OPTIMIZER_STATE ||
        !oo_value_note(input, OO_OPTIONAL_STATE_KEY))
        return NULL;
    oo_dtype dtype = oo_dtype_of(input);
    if (dtype != OO_INT64 && !oo_dtype_is_differentiable(dtype))
        return NULL;
    oo_ctx *ctx = oo_graph_ctx(input->graph);
    oo_ints dims = {0};
    return oo_static_shape(input, &dims) ? oo_tensor_filled(ctx->arena, dtype, dims, 0)
                                         : single_element(ctx, dtype, oo_rank(input), 0);
}
