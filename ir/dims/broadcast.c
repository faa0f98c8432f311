/* What broadcasting proves about sizes. Only a size of 1 stretches, so it all comes down to when a
 * size can be 1. */
#include "ir/dims/representation.h"

enum {
    MAX_OPERANDS = 16
};

static bool never_one(oo_ctx *ctx, const oo_dim *size)
{
    if (!size->is.left)
        return size->is.kind == OO_DIM_CONSTANT && size->is.value != 1;
    return oo_dim_differs(ctx, size, oo_dim_constant(ctx, 1));
}

/* `b` is 1 whenever `a` is, for a `b` that is no broadcast. */
static bool one_implies(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    const oo_dim *left = a->is.left, *right = a->is.right;
    if (a == b || never_one(ctx, a))
        return true;
    if (a->is.kind == OO_DIM_MIN)
        return one_implies(ctx, left, b) && one_implies(ctx, right, b);
    if (a->is.kind == OO_DIM_BROADCAST ||
        (a->is.kind == OO_DIM_MUL && left->low >= 0 && right->low >= 0))
        return one_implies(ctx, left, b) || one_implies(ctx, right, b);
    /* min(a, 64) */
    return b->is.kind == OO_DIM_MIN && b->is.left == a && b->is.right->low >= 1;
}

bool oo_dim_survives_broadcast(oo_ctx *ctx, const oo_dim *operand, const oo_dim *result)
{
    if (!operand || !result)
        return oo_dim_is(result, 1) || (operand && never_one(ctx, operand));
    if (result->is.kind == OO_DIM_BROADCAST)
        return oo_dim_survives_broadcast(ctx, operand, result->is.left) &&
               oo_dim_survives_broadcast(ctx, operand, result->is.right);
    return oo_dim_is(result, 1) || one_implies(ctx, operand, result);
}

typedef struct {
    const oo_dim *items[MAX_OPERANDS];
    int count;
} operand_list;

/* Flattens nested broadcasts, simplest operand first. False if there are too many. */
static bool collect(operand_list *list, const oo_dim *size)
{
    if (size->is.kind == OO_DIM_BROADCAST)
        return collect(list, size->is.left) && collect(list, size->is.right);
    if (list->count == MAX_OPERANDS)
        return false;
    int at = list->count++;
    for (; at > 0 && oo_dim_is_simpler(size, list->items[at - 1]); at--)
        list->items[at] = list->items[at - 1];
    list->items[at] = size;
    return true;
}

static bool is_redundant(oo_ctx *ctx, const operand_list *list, int index)
{
    for (int i = 0; i < list->count; i++)
        if (i != index && list->items[i] && one_implies(ctx, list->items[i], list->items[index]))
            return true;
    return false;
}

const oo_dim *oo_dim_broadcast(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    if (a == b || oo_dim_is(b, 1))
        return a;
    if (oo_dim_is(a, 1))
        return b;
    if (!a || !b) {
        const oo_dim *known = a ? a : b;
        return never_one(ctx, known) ? known : NULL;
    }
    operand_list list = {.count = 0};
    if (!collect(&list, a) || !collect(&list, b))
        return NULL;
    for (int i = list.count - 1; i >= 0; i--)
        if (is_redundant(ctx, &list, i))
            list.items[i] = NULL;
    const oo_dim *result = oo_dim_constant(ctx, 1);
    for (int i = 0; i < list.count; i++)
        if (list.items[i])
            result = oo_dim_is(result, 1)
                         ? list.items[i]
                         : oo_dim_join(ctx, OO_DIM_BROADCAST, result, list.items[i]);
    return result;
}
