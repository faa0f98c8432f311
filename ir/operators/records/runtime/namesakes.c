/* onnxruntime's own forerunners of standard operators, and its copies between devices. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

#define LIKE_STANDARD(rule, name)                                                                  \
    static void rule(oo_site *site)                                                                \
    {                                                                                              \
        oo_operator_##name.infer(site);                                                            \
    }

LIKE_STANDARD(copy, Identity)
LIKE_STANDARD(expand_dims, Unsqueeze)
LIKE_STANDARD(gather_nd, GatherND)
LIKE_STANDARD(pad, Pad)

static void bias_dropout(oo_site *site)
{
    double training = 1;
    const oo_value *mode = oo_input(site->node, 4);
    site->insight.is_random = mode && !(oo_constant_number(mode, &training) && training == 0);
    site->insight.is_pure = !site->insight.is_random;
    oo_operator_Dropout.infer(site);
}

static void grid_sample(oo_site *site)
{
    oo_yield_dtype(site, 0, oo_dtype_of(oo_input(site->node, 0)));
    oo_operator_GridSample.infer(site);
}

/* Without a step, it counts in ones. */
static void range(oo_site *site)
{
    const oo_dim *length = oo_dim_sub(site->ctx, oo_operand_dim(site, 1), oo_operand_dim(site, 0));
    if (oo_input(site->node, 2))
        oo_operator_Range.infer(site);
    else
        oo_yield(site, 0, OO_DIMS(oo_dim_max(site->ctx, length, oo_dim_constant(site->ctx, 0))));
}

static void unfold(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    int64_t axis = oo_get_int(site->node, "dim", -1);
    const oo_dim *size = oo_attr_dim(site, "size"), *step = oo_attr_dim(site, "step");
    if (!oo_normalize_axis(&axis, shape.count) || !oo_dim_at_least(site->ctx, size, 1) ||
        !oo_dim_at_least(site->ctx, step, 1))
        return;
    const oo_dim *travel = oo_dim_sub(site->ctx, shape.at[axis], size);
    shape.at[axis] = oo_dim_affine(site->ctx, oo_dim_floor_div(site->ctx, travel, step), 1, 1);
    oo_dims_push(&shape, size);
    oo_yield(site, 0, &shape);
}

#define MOVES .cost = OO_COST_CHEAP, .roles = {[0] = OO_OPERAND_MOVED}

const oo_operator oo_operators_namesakes[] = {
    {OO_MICROSOFT(BiasDropout), .cost = OO_COST_CHEAP,
     .roles = {[1] = OO_OPERAND_BIAS, [3] = OO_OPERAND_SETTING}, .infer = bias_dropout},
    {OO_MICROSOFT(ExpandDims), MOVES, .infer = expand_dims},
    {OO_MICROSOFT(GatherND), MOVES, .infer = gather_nd},
    {OO_MICROSOFT(GridSample), .infer = grid_sample},
    {OO_MICROSOFT(Pad), .cost = OO_COST_CHEAP,
     .roles = {[0] = OO_OPERAND_MOVED, [2] = OO_OPERAND_SETTING}, .infer = pad},
    {OO_MICROSOFT(Range), .cost = OO_COST_CHEAP, .every_role = OO_OPERAND_SETTING, .infer = range},
    {OO_MICROSOFT(Trilu), .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape},
    {OO_MICROSOFT(UnfoldTensor), MOVES, .infer = unfold},
    {OO_UNOFFICIAL(MemcpyFromHost), MOVES, .infer = copy},
    {OO_UNOFFICIAL(MemcpyToHost), MOVES, .infer = copy},
    {0},
};
