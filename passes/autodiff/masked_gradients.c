#include "passes/autodiff/masked_gradients.h"

#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "patterns/helpers/putting_back.h"

#include <math.h>

enum {
    LARGEST_READ_CONSTANT = 1024,
    LONGEST_SEARCH = 16
};

static const double LARGEST_EPSILON = 0.01;

/* Operators. */

/* Each result is a sum over many elements of an operand, or the operator is not seen into. */
static bool mixes_elements(const oo_node *node)
{
    return !node->op || node->has_subgraphs ||
           oo_has_trait(node, OO_MULTIPLIES_MATRICES | OO_CONVOLVES);
}

static bool is_softmax(const oo_node *node)
{
    return node->op == OO_OP_Softmax || node->op == OO_OP_LogSoftmax;
}

bool oo_is_guarded_whole(const oo_node *node)
{
    bool is_unary = node->op ? node->schema->max_inputs == 1 : node->input_count == 1;
    return is_softmax(node) || (is_unary && oo_has_trait(node, OO_ELEMENTWISE) &&
                                !oo_has_trait(node, OO_GRADIENT_SELECTS | OO_CONSTANT_SLOPES));
}

/* Hazards. */

static bool holds_only(oo_ctx *ctx, const oo_tensor *tensor, bool (*test)(double))
{
    if (!oo_tensor_available(ctx, tensor))
        return true; /* the graph shows nothing to the contrary */
    tensor = oo_tensor_load(ctx->arena, tensor);
    for (int64_t i = 0; i < tensor->count; i++)
        if (!test(oo_tensor_double(tensor, i)))
            return false;
    return true;
}

static bool is_finite(double number)
{
    return isfinite(number);
}

static bool is_nonzero(double number)
{
    return number != 0;
}

static bool is_number_within(const oo_value *value, double limit)
{
    double number = 0;
    return oo_constant_number(value, &number) && number > 0 && number <= limit;
}

/* What lies behind copies, and changes of one float type for another. */
static const oo_value *unwrapped(const oo_value *value)
{
    for (int i = 0; i < LONGEST_SEARCH && value->producer; i++) {
        if (!oo_dtype_is_float(oo_dtype_of(value)) ||
            !oo_repeats_first_operand(oo_operator_of(value->producer)))
            break;
        value = oo_input(value->producer, 0);
    }
    return value;
}

/* The model's author has kept it from zero, as by adding an epsilon. */
static bool avoids_zero(const oo_value *value)
{
    value = unwrapped(value);
    if (oo_produced_by(value, OO_OP_Sqrt))
        value = unwrapped(oo_input(value->producer, 0));
    const oo_tensor *constant = oo_constant(value);
    if (constant && !oo_dtype_is_float(constant->dtype) && !oo_dtype_is_integer(constant->dtype))
        return false;
    if (constant)
        return constant->count > LARGEST_READ_CONSTANT ||
               holds_only(oo_graph_ctx(value->graph), constant, is_nonzero);
    if (!oo_dtype_is_float(oo_dtype_of(value)) && oo_static_count(value) == 1)
        return true; /* a size */
    const oo_node *node = value->producer;
    double low = 0;
    if (oo_produced_by(value, OO_OP_Clip))
        return oo_operand_number(node, 1, &low) && low > 0;
    if (!node || (node->op != OO_OP_Add && node->op != OO_OP_Max))
        return false;
    double limit = node->op == OO_OP_Add ? LARGEST_EPSILON : INFINITY;
    return is_number_within(oo_input(node, 0), limit) || is_number_within(oo_input(node, 1), limit);
}

static bool has_pole(const oo_node *node)
{
    double exponent = 0;
    if (node->op == OO_OP_Div)
        return !avoids_zero(oo_input(node, 1));
    if (node->op == OO_OP_Pow)
        return !(oo_constant_number(oo_input(node, 1), &exponent) && exponent >= 0 &&
                 exponent == floor(exponent)) &&
               !avoids_zero(oo_input(node, 0));
    return oo_has_trait(node, OO_HAS_POLES) ||
           (oo_has_trait(node, OO_POLE_AT_ZERO) && !avoids_zero(oo_input(node, 0)));
}

