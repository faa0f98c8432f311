/* BatchNormalization in all its versions, and the operators whose old meaning no text rule
 * matches, in terms of their present one. */
#include "ir/build/channel_layout.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/rule.h"

enum {
    FIRST_OPSET_WITH_TRAINING_MODE = 14
};

/* Old versions with spatial=0 keep statistics for each element of a sample. */
static bool is_spatial(const oo_node *node)
{
    return oo_get_int(node, "spatial", 1) != 0;
}

/* An operand, ready to broadcast against x. */
static oo_value *statistic(const oo_rewrite *rewrite, int index, oo_value *x)
{
    oo_value *operand = oo_build_cast_like(rewrite->b, oo_input(rewrite->node, index), x);
    return is_spatial(rewrite->node) ? oo_build_by_channel(rewrite->b, operand, oo_rank(x))
                                     : operand;
}

static oo_value *batch_mean(const oo_rewrite *rewrite, oo_value *x)
{
    oo_builder *b = rewrite->b;
    oo_ints axes = oo_joined(b, OO_INTS(0),
                             is_spatial(rewrite->node) && oo_rank(x) > 2 ? oo_spatial_axes(b, x)
                                                                         : (oo_ints){0});
    return OO_EMIT(b, ReduceMean, x, oo_build_ints(b, axes));
}

/* Output `index` is the running statistic, and in old versions the one two later the batch's. */
static void update_statistic(oo_rewrite *rewrite, int index, oo_value *current)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_value *running = oo_input(node, index + 2);
    double momentum = oo_get_float(node, "momentum", 0);
    current = oo_build_reshape_like(b, current, running);
    oo_value *blend =
        OO_EMIT(b, Add,
                OO_EMIT(b, Mul, oo_build_cast_like(b, running, current),
                        oo_build_scalar_like(b, momentum, current)),
                OO_EMIT(b, Mul, current, oo_build_scalar_like(b, 1 - momentum, current)));
    if (oo_result(node, index))
        rewrite->results[index] = oo_build_cast_like(b, blend, running);
    if (oo_result(node, index + 2))
        rewrite->results[index + 2] = oo_build_cast_like(b, current, running);
}

static bool decompose_batch_normalization(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    if (oo_rank(oo_input(node, 0)) < 1)
        return false;
    bool training = node->schema->since < FIRST_OPSET_WITH_TRAINING_MODE
                        ? node->output_count > 1
                        : oo_get_int(node, "training_mode", 0) != 0;
    if (!training && node->output_count > 1)
        return false;
    oo_value *x = oo_build_widened(b, oo_input(node, 0));
    oo_value *mean = training ? batch_mean(rewrite, x) : statistic(rewrite, 3, x);
    oo_value *centered = OO_EMIT(b, Sub, x, mean);
    oo_value *variance = training ? batch_mean(rewrite, OO_EMIT(b, Mul, centered, centered))
                                  : statistic(rewrite, 4, x);
    oo_value *epsilon = oo_build_scalar_like(b, oo_get_float(node, "epsilon", 0), x);
    oo_value *gain = OO_EMIT(b, Div, statistic(rewrite, 1, x),
                             OO_EMIT(b, Sqrt, OO_EMIT(b, Add, variance, epsilon)));
    oo_value *y = OO_EMIT(b, Add, OO_EMIT(b, Mul, centered, gain), statistic(rewrite, 2, x));
    rewrite->results[0] = oo_build_cast_like(b, y, oo_input(node, 0));
    if (training) {
        update_statistic(rewrite, 1, mean);
        update_statistic(rewrite, 2, variance);
    }
    return true;
}

/* It had one scale and one bias for each group. */
static bool decompose_old_group_normalization(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_value *x = oo_input(node, 0);
    int64_t groups = oo_get_int(node, "num_groups", 0);
    if (!oo_has_old_meaning(node) || groups < 1)
        return false;
    /* A -1 in the target would fail on an empty batch. */
    oo_value *sample =
        OO_EMIT(b, ReduceProd, oo_build_slice(b, oo_build_shape(b, x), 0, 1, INT64_MAX));
    oo_value *count = oo_build_ints(b, OO_INTS(groups));
    oo_value *target = oo_build_concat(
        b, 0, OO_OPERANDS(oo_build_dims(b, x, OO_INTS(0)), count, OO_EMIT(b, Div, sample, count)));
    oo_value *y =
        OO_EMIT_WITH(b, InstanceNormalization,
                     OO_ATTRS(oo_attr_float("epsilon", oo_get_float(node, "epsilon", 0))),
                     oo_build_reshape(b, x, target), oo_input(node, 1), oo_input(node, 2));
    rewrite->results[0] = oo_build_reshape_like(b, y, x);
    return true;
}

/* They worked on all axes from `axis` on. */
static bool decompose_old_softmax(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_value *x = oo_input(node, 0);
    if (!oo_has_old_meaning(node))
        return false;
    oo_value *rows =
        OO_EMIT_WITH(b, Flatten, OO_ATTRS(oo_attr_int("axis", oo_get_int(node, "axis", 1))), x);
    oo_value *y = oo_build_value(b, node->op, OO_ATTRS(oo_attr_int("axis", 1)), &rows, 1);
    rewrite->results[0] = oo_build_reshape_like(b, y, x);
    return true;
}

const oo_rule oo_rules_normalization_decompositions[] = {
    {"BatchNormalization", "decompose", OO_OP_BatchNormalization,
     .rewrite = decompose_batch_normalization},
    {"GroupNormalization", "decompose", OO_OP_GroupNormalization,
     .rewrite = decompose_old_group_normalization},
    {"Softmax", "decompose", OO_OP_Softmax, .rewrite = decompose_old_softmax},
    {"LogSoftmax", "decompose", OO_OP_LogSoftmax, .rewrite = decompose_old_softmax},
    {"Hardmax", "decompose", OO_OP_Hardmax, .rewrite = decompose_old_softmax},
    {0},
};
