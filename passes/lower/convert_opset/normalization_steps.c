/* The steps of the operators that normalize. */
#include "ir/graph/edit.h"
#include "passes/lower/convert_opset/steps.h"

/* With spatial=0 each element of a sample had statistics of its own, as a channel has. */
static const char *batch_norm_features_up(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    if (oo_get_int(node, "spatial", 1))
        return NULL;
    oo_remove_attr(node, "spatial");
    oo_value **inputs = OO_NEW_ARRAY(b->scratch, oo_value *, node->input_count);
    inputs[0] = OO_EMIT(b, Flatten, oo_input(node, 0));
    for (int i = 1; i < node->input_count; i++)
        inputs[i] = oo_build_reshape(b, oo_input(node, i), oo_build_ints(b, OO_INTS(-1)));
    const oo_node *twin = oo_build_twin(c, inputs);
    oo_value **results = OO_NEW_ARRAY(b->scratch, oo_value *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            results[i] = oo_build_reshape_like(b, twin->outputs[i], oo_input(node, i > 0));
    oo_replace_node(node, results, node->output_count);
    return NULL;
}

/* The number of outputs chose the mode, and training gave two more of them. */
static const char *batch_norm_up(oo_conversion *c)
{
    oo_node_trim(c->node);
    if (c->node->output_count == 1)
        return NULL;
    if (!oo_drop_outputs(c->node, 3))
        return "its outputs saved_mean and saved_var went in opset 14";
    oo_ensure_output(c->node, 1);
    oo_ensure_output(c->node, 2);
    oo_set_attr(c->node, oo_attr_int("training_mode", 1));
    return NULL;
}

static const char *batch_norm_down(oo_conversion *c)
{
    if (oo_get_int(c->node, "training_mode", 0))
        for (int i = 1; i < 5; i++)
            oo_ensure_output(c->node, i);
    oo_remove_attr(c->node, "training_mode");
    return NULL;
}

/* The scale and the bias had one element for each group, and now have one for each channel. */
static const char *group_norm_up(oo_conversion *c)
{
    oo_builder *b = c->b;
    int64_t groups = oo_get_int(c->node, "num_groups", 0);
    if (groups <= 0)
        return "its num_groups is not positive";
    oo_value *channels = oo_build_dims(b, oo_input(c->node, 0), OO_INTS(1));
    oo_value *group_size = OO_EMIT(b, Div, channels, oo_build_int(b, groups));
    for (int i = 1; i <= 2; i++) {
        oo_value *column = oo_build_unsqueeze(b, oo_input(c->node, i), OO_INTS(1));
        oo_value *repeated = OO_EMIT(b, Expand, column, group_size);
        oo_swap_input(c->node, i, OO_EMIT(b, Reshape, repeated, oo_build_ints(b, OO_INTS(-1))));
    }
    return NULL;
}

static const char *group_norm_down(oo_conversion *c)
{
    (void)c;
    return "its versions before opset 21 are deprecated";
}

/* Softmax and its kin worked on all axes from `axis` on, and now work on that one alone. */
static bool axis_is_in_effect_last(const oo_value *x, int64_t axis)
{
    if (axis == -1)
        return true;
    if (!oo_normalize_axis(&axis, oo_rank(x)))
        return false;
    while (++axis < oo_rank(x))
        if (oo_static_dim(x, axis) != 1)
            return false;
    return true;
}

static oo_value *along_last_axis(oo_conversion *c, oo_value *x)
{
    return oo_build_value(c->b, c->node->schema->op, OO_ATTRS(oo_attr_int("axis", -1)), &x, 1);
}

static const char *softmax_up(oo_conversion *c)
{
    oo_value *x = oo_input(c->node, 0);
    int64_t axis = oo_get_int(c->node, "axis", 1);
    if (axis_is_in_effect_last(x, axis)) {
        oo_set_attr(c->node, oo_attr_int("axis", axis));
        return NULL;
    }
    oo_value *rows = OO_EMIT_WITH(c->b, Flatten, OO_ATTRS(oo_attr_int("axis", axis)), x);
    oo_value *result = oo_build_reshape_like(c->b, along_last_axis(c, rows), x);
    const oo_node *reshape = oo_produced_by(result, OO_OP_Reshape);
    if (reshape && !oo_constant(oo_input(reshape, 1))) /* a size may be zero, in opset 13 too */
        result = OO_EMIT_WITH(c->b, Reshape, OO_ATTRS(oo_attr_int("allowzero", 1)),
                              oo_input(reshape, 0), oo_input(reshape, 1));
    oo_replace_by_value(c->node, result);
    return NULL;
}

static const char *softmax_down(oo_conversion *c)
{
    oo_value *x = oo_input(c->node, 0);
    int64_t axis = oo_get_int(c->node, "axis", -1);
    int rank = oo_rank(x);
    if (axis_is_in_effect_last(x, axis)) {
        oo_set_attr(c->node, oo_attr_int("axis", axis));
        return NULL;
    }
    if (!oo_normalize_axis(&axis, rank))
        return "before opset 13 its axis must be the last, and the rank is not known";
    int64_t *swap = OO_NEW_ARRAY(c->b->scratch, int64_t, rank);
    for (int i = 0; i < rank; i++)
        swap[i] = i;
    swap[axis] = rank - 1;
    swap[rank - 1] = axis;
    oo_value *result = along_last_axis(c, oo_build_transpose(c->b, x, (oo_ints){swap, rank}));
    oo_replace_by_value(c->node, oo_build_transpose(c->b, result, (oo_ints){swap, rank}));
    return NULL;
}

const oo_version_step oo_normalization_steps[] = {
    {OO_OP_BatchNormalization, 9, batch_norm_features_up, NULL},
    {OO_OP_BatchNormalization, 14, batch_norm_up, batch_norm_down},
    {OO_OP_GroupNormalization, 21, group_norm_up, group_norm_down},
    {OO_OP_Hardmax, 13, softmax_up, softmax_down},
    {OO_OP_LogSoftmax, 13, softmax_up, softmax_down},
    {OO_OP_Softmax, 13, softmax_up, softmax_down},
    {0},
};