static const oo_tensor *elements_of(const oo_value *value)
{
    const oo_node *filler = oo_produced_by(value, OO_OP_ConstantOfShape);
    const oo_attr *fill = filler ? oo_find_attr(filler, "value") : NULL;
    if (fill && fill->kind == OO_ATTR_TENSOR)
        return fill->tensor;
    return value->initializer ? value->initializer : oo_constant(value);
}

bool oo_is_fed_input(const oo_value *value)
{
    return value->input && !value->graph->owner && !value->initializer;
}

oo_hazard oo_hazard_of_value(const oo_value *value)
{
    if (!oo_dtype_is_differentiable(oo_dtype_of(value)))
        return OO_HAZARD_NONE;
    if (oo_is_fed_input(value))
        return OO_HAZARD_POSSIBLE | OO_HAZARD_PADDING;
    OO_FOR_EACH_USE (use, value)
        if (use->node && (use->node->op == OO_OP_IsNaN || use->node->op == OO_OP_IsInf))
            return OO_HAZARD_POSSIBLE;
    OO_FOR_EACH_USE (use, value)
        if (use->node && oo_role_of_use(use) == OO_OPERAND_ROTARY)
            return OO_HAZARD_NONE; /* cosines and sines */
    const oo_tensor *elements = elements_of(value);
    bool is_sound = !value->input || value->graph->owner;
    if (elements && elements->count > LARGEST_READ_CONSTANT)
        is_sound =
            value->input || elements->rank < 2; /* a parameter or a bias is no table of masks */
    else if (elements)
        is_sound = holds_only(oo_graph_ctx(value->graph), elements, is_finite);
    return is_sound ? OO_HAZARD_NONE : OO_HAZARD_POSSIBLE;
}

static bool tests_for_infinity(const oo_node *test)
{
    double number = 0;
    return test &&
           (test->op == OO_OP_IsInf ||
            (test->op == OO_OP_Equal && oo_operand_number(test, 1, &number) && isinf(number)));
}

static oo_hazard hazard_of_choice(const oo_node *where, oo_hazard choices, bool steered)
{
    /* These are the ways in which a model deals with rows that see no key. */
    if (tests_for_infinity(unwrapped(oo_input(where, 0))->producer) ||
        oo_produced_by(unwrapped(oo_input(where, 1)), OO_OP_Softmax) ||
        oo_produced_by(unwrapped(oo_input(where, 2)), OO_OP_Softmax))
        return choices & OO_HAZARD_POSSIBLE;
    return (choices & ~(oo_hazard)OO_HAZARD_POLE) | (choices && steered ? OO_HAZARD_PADDING : 0);
}

oo_hazard oo_hazard_of_results(const oo_node *node, oo_hazard operands, bool varies, bool steered)
{
    if (mixes_elements(node)) /* or every layer behind an input would be guarded */
        return (operands & OO_HAZARD_NAN_ROWS) |
               (operands & (OO_HAZARD_POLE | OO_HAZARD_NAN_ROWS) ? OO_HAZARD_POSSIBLE : 0);
    if (has_pole(node)) /* a root is finite at its pole */
        return operands | OO_HAZARD_POSSIBLE |
               (varies && node->op != OO_OP_Sqrt ? OO_HAZARD_POLE : 0) |
               (steered && node->op == OO_OP_Log ? OO_HAZARD_PADDING : 0);
    if (oo_has_trait(node, OO_GROWS_EXPONENTIALLY))
        return operands | OO_HAZARD_POSSIBLE;
    switch (node->op) {
    case OO_OP_Clip:
        return operands & (OO_HAZARD_POSSIBLE | OO_HAZARD_NAN_ROWS);
    case OO_OP_Where:
        return hazard_of_choice(node, operands, steered);
    case OO_OP_Softmax:
        return operands | (operands & OO_HAZARD_PADDING ? OO_HAZARD_NAN_ROWS : 0);
    default:
        return operands;
    }
}

