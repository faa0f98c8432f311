/* The rule language's arithmetic and comparisons. */
#include "ir/graph/value_queries.h"
#include "patterns/attempt.h"

#include <math.h>

static bool is_number(oo_term term)
{
    return term.kind == OO_TERM_INT || term.kind == OO_TERM_FLOAT;
}

static bool as_dim(oo_ctx *ctx, oo_term term, const oo_dim **dim)
{
    int64_t size = 0;
    if (oo_term_as_int(term, &size))
        *dim = oo_dim_constant(ctx, size);
    else if (term.kind == OO_TERM_DIM)
        *dim = term.dim;
    else
        return false;
    return true;
}

static oo_term compute_dims(oo_ctx *ctx, oo_operation operation, const oo_dim *a, const oo_dim *b)
{
    static const oo_dim *(*const functions[])(oo_ctx *, const oo_dim *, const oo_dim *) = {
        [OO_ADD] = oo_dim_add,       [OO_SUBTRACT] = oo_dim_sub,
        [OO_MULTIPLY] = oo_dim_mul,  [OO_FLOOR_DIVIDE] = oo_dim_floor_div,
        [OO_REMAINDER] = oo_dim_mod,
    };
    return operation == OO_DIVIDE ? oo_decline("a symbolic size cannot be divided with /")
                                  : oo_term_dim(functions[operation](ctx, a, b));
}

static oo_term compute_ints(oo_operation operation, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool fails = false;
    if (operation == OO_ADD) {
        fails = __builtin_add_overflow(a, b, &result);
    } else if (operation == OO_SUBTRACT) {
        fails = __builtin_sub_overflow(a, b, &result);
    } else if (operation == OO_MULTIPLY) {
        fails = __builtin_mul_overflow(a, b, &result);
    } else if (b == 0 || (a == INT64_MIN && b == -1)) {
        fails = true;
    } else {
        bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
        result = operation == OO_REMAINDER ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    }
    return fails ? oo_decline("integer arithmetic overflows or divides by zero")
                 : oo_term_int(result);
}

static double compute_floats(oo_operation operation, double a, double b)
{
    switch (operation) {
    case OO_ADD:
        return a + b;
    case OO_SUBTRACT:
        return a - b;
    case OO_MULTIPLY:
        return a * b;
    case OO_DIVIDE:
        return a / b;
    case OO_FLOOR_DIVIDE:
        return floor(a / b);
    default:
        return a - b * floor(a / b);
    }
}

static oo_term join(oo_arena *arena, oo_term left, oo_term right)
{
    enum {
        LONGEST = 1 << 20
    };
    if (left.count > LONGEST || right.count > LONGEST)
        return oo_decline("a list is longer than the limit");
    oo_term *items = OO_NEW_ARRAY(arena, oo_term, left.count + right.count);
    for (int i = 0; i < left.count + right.count; i++)
        items[i] = i < left.count ? left.items[i] : right.items[i - left.count];
    return oo_term_list(items, left.count + right.count);
}

static oo_term compute(oo_builder *b, oo_operation operation, oo_term left, oo_term right)
{
    static const oo_op ops[] = {OO_OP_Add, OO_OP_Sub, OO_OP_Mul, OO_OP_Div};
    if (operation <= OO_DIVIDE && (left.kind == OO_TERM_VALUE || right.kind == OO_TERM_VALUE))
        return oo_emit(b, (oo_op_ref){.op = ops[operation]}, OO_NO_ATTRS,
                       oo_term_list((oo_term[]){left, right}, 2), 0);
    if (operation == OO_ADD && left.kind == OO_TERM_LIST && right.kind == OO_TERM_LIST)
        return join(b->scratch, left, right);
    int64_t ints[2];
    double numbers[2];
    const oo_dim *dims[2];
    if (operation != OO_DIVIDE && oo_term_as_int(left, &ints[0]) && oo_term_as_int(right, &ints[1]))
        return compute_ints(operation, ints[0], ints[1]);
    if (oo_term_as_number(left, &numbers[0]) && oo_term_as_number(right, &numbers[1]))
        return oo_term_float(compute_floats(operation, numbers[0], numbers[1]));
    if (as_dim(b->ctx, left, &dims[0]) && as_dim(b->ctx, right, &dims[1]))
        return compute_dims(b->ctx, operation, dims[0], dims[1]);
    return oo_decline("arithmetic needs numbers or graph values");
}

