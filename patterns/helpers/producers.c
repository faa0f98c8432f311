/* Helpers that look through what made an operand, for the rules that simplify. */
#include "ir/graph/embedding_calls.h"
#include "ir/graph/lowest_float.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/weight_marks.h"
#include "ir/infer/shape_rule.h"
#include "ir/infer/sizes.h"
#include "patterns/term.h"

#include <math.h>

enum {
    LARGEST_SCANNED = 1 << 16,
    LONGEST_DETOUR = 8,
    MOST_OPERANDS = 8,
    MOST_VISITS = 256,
};

/* Not Identity, which is how an exporter stores a second parameter that equals the first. */
static bool only_picks(const oo_node *node)
{
    return oo_copies_first_operand(oo_operator_of(node)) && node->op != OO_OP_Identity;
}

static const oo_tensor *fill_of(oo_builder *b, const oo_node *constant_of_shape)
{
    const oo_attr *value = oo_find_attr(constant_of_shape, "value");
    return value ? value->tensor : oo_tensor_filled(b->ctx->arena, OO_FLOAT, OO_INTS(1), 0);
}

/* A constant that all of x's elements come from; or NULL. */
static const oo_tensor *origin_of_elements(oo_builder *b, const oo_value *x)
{
    for (int i = 0; i < LONGEST_DETOUR && x->producer && only_picks(x->producer); i++)
        x = oo_input(x->producer, 0);
    if (oo_produced_by(x, OO_OP_ConstantOfShape))
        return fill_of(b, x->producer);
    return oo_is_marked_parameter(x) ? NULL : oo_constant(x);
}

static bool holds_at(const oo_tensor *tensor, int64_t index, double number)
{
    double element = oo_tensor_double(tensor, index);
    return element == number && !signbit(element) == !signbit(number);
}

/* One element tells nearly every weight from a filled tensor. */
static bool starts_with(oo_ctx *ctx, const oo_tensor *tensor, double number)
{
    uint64_t element = 0;
    oo_tensor_read(ctx, tensor, 0, oo_payload_size(tensor->dtype, 1), &element);
    return holds_at(&(oo_tensor){.dtype = tensor->dtype, .count = 1, .data = &element}, 0, number);
}

static OO_HELPER(filled_with)
{
    double number = args[1].number;
    const oo_tensor *tensor =
        args[0].kind == OO_TERM_VALUE ? origin_of_elements(b, args[0].value) : NULL;
    if (!tensor || tensor->count < 1 || tensor->count > LARGEST_SCANNED ||
        !(oo_dtype_is_float(tensor->dtype) || oo_dtype_is_integer(tensor->dtype) ||
          tensor->dtype == OO_BOOL) ||
        !oo_tensor_available(b->ctx, tensor) || !starts_with(b->ctx, tensor, number))
        return oo_term_int(false);
    oo_arena *scratch = oo_arena_open(b->ctx);
    tensor = oo_tensor_load(scratch, tensor);
    bool all = true;
    for (int64_t i = 1; all && i < tensor->count; i++)
        all = holds_at(tensor, i, number);
    oo_arena_close(scratch);
    return oo_term_int(all);
}

static OO_HELPER(is_scalar)
{
    const oo_value *c = args[0].kind == OO_TERM_VALUE ? args[0].value : NULL;
    if (!c)
        return oo_term_int(args[0].kind == OO_TERM_INT || args[0].kind == OO_TERM_FLOAT);
    double number = 0;
    return oo_term_int(!oo_is_marked_parameter(c) && oo_constant_number(c, &number) &&
                       (oo_rank(c) == 0 || oo_rank(c) <= oo_rank(args[1].value)));
}

static bool divides_by_root(const oo_value *x, int depth)
{
    const oo_node *node = x->producer;
    if (!node || node->op == OO_OP_Sqrt)
        return node != NULL;
    bool scales = node->op == OO_OP_Mul || node->op == OO_OP_Div || node->op == OO_OP_Cast ||
                  node->op == OO_OP_Reciprocal;
    for (int i = 0; scales && depth > 0 && i < node->input_count; i++)
        if (divides_by_root(oo_input(node, i), depth - 1))
            return true;
    return false;
}

static OO_HELPER(is_normalized)
{
    enum {
        LONGEST_TAIL = 4
    };
    return oo_term_int(divides_by_root(args[0].value, LONGEST_TAIL));
}

/* The same dimensions, but for leading ones of size 1. */
static bool broadcast_alike(const oo_value *a, const oo_value *c)
{
    int rank = oo_rank(a) > oo_rank(c) ? oo_rank(a) : oo_rank(c);
    for (int i = -rank; i < 0; i++) {
        const oo_dim *left = oo_dim_of(a, i);
        const oo_dim *right = oo_dim_of(c, i);
        if (left && right ? left != right : !oo_dim_is(left ? left : right, 1))
            return false;
    }
    return oo_rank(a) >= 0 && oo_rank(c) >= 0;
}

