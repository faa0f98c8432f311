/* Core operators, which have no decomposition, spelled for opsets that lack them or their types. */
#include "ir/build/branches_and_loops.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "ir/target/target.h"
#include "passes/lower/convert_opset/steps.h"

static oo_value *compare_or_equal(oo_builder *b, oo_value *larger, oo_value *smaller)
{
    if (oo_dtype_is_integer(oo_dtype_of(larger))) /* NaN rules this out for floats */
        return OO_EMIT(b, Not, OO_EMIT(b, Less, larger, smaller));
    return OO_EMIT(b, Or, OO_EMIT(b, Greater, larger, smaller), OO_EMIT(b, Equal, larger, smaller));
}

static oo_value *extreme(oo_builder *b, oo_op op, oo_value *x, oo_value *y)
{
    if (!y)
        return x;
    if (!oo_dtype_is_integer(oo_dtype_of(x)))
        return oo_build_value(b, op, OO_NO_ATTRS, OO_OPERANDS(x, y));
    oo_value *less = OO_EMIT(b, Less, x, y);
    return op == OO_OP_Min ? OO_EMIT(b, Where, less, x, y) : OO_EMIT(b, Where, less, y, x);
}

static oo_value *integer_extreme(oo_builder *b, const oo_node *node)
{
    oo_value *result = oo_input(node, 0);
    if (!oo_dtype_is_integer(oo_dtype_of(result)))
        return NULL;
    for (int i = 1; i < node->input_count; i++)
        result = extreme(b, node->schema->op, result, oo_input(node, i));
    return result;
}

static oo_value *clip(oo_builder *b, const oo_node *node)
{
    oo_value *bounds[2];
    for (int i = 0; i < 2; i++) {
        const oo_attr *attr = oo_find_attr(node, i ? "max" : "min");
        bounds[i] =
            attr ? oo_build_scalar_like(b, attr->f, oo_input(node, 0)) : oo_input(node, i + 1);
    }
    return extreme(b, OO_OP_Min, extreme(b, OO_OP_Max, oo_input(node, 0), bounds[0]), bounds[1]);
}

static oo_value *positions(oo_builder *b, oo_value *x, int64_t axis)
{
    return OO_EMIT(b, Range, oo_build_int(b, 0), oo_build_dim(b, x, axis), oo_build_int(b, 1));
}

static oo_value *trilu(oo_builder *b, const oo_node *node)
{
    oo_value *x = oo_input(node, 0);
    oo_value *columns = positions(b, x, -1);
    oo_value *diagonal = oo_build_unsqueeze(b, positions(b, x, -2), OO_INTS(1));
    if (oo_input(node, 1))
        diagonal = OO_EMIT(b, Add, diagonal, oo_input(node, 1));
    oo_value *outside = oo_get_int(node, "upper", 1) ? OO_EMIT(b, Less, columns, diagonal)
                                                     : OO_EMIT(b, Greater, columns, diagonal);
    if (oo_dtype_of(x) == OO_BOOL &&
        !oo_target_supports(b->ctx, OO_OP_Where, OO_BOOL, oo_builder_opset(b)))
        return OO_EMIT(b, And, x, OO_EMIT(b, Not, outside));
    return OO_EMIT(b, Where, outside, oo_build_scalar_like(b, 0, x), x);
}

static oo_value *constant_of_shape(oo_builder *b, const oo_node *node)
{
    const oo_attr *value = oo_find_attr(node, "value");
    if (value && value->tensor->count != 1)
        return NULL;
    oo_value *scalar =
        value ? oo_build_constant(b, oo_tensor_reshaped(b->ctx->arena, value->tensor, (oo_ints){0}))
              : oo_build_scalar(b, OO_FLOAT, 0);
    return OO_EMIT(b, Expand, scalar, oo_input(node, 0));
}

/* Before opset 9 only an initializer can hold integers. */
static oo_value *initializer(const oo_node *node)
{
    const oo_tensor *tensor = oo_constant_node_tensor(node);
    if (!tensor || oo_graph_function(node->graph))
        return NULL;
    oo_raise_ir_version(node->graph->model, 4);
    oo_value *value = oo_add_initializer(node->graph, NULL, tensor);
    oo_infer_source(value);
    return value;
}