/* Masks. */

static bool has_zeros(oo_mask mask)
{
    return mask.masks || mask.selects;
}

oo_mask oo_mask_of_sum(oo_mask left, oo_mask right)
{
    oo_mask sum = {.may_be_infinite = left.may_be_infinite || right.may_be_infinite};
    if (!left.condition || left.condition != right.condition) {
        sum.masks = left.masks && right.masks;
        sum.selects = has_zeros(left) && has_zeros(right);
        return sum;
    }
    sum.selects = left.selects || right.selects;
    if (left.keeps == right.keeps) { /* or else each keeps what the other discards */
        sum.masks = true;
        sum.condition = left.condition;
        sum.keeps = left.keeps;
    }
    return sum;
}

oo_mask oo_mask_of_parts(oo_mask first, oo_mask second)
{
    return (oo_mask){.masks = first.masks || second.masks,
                     .selects = first.selects || second.selects,
                     .may_be_infinite = first.may_be_infinite || second.may_be_infinite};
}

/* Softmax makes whole rows NaN, so a test for that masks whole rows. */
static bool masks_nan_rows(const oo_node *node, oo_mask mask)
{
    const oo_node *test = oo_produced_by(mask.condition, OO_OP_IsNaN);
    return is_softmax(node) && test && oo_input(test, 0) == oo_result(node, 0);
}

oo_mask oo_mask_within(const oo_node *node, oo_mask arriving)
{
    if (!masks_nan_rows(node, arriving) && !oo_has_trait(node, OO_ELEMENTWISE))
        arriving.condition = NULL;
    if (node->op == OO_OP_NegativeLogLikelihoodLoss || node->op == OO_OP_SoftmaxCrossEntropyLoss)
        arriving.masks |= oo_find_attr(node, "ignore_index") != NULL;
    return arriving;
}

static bool multiplies_by_mask(const oo_node *node, int operand)
{
    return node->op == OO_OP_Mul &&
           !oo_dtype_is_float(oo_dtype_of(unwrapped(oo_input(node, 1 - operand))));
}

oo_mask oo_mask_of_operand(const oo_backward *step, oo_mask within, int operand, oo_hazard hazard)
{
    const oo_node *node = step->node;
    oo_mask mask = within;
    if (node->op == OO_OP_Where) {
        mask.masks = true;
        mask.condition = within.masks ? NULL : oo_input(node, 0);
        mask.keeps = operand == 1;
    }
    if (!oo_same_shape(step->operands[operand], oo_result(node, 0)))
        mask.condition = NULL;
    mask.selects |= oo_has_trait(node, OO_GRADIENT_SELECTS) || multiplies_by_mask(node, operand);
    mask.may_be_infinite |= has_pole(node);
    if (mixes_elements(node))
        return (oo_mask){.masks = mask.masks && hazard,
                         .selects = has_zeros(mask) || hazard & OO_HAZARD_NAN_ROWS};
    return mask;
}

/* Guards. */

/* Of the forward values that the wanted gradients are multiplied by. */
static oo_hazard hazard_of_slopes(const oo_backward *step, const oo_hazard *hazards)
{
    const oo_node *node = step->node;
    if (has_pole(node))
        return OO_HAZARD_POSSIBLE | OO_HAZARD_POLE | hazards[step->operand_count];
    if (node->op == OO_OP_Mul || (node->op == OO_OP_Div && !step->wanted[1]))
        return (step->wanted[0] ? hazards[1] : 0) | (step->wanted[1] ? hazards[0] : 0);
    if (node->op == OO_OP_MatMul || node->op == OO_OP_Gemm)
        return (step->wanted[1] ? hazards[0] : 0) |
               (step->wanted[0] ? hazards[1] & OO_HAZARD_NAN_ROWS : 0);
    oo_hazard all = OO_HAZARD_NONE;
    for (int i = 0; i <= step->operand_count; i++)
        all |= hazards[i];
    return all;
}

