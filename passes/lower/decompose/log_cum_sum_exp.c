/* LogCumSumExp. No single shift suits every prefix, so totals are added in pairs, as logarithms. */
#include "ir/build/common_graphs.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/lower/decompose/doubling.h"
#include "patterns/helpers/putting_back.h"
#include "patterns/rule.h"

#include <math.h>

/* log(exp(p) + exp(q)). Where, unlike Max, is sure to keep a NaN of either. */
static oo_value *add_logarithms(oo_builder *b, oo_value *p, oo_value *q)
{
    oo_value *first_wins = OO_EMIT(b, Greater, p, q);
    oo_value *high = OO_EMIT(b, Where, first_wins, p, q);
    oo_value *low = OO_EMIT(b, Where, first_wins, q, p);
    oo_value *shift =
        OO_EMIT(b, Where, oo_build_is_finite(b, high), high, oo_build_scalar_like(b, 0, p));
    return OO_EMIT(b, Add, high, OO_EMIT(b, Log1p, OO_EMIT(b, Exp, OO_EMIT(b, Sub, low, shift))));
}

static oo_value *add_earlier(oo_builder *b, const oo_doubling *how, oo_value *totals,
                             oo_value *distance)
{
    return add_logarithms(b, oo_build_earlier(b, totals, how->axis, distance, -INFINITY), totals);
}

static bool decompose_log_cum_sum_exp(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    oo_value *x = oo_input(rewrite->node, 0);
    oo_doubling how = {.axis = oo_get_int(rewrite->node, "axis", 0), .step = add_earlier};
    if (oo_rank(x) != OO_UNRANKED && !oo_normalize_axis(&how.axis, oo_rank(x))) {
        rewrite->why_not = "axis is out of range";
        return false;
    }
    oo_value *totals = oo_build_doubling(b, &how, oo_build_widened(b, x));
    rewrite->results[0] = oo_build_cast_like(b, totals, x);
    return true;
}

const oo_rule oo_rules_log_cum_sum_exp[] = {
    {.name = "LogCumSumExp",
     .group = "decompose",
     .root = OO_OP_LogCumSumExp,
     .rewrite = decompose_log_cum_sum_exp},
    {0},
};
