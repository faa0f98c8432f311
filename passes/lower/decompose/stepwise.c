/* Core operators that take one step after another, as loops. They are lowered only on request. */
#include "ir/build/branches_and_loops.h"
#include "ir/build/channel_layout.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/rule.h"

/* The totals of none, one, two and up to all of the rows. So the loop runs even if there are none.
 */
static oo_value *running_totals(oo_builder *b, oo_op op, oo_value *rows)
{
    oo_value *shape = oo_build_dims(b, rows, oo_ints_range(b->scratch, 1, oo_rank(rows)));
    oo_value *neutral = oo_build_filled(b, op == OO_OP_Mul, rows, shape);
    oo_value *terms =
        oo_build_concat(b, 0, OO_OPERANDS(oo_build_unsqueeze(b, neutral, OO_INTS(0)), rows));
    oo_counted_loop loop = oo_loop_begin(b, "running_total");
    oo_value *operands[] = {oo_loop_carry(&loop, neutral, neutral->type), NULL};
    operands[1] = oo_build_gather(&loop.body, terms, 0, loop.index);
    oo_value *total = oo_build_value(&loop.body, op, OO_NO_ATTRS, operands, OO_COUNT(operands));
    oo_build_output(&loop.body, total);
    oo_build_output(&loop.body, total);
    oo_value *totals = oo_loop_end(&loop, oo_build_dim(b, terms, 0))->outputs[1];
    return oo_build_ranked(b, totals, oo_rank(rows));
}

static bool decompose_cumulative(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_value *x = oo_input(node, 0);
    oo_ints given = {0};
    int64_t axis = oo_constant_ints(oo_input(node, 1), &given) && given.count == 1 ? given.items[0]
                                                                                   : INT64_MAX;
    rewrite->why_not = "its axis, or the rank or type of its input, is not known";
    if (!oo_dtype_of(x) || !oo_normalize_axis(&axis, oo_rank(x)))
        return false;
    bool reverses = oo_get_int(node, "reverse", 0), excludes = oo_get_int(node, "exclusive", 0);
    oo_value *rows = oo_build_move_axis(b, oo_build_widened(b, x), (int)axis, 0);
    rows = running_totals(b, node->op == OO_OP_CumSum ? OO_OP_Add : OO_OP_Mul,
                          reverses ? oo_build_reversed(b, rows, 0) : rows);
    rows = oo_build_slice(b, rows, 0, !excludes, excludes ? -1 : INT64_MAX);
    rows = oo_build_move_axis(b, reverses ? oo_build_reversed(b, rows, 0) : rows, 0, (int)axis);
    rewrite->results[0] = oo_build_cast_like(b, rows, x);
    return true;
}

static oo_value *row_sums(oo_builder *b, oo_value *x)
{
    return oo_build_sum(b, x, OO_INTS(1), true);
}

/* One column of Gaussian elimination in [matrices, rows, columns]. The pivot is the largest among
 * the rows that are `unused`, and moving it to their front takes a swap for each one before it. */
static void eliminate(oo_counted_loop *loop, oo_value *matrices, oo_value *unused,
                      oo_value *product, oo_value *numbers)
{
    oo_builder *b = &loop->body;
    oo_value *one = oo_build_scalar_like(b, 1, matrices);
    oo_value *column = oo_build_gather(b, matrices, 2, loop->index);
    oo_value *score = OO_EMIT(b, Sub, OO_EMIT(b, Mul, OO_EMIT(b, Abs, column), unused),
                              OO_EMIT(b, Sub, one, unused));
    oo_value *best = OO_EMIT_WITH(b, ArgMax, OO_ATTRS(oo_attr_int("axis", 1)), score);
    oo_value *is_best = oo_build_cast_like(b, OO_EMIT(b, Equal, numbers, best), one);
    oo_value *pivot = row_sums(b, OO_EMIT(b, Mul, column, is_best));
    oo_value *swaps = row_sums(
        b, OO_EMIT(b, Mul, unused, oo_build_cast_like(b, OO_EMIT(b, Less, numbers, best), one)));
    oo_value *sign = OO_EMIT(b, Pow, OO_EMIT(b, Neg, one), swaps);
    oo_value *is_zero =
        oo_build_cast_like(b, OO_EMIT(b, Not, oo_build_cast(b, pivot, OO_BOOL)), one);
    oo_value *factors =
        OO_EMIT(b, Div, OO_EMIT(b, Mul, column, unused), OO_EMIT(b, Add, pivot, is_zero));
    oo_value *row =
        row_sums(b, OO_EMIT(b, Mul, matrices, oo_build_unsqueeze(b, is_best, OO_INTS(2))));
    oo_build_output(b, OO_EMIT(b, Sub, matrices,
                               OO_EMIT(b, Mul, oo_build_unsqueeze(b, factors, OO_INTS(2)), row)));
    oo_build_output(b, OO_EMIT(b, Sub, unused, is_best));
    oo_build_output(b, OO_EMIT(b, Mul, product, OO_EMIT(b, Mul, pivot, sign)));
}

static bool decompose_determinant(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    oo_value *x = oo_input(rewrite->node, 0);
    int rank = oo_rank(x);
    rewrite->why_not = "the rank or type of its input is not known";
    if (rank < 2 || !oo_dtype_of(x))
        return false;
    oo_value *matrices = oo_build_merged(b, oo_build_widened(b, x), OO_INTS(rank - 2, 1, 1));
    oo_value *size = oo_build_dim(b, x, -1);
    oo_value *numbers = oo_build_multiples(b, size, oo_build_int(b, 1));
    oo_value *unused = oo_build_filled(b, 1, matrices, oo_build_dims(b, matrices, OO_INTS(0, 1)));
    oo_value *product = oo_build_unsqueeze(
        b, oo_build_filled(b, 1, matrices, oo_build_dims(b, matrices, OO_INTS(0))), OO_INTS(1));
    oo_counted_loop loop = oo_loop_begin(b, "elimination");
    matrices = oo_loop_carry(&loop, matrices, matrices->type);
    unused = oo_loop_carry(&loop, unused, unused->type);
    product = oo_loop_carry(&loop, product, product->type);
    eliminate(&loop, matrices, unused, product, numbers);
    product = oo_loop_end(&loop, size)->outputs[2];
    oo_value *batch = oo_build_dims(b, x, oo_ints_range(b->scratch, 0, rank - 2));
    rewrite->results[0] = oo_build_cast_like(b, oo_build_reshape(b, product, batch), x);
    return true;
}

const oo_rule oo_rules_stepwise_decompositions[] = {
    {"decompose CumProd", "decompose", OO_OP_CumProd, .rewrite = decompose_cumulative},
    {"decompose CumSum", "decompose", OO_OP_CumSum, .rewrite = decompose_cumulative},
    {"decompose Det", "decompose", OO_OP_Det, .rewrite = decompose_determinant},
    {0},
};
