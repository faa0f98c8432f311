/* Operators on levels have the gradient of the same computation in float. That is built after the
 * forward graph, where only the parts that its gradient reads stay. */
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/autodiff/tape.h"

/* How a scale or zero point that is a list lines up with its tensor. */
typedef struct {
    int trailing_axes; /* after the one that it runs along */
    bool only_vectors; /* one of a higher rank is laid out already */
} layout;

static const layout by_column = {0};
static const layout by_row = {.trailing_axes = 1, .only_vectors = true};

static oo_value *laid_out(oo_builder *b, oo_value *setting, layout how)
{
    setting = oo_build_cast(b, setting, OO_FLOAT);
    if (oo_rank(setting) == 0 || (how.only_vectors && oo_rank(setting) > 1))
        return setting;
    if (oo_static_count(setting) == 1)
        return oo_build_reshape(b, setting, oo_build_ints(b, (oo_ints){0}));
    if (!how.trailing_axes)
        return setting;
    int64_t *shape = OO_NEW_ARRAY(b->scratch, int64_t, how.trailing_axes + 1);
    for (int i = 0; i <= how.trailing_axes; i++)
        shape[i] = i ? 1 : -1;
    return OO_EMIT(b, Reshape, setting, oo_build_ints(b, (oo_ints){shape, how.trailing_axes + 1}));
}

static oo_value *dequantized(oo_builder *b, oo_value *levels, oo_value *scale, oo_value *zero,
                             layout how)
{
    oo_value *real = oo_build_cast(b, levels, OO_FLOAT);
    if (zero)
        real = OO_EMIT(b, Sub, real, laid_out(b, zero, how));
    if (scale)
        real = OO_EMIT(b, Mul, real, laid_out(b, scale, how));
    oo_assume_shape(real, levels);
    return real;
}

/* Its gradient needs to know where the result saturates, so the product is computed again. */
static oo_value *requantized(oo_builder *b, oo_value *real, oo_value *scale, oo_value *zero)
{
    if (oo_static_count(scale) == 1 && oo_static_count(zero) == 1)
        return OO_EMIT(b, QuantizeLinear, real, laid_out(b, scale, by_column),
                       oo_build_reshape(b, zero, oo_build_ints(b, (oo_ints){0})));
    oo_value *level = OO_EMIT(b, Add, OO_EMIT(b, Div, real, laid_out(b, scale, by_row)),
                              laid_out(b, zero, by_row));
    return OO_EMIT(b, QuantizeLinear, level, oo_build_scalar(b, OO_FLOAT, 1),
                   oo_build_scalar_like(b, 0, zero));
}

/* The two factors of a product or a convolution. */
static void dequantize_factors(oo_builder *b, const oo_node *node, const layout *layouts,
                               oo_value **factors)
{
    bool has_scales = node->op == OO_OP_QLinearConv || node->op == OO_OP_QLinearMatMul;
    for (int i = 0; i < 2; i++)
        factors[i] =
            has_scales ? dequantized(b, oo_input(node, 3 * i), oo_input(node, 3 * i + 1),
                                     oo_input(node, 3 * i + 2), layouts[i])
                       : dequantized(b, oo_input(node, i), NULL, oo_input(node, i + 2), layouts[i]);
}

static bool differentiate_product(oo_backward *step)
{
    oo_builder *b = step->b;
    const oo_node *node = step->node;
    oo_substitute substitute = oo_substitute_begin(step);
    oo_value *factors[2];
    dequantize_factors(b, node, (layout[]){by_row, by_column}, factors);
    oo_value *result = OO_EMIT(b, MatMul, factors[0], factors[1]);
    if (node->op == OO_OP_QLinearMatMul)
        result = requantized(b, result, oo_input(node, 6), oo_input(node, 7));
    return oo_substitute_end(step, substitute, &result);
}

static bool differentiate_convolution(oo_backward *step)
{
    oo_builder *b = step->b;
    const oo_node *node = step->node;
    int rank = oo_rank(oo_result(node, 0));
    if (rank < 3) {
        step->why_not = "its rank is not known";
        return false;
    }
    oo_substitute substitute = oo_substitute_begin(step);
    oo_value *operands[3] = {0};
    dequantize_factors(b, node, (layout[]){by_column, {.trailing_axes = rank - 1}}, operands);
    if (oo_input(node, 8))
        operands[2] =
            OO_EMIT(b, Mul, dequantized(b, oo_input(node, 8), oo_input(node, 1), NULL, by_column),
                    laid_out(b, oo_input(node, 4), by_column));
    oo_value *result =
        oo_build_value(b, OO_OP_Conv, (oo_attrs){node->attrs, node->attr_count}, operands, 3);
    if (node->op == OO_OP_QLinearConv)
        result = requantized(b, result, oo_input(node, 6), oo_input(node, 7));
    return oo_substitute_end(step, substitute, &result);
}

/* A shift rescales levels. The number of places is a setting. */
static bool differentiate_shift(oo_backward *step)
{
    oo_builder *b = step->b;
    if (step->wanted[1])
        return false;
    double base = oo_attr_is(step->node, "direction", "LEFT") ? 2 : 0.5;
    oo_value *places = oo_build_cast(b, step->operands[1], OO_FLOAT);
    oo_value *factor = OO_EMIT(b, Pow, oo_build_scalar(b, OO_FLOAT, base), places);
    if (step->node->schema->since >= 28) { /* any other distance leaves nothing of the level */
        oo_value *zero = oo_build_scalar(b, OO_FLOAT, 0);
        oo_value *width =
            oo_build_scalar(b, OO_FLOAT, oo_dtype_bits(oo_dtype_of(step->operands[0])));
        oo_value *is_within = OO_EMIT(b, And, OO_EMIT(b, GreaterOrEqual, places, zero),
                                      OO_EMIT(b, Less, places, width));
        factor = OO_EMIT(b, Where, is_within, factor, zero);
    }
    step->outgoing[0] =
        oo_build_unbroadcast(b, OO_EMIT(b, Mul, step->incoming[0], factor), step->operands[0]);
    return true;
}

const oo_rule oo_rules_quantized_gradients[] = {
    {"MatMulInteger", "grad", OO_OP_MatMulInteger, .differentiate = differentiate_product},
    {"QLinearMatMul", "grad", OO_OP_QLinearMatMul, .differentiate = differentiate_product},
    {"ConvInteger", "grad", OO_OP_ConvInteger, .differentiate = differentiate_convolution},
    {"QLinearConv", "grad", OO_OP_QLinearConv, .differentiate = differentiate_convolution},
    {"BitShift", "grad", OO_OP_BitShift, .differentiate = differentiate_shift},
    {0},
};