static bool is_open(oo_term term)
{
    return term.kind == OO_TERM_VALUE && !oo_small_constant(term.value, OO_SMALL_TENSOR);
}

static bool proven_different(oo_builder *b, oo_term left, oo_term right)
{
    const oo_dim *dims[2];
    if (left.kind == OO_TERM_NONE || right.kind == OO_TERM_NONE)
        return left.kind != right.kind;
    if (left.kind == OO_TERM_DIM || right.kind == OO_TERM_DIM)
        return as_dim(b->ctx, left, &dims[0]) && as_dim(b->ctx, right, &dims[1]) &&
               oo_dim_differs(b->ctx, dims[0], dims[1]);
    if (left.kind != right.kind && (is_open(left) || is_open(right)))
        return false;
    if (left.kind != OO_TERM_LIST || right.kind != OO_TERM_LIST || left.count != right.count)
        return !oo_terms_equal(b->scratch, left, right);
    for (int i = 0; i < left.count; i++)
        if (proven_different(b, left.items[i], right.items[i]))
            return true;
    return false;
}

static oo_term proven_less(oo_ctx *ctx, oo_term left, oo_term right, bool or_equal)
{
    int64_t ints[2];
    double numbers[2];
    const oo_dim *dims[2];
    if (oo_term_as_int(left, &ints[0]) && oo_term_as_int(right, &ints[1]))
        return oo_term_int(or_equal ? ints[0] <= ints[1] : ints[0] < ints[1]);
    if (oo_term_as_number(left, &numbers[0]) && oo_term_as_number(right, &numbers[1]))
        return oo_term_int(or_equal ? numbers[0] <= numbers[1] : numbers[0] < numbers[1]);
    if (as_dim(ctx, left, &dims[0]) && as_dim(ctx, right, &dims[1]))
        return oo_term_int(oo_dim_at_most(ctx, oo_dim_affine(ctx, dims[0], 1, !or_equal), dims[1]));
    return oo_decline("only numbers and sizes have an order");
}

static oo_term is_member(oo_arena *arena, oo_term item, oo_term list)
{
    if (!oo_term_as_list(arena, list, &list))
        return oo_decline("`in` needs a list or a constant");
    for (int i = 0; i < list.count; i++)
        if (oo_terms_equal(arena, item, list.items[i]))
            return oo_term_int(true);
    return oo_term_int(false);
}

oo_term oo_apply_operation(oo_builder *b, oo_operation operation, oo_term left, oo_term right)
{
    switch (operation) {
    case OO_EQUAL:
        return oo_term_int(oo_terms_equal(b->scratch, left, right));
    case OO_UNEQUAL:
        return oo_term_int(proven_different(b, left, right));
    case OO_LESS:
    case OO_AT_MOST:
        return proven_less(b->ctx, left, right, operation == OO_AT_MOST);
    case OO_GREATER:
    case OO_AT_LEAST:
        return proven_less(b->ctx, right, left, operation == OO_AT_LEAST);
    case OO_MEMBER:
        return is_member(b->scratch, left, right);
    default:
        return compute(b, operation, left, right);
    }
}

oo_term oo_negate(oo_builder *b, oo_term term)
{
    if (term.kind == OO_TERM_VALUE)
        return oo_term_value(OO_EMIT(b, Neg, term.value));
    return compute(b, OO_MULTIPLY, oo_term_int(-1), term);
}

oo_term oo_term_truth(oo_term term)
{
    double number = 0;
    if (term.kind == OO_TERM_DECLINED)
        return term;
    if (is_number(term) || term.kind == OO_TERM_VALUE)
        return oo_term_as_number(term, &number)
                   ? oo_term_int(number != 0)
                   : oo_decline("a condition depends on a value that is not a constant");
    if (term.kind == OO_TERM_NONE || term.kind == OO_TERM_LIST)
        return oo_term_int(term.count > 0);
    return oo_decline("a condition is neither true nor false");
}
