/* The gradient of x[k] is the sum of g[j] exp(x[k] - y[j]) over j >= k. It is gathered by doubling,
 * from y alone, where the decomposition's would keep the totals of every step. Every factor is at
 * most 1, so nothing overflows. */
#include "ir/build/common_graphs.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/lower/decompose/doubling.h"
#include "patterns/helpers/putting_back.h"
#include "patterns/rule.h"

#include <math.h>

/* exp(part - total). A total that is not finite has no slope. */
static oo_value *share(oo_builder *b, oo_value *part, oo_value *total)
{
    return OO_EMIT(b, Exp,
                   OO_EMIT(b, Where, oo_build_is_finite(b, total), OO_EMIT(b, Sub, part, total),
                           oo_build_scalar_like(b, -INFINITY, total)));
}

static oo_value *add_later(oo_builder *b, const oo_doubling *how, oo_value *sums,
                           oo_value *distance)
{
    oo_value *y = how->operand;
    oo_value *factor = share(b, y, oo_build_later(b, y, how->axis, distance, INFINITY));
    oo_value *later = oo_build_later(b, sums, how->axis, distance, 0);
    return OO_EMIT(b, Add, sums, OO_EMIT(b, Mul, factor, later));
}

static bool differentiate_log_cum_sum_exp(oo_backward *step)
{
    oo_builder *b = step->b;
    oo_value *x = step->operands[0];
    oo_doubling how = {.axis = oo_get_int(step->node, "axis", 0), .step = add_later};
    if (oo_rank(x) != OO_UNRANKED && !oo_normalize_axis(&how.axis, oo_rank(x))) {
        step->why_not = "axis is out of range";
        return false;
    }
    /* A result of 16 bits is too coarse to take exponentials of. */
    oo_value *wide = oo_build_widened(b, x);
    how.operand =
        wide == x ? oo_result(step->node, 0)
                  : OO_EMIT_WITH(b, LogCumSumExp, OO_ATTRS(oo_attr_int("axis", how.axis)), wide);
    oo_value *sums = oo_build_doubling(b, &how, oo_build_widened(b, step->incoming[0]));
    step->outgoing[0] =
        oo_build_cast_like(b, OO_EMIT(b, Mul, share(b, wide, how.operand), sums), x);
    return true;
}

const oo_rule oo_rules_log_cum_sum_exp_gradient[] = {
    {.name = "LogCumSumExp",
     .group = "grad",
     .root = OO_OP_LogCumSumExp,
     .differentiate = differentiate_log_cum_sum_exp},
    {0},
};