/* What x repeats, or what it is without its leading axes of size 1; or NULL. */
static oo_value *before_broadcast(oo_builder *b, const oo_value *x)
{
    const oo_node *node = x->producer;
    if (!node)
        return NULL;
    if (node->op == OO_OP_ConstantOfShape && fill_of(b, node)->count == 1)
        return oo_build_constant(b,
                                 oo_tensor_reshaped(b->ctx->arena, fill_of(b, node), (oo_ints){0}));
    bool repeats = node->op == OO_OP_Expand ||
                   (oo_has_trait(node, OO_ONLY_RESHAPES) && broadcast_alike(x, oo_input(node, 0)));
    return repeats ? oo_input(node, 0) : NULL;
}

static bool broadcast_to(oo_ctx *ctx, const oo_term *operands, int count, const oo_value *result)
{
    oo_dims shape = {0};
    for (int i = 0; i < count; i++) {
        oo_dims next = oo_type_shape(operands[i].value->type);
        shape = oo_dims_broadcast(ctx, &shape, &next);
    }
    bool same = shape.count >= 0 && shape.count == oo_rank(result);
    for (int i = 0; same && i < shape.count; i++)
        same =
            oo_dim_equal(oo_settled_size(result->graph->model, shape.at[i]), oo_dim_of(result, i));
    return same;
}

static OO_HELPER(unexpanded)
{
    int count = args[0].count;
    oo_term operands[MOST_OPERANDS];
    for (int i = 0; i < count; i++) {
        if (i == MOST_OPERANDS || args[0].items[i].kind != OO_TERM_VALUE)
            return oo_decline("the operands are not a few graph values");
        operands[i] = args[0].items[i];
    }
    for (int i = 0; i < count; i++) {
        operands[i] = oo_term_value(before_broadcast(b, operands[i].value));
        if (operands[i].kind == OO_TERM_VALUE &&
            broadcast_to(b->ctx, operands, count, args[1].value))
            return oo_term_list(oo_memdup(b->scratch, operands, count * sizeof *operands), count);
        operands[i] = args[0].items[i];
    }
    return oo_decline("no operand is expanded needlessly");
}

static OO_HELPER(has_embedding_settings)
{
    const oo_node *lookup = args[0].value->producer;
    return oo_term_int(lookup && oo_has_embedding_settings(lookup));
}

/* Where there is too much to look at, the answer is yes. */
static bool holds_repetition(const oo_value *x, int *visits_left)
{
    const oo_node *node = x ? x->producer : NULL;
    if (!node)
        return false;
    if (node->op == OO_OP_Expand || node->op == OO_OP_Tile || --*visits_left < 0)
        return true;
    if (node->op == OO_OP_ConstantOfShape)
        return oo_static_count(x) < 0;
    if (oo_has_trait(node, OO_CONVERTS) ||
        (oo_has_trait(node, OO_ELEMENTWISE) && node->input_count == 1))
        return holds_repetition(oo_input(node, 0), visits_left);
    bool moves = oo_has_trait(node, OO_COPIES) && !oo_has_trait(node, OO_ELEMENTWISE);
    for (int i = 0; moves && i < node->input_count; i++)
        if (oo_role_of_operand(node, i) == OO_OPERAND_MOVED &&
            holds_repetition(oo_input(node, i), visits_left))
            return true;
    return false;
}

static OO_HELPER(is_repetition)
{
    int visits_left = MOST_VISITS;
    return oo_term_int(holds_repetition(args[0].value, &visits_left));
}

static OO_HELPER(may_hold_lowest)
{
    return oo_term_int(oo_may_hold_lowest(args[0].value));
}

static OO_HELPER(is_temporary)
{
    const oo_value *x = args[0].value;
    while (x->producer && x->use_count == 1 && oo_copies_first_operand(oo_operator_of(x->producer)))
        x = oo_input(x->producer, 0);
    return oo_term_int(x->producer && x->use_count == 1 && !oo_constant(x));
}

const oo_helper oo_helpers_operands[] = {
    {"is_temporary", "v", is_temporary},
    {"may_hold_lowest", "v", may_hold_lowest},
    {"is_repetition", "v", is_repetition},
    {"has_embedding_settings", "v", has_embedding_settings},
    {"filled_with", "af", filled_with},
    {"is_scalar", "av", is_scalar},
    {"is_normalized", "v", is_normalized},
    {"unexpanded", "lv", unexpanded},
    {0},
};