bool oo_needs_guard(const oo_backward *step, oo_mask *within, const oo_hazard *hazards)
{
    oo_hazard hazard = hazard_of_slopes(step, hazards);
    /* Rows of NaN are of no use, so something ignores them, if only the caller's seed. A Softmax
     * at the end of a model is no attention, though. */
    bool meets_nan_rows = hazard & OO_HAZARD_NAN_ROWS && !masks_nan_rows(step->node, *within) &&
                          (has_zeros(*within) || !is_softmax(step->node));
    if (meets_nan_rows || (within->selects && hazard & OO_HAZARD_POLE)) {
        within->condition = NULL;
        return true;
    }
    return within->masks && hazard;
}

static oo_value *is_zero(oo_builder *b, oo_value *x)
{
    return oo_builder_opset(b) >= 11 ? OO_EMIT(b, Equal, x, oo_build_scalar_like(b, 0, x))
                                     : OO_EMIT(b, Not, oo_build_cast(b, x, OO_BOOL));
}

oo_value *oo_build_guard(oo_builder *b, oo_mask mask, oo_value *arriving, oo_value *term)
{
    oo_value *zero = oo_build_scalar_like(b, 0, term);
    oo_value *guarded = NULL;
    if (!mask.condition) /* only NaN is replaced, which leaves second derivatives as they are */
        guarded = OO_EMIT(b, Where, OO_EMIT(b, And, is_zero(b, arriving), OO_EMIT(b, IsNaN, term)),
                          zero, term);
    else if (mask.keeps)
        guarded = OO_EMIT(b, Where, mask.condition, term, zero);
    else
        guarded = OO_EMIT(b, Where, mask.condition, zero, term);
    oo_assume_shape(guarded, term);
    return guarded;
}

/* `factor`, with zeros for what is not finite and meets only gradients of total size 0. */
static oo_value *cleared(oo_builder *b, oo_value *factor, oo_value *sizes)
{
    oo_value *kept =
        OO_EMIT(b, Or, oo_build_cast(b, sizes, OO_BOOL), oo_build_is_finite(b, factor));
    return OO_EMIT(b, Where, kept, factor, oo_build_scalar_like(b, 0, factor));
}

bool oo_is_guardable_product(const oo_node *node)
{
    return (node->op == OO_OP_MatMul || node->op == OO_OP_Gemm) && !oo_get_int(node, "transA", 0) &&
           oo_rank(oo_input(node, 0)) >= 2 && oo_rank(oo_input(node, 1)) >= 1;
}

oo_gradient_sizes oo_build_gradient_sizes(const oo_backward *step, oo_hazard of_right)
{
    oo_builder *b = step->b;
    const oo_value *left = step->operands[0], *right = step->operands[1];
    oo_value *sizes = OO_EMIT(b, Abs, step->incoming[0]);
    oo_value *of_rows = oo_rank(right) == 1
                            ? oo_build_unsqueeze(b, sizes, OO_INTS(oo_rank(left) - 1))
                            : oo_build_sum(b, sizes, OO_INTS(-1), true);
    /* A sample that is all padding has NaN for keys and values in the next layer. */
    bool clears_columns = step->wanted[0] && oo_rank(right) > 2 && of_right & OO_HAZARD_NAN_ROWS;
    return (oo_gradient_sizes){of_rows,
                               clears_columns ? oo_build_sum(b, sizes, OO_INTS(-2), true) : NULL};
}

oo_value *oo_build_cleared_product(oo_builder *b, const oo_node *node, oo_gradient_sizes sizes)
{
    oo_value *left = cleared(b, oo_input(node, 0), sizes.of_rows);
    oo_value *right = oo_input(node, 1);
    if (sizes.of_columns)
        right = cleared(b, right, sizes.of_columns);
    return oo_build_value(b, node->op, (oo_attrs){node->attrs, node->attr_count},
                          OO_OPERANDS(left, right, oo_input(node, 2)));
}