/* Before opset 20 these take no bool. */
static oo_value *bool_reduction(oo_builder *b, const oo_node *node)
{
    if (oo_dtype_of(oo_input(node, 0)) != OO_BOOL || oo_static_count(oo_input(node, 0)) == 0)
        return NULL;
    oo_ints axes = {0};
    if (!oo_reduced_axes(node, &axes) || !axes.count)
        return NULL;
    oo_value *wide = oo_build_cast(b, oo_input(node, 0), OO_INT32);
    oo_value *reduced = oo_build_value(
        b, node->schema->op, OO_ATTRS(oo_attr_int("keepdims", oo_get_int(node, "keepdims", 1))),
        OO_OPERANDS(wide, oo_build_ints(b, axes)));
    return OO_EMIT(b, Greater, reduced, oo_build_scalar(b, OO_INT32, 0));
}

/* Identity took no sequence before opset 14. An output must still have a node of its own. */
static oo_value *same_sequence(oo_builder *b, const oo_node *node)
{
    oo_value *x = oo_input(node, 0);
    if (!oo_is_sequence(x) || !oo_innermost_dtype(x) || oo_innermost_dtype(x) == OO_STRING)
        return NULL;
    if (oo_replaces_freely(node->outputs[0], x))
        return x;
    return OO_EMIT(b, SequenceErase,
                   OO_EMIT(b, SequenceInsert, x, oo_build_scalar(b, oo_innermost_dtype(x), 0)));
}

/* Opset 18 let these take what is no optional, and that is always there. */
static oo_value *plain_element(oo_builder *b, const oo_node *node)
{
    oo_value *x = oo_input(node, 0);
    if (x && (!x->type || oo_is_optional(x)))
        return NULL;
    return node->op == OO_OP_OptionalGetElement ? x : oo_build_scalar(b, OO_BOOL, x != NULL);
}

static oo_value *substitute(oo_builder *b, const oo_node *node)
{
    oo_value *x = oo_input(node, 0);
    switch (node->op) {
    case OO_OP_Clip:
        return clip(b, node);
    case OO_OP_Constant:
        return initializer(node);
    case OO_OP_ConstantOfShape:
        return constant_of_shape(b, node);
    case OO_OP_GreaterOrEqual:
        return compare_or_equal(b, x, oo_input(node, 1));
    case OO_OP_Identity:
        return same_sequence(b, node);
    case OO_OP_LessOrEqual:
        return compare_or_equal(b, oo_input(node, 1), x);
    case OO_OP_Max:
    case OO_OP_Min:
        return integer_extreme(b, node);
    case OO_OP_OptionalGetElement:
    case OO_OP_OptionalHasElement:
        return plain_element(b, node);
    case OO_OP_ReduceMax:
    case OO_OP_ReduceMin:
        return bool_reduction(b, node);
    case OO_OP_Relu:
        return extreme(b, OO_OP_Max, x, oo_build_scalar_like(b, 0, x));
    case OO_OP_Trilu:
        return oo_dtype_bits(oo_dtype_of(x)) ? trilu(b, node) : NULL;
    default:
        return NULL;
    }
}

/* Slice took computed sizes three opsets before Split did. */
void oo_split_by_slices(oo_conversion *c, oo_value *sizes)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    oo_value **parts = OO_NEW_ARRAY(b->scratch, oo_value *, node->output_count);
    oo_value *axes = oo_build_ints(b, OO_INTS(oo_get_int(node, "axis", 0)));
    oo_value *start = oo_build_ints(b, OO_INTS(0));
    for (int i = 0; i < node->output_count; i++) {
        oo_value *end = OO_EMIT(b, Add, start, oo_build_slice(b, sizes, 0, i, i + 1));
        parts[i] = OO_EMIT(b, Slice, oo_input(node, 0), start, end, axes);
        start = end;
    }
    oo_replace_node(node, parts, node->output_count);
}

/* Only before opset 17 may the input and the scale differ in type. */
static bool normalize_in_common_type(oo_conversion *c)
{
    oo_dtype x = oo_dtype_of(oo_input(c->node, 0)), scale = oo_dtype_of(oo_input(c->node, 1));
    if (!oo_dtype_is_float(x) || !oo_dtype_is_float(scale) || x == scale)
        return false;
    oo_compute_in(c, 1, x == OO_DOUBLE || scale == OO_DOUBLE ? OO_DOUBLE : OO_FLOAT);
    return true;
}

bool oo_substitute_node(oo_conversion *c)
{
    if (c->node->op == OO_OP_LayerNormalization)
        return normalize_in_common_type(c);
    if (c->node->op == OO_OP_Split && oo_input(c->node, 1)) {
        oo_split_by_slices(c, oo_input(c->node, 1));
        return true;
    }
    oo_value *result = substitute(c->b, c->node);
    if (result)
        oo_replace_by_value(c->node, result);
    return result != NULL;
}
