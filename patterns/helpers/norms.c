/* Recognises what exporters put under the root of a norm, a distance or a standard deviation. */
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "patterns/term.h"

#include <math.h>

enum {
    MOST_SCALES = 6
};

/* A constant or a count, as opposed to data. */
static bool is_scale(const oo_value *value)
{
    return oo_static_count(value) == 1 &&
           (oo_constant(value) || oo_produced_by(value, OO_OP_Cast) ||
            oo_produced_by(value, OO_OP_CastLike) || oo_produced_by(value, OO_OP_Sub));
}

static const oo_node *behind_scales(const oo_node *node)
{
    for (int i = 0; node && i < MOST_SCALES; i++) {
        bool scales =
            (node->op == OO_OP_Mul || node->op == OO_OP_Div) && is_scale(oo_input(node, 1));
        if (!scales && node->op != OO_OP_Cast && !oo_has_trait(node, OO_ONLY_RESHAPES))
            break;
        node = oo_input(node, 0)->producer;
    }
    return node;
}

static bool is_power_of_magnitude(const oo_node *node)
{
    double exponent = 0;
    if (node && node->op == OO_OP_Mul)
        return oo_input(node, 0) == oo_input(node, 1);
    return node && node->op == OO_OP_Pow && oo_operand_number(node, 1, &exponent) && exponent > 1 &&
           (fmod(exponent, 2) == 0 || oo_produced_by(oo_input(node, 0), OO_OP_Abs));
}

static bool is_zero(const oo_node *node, int operand)
{
    double number = 0;
    return oo_operand_number(node, operand, &number) && number == 0;
}

static OO_HELPER(is_squared_norm)
{
    const oo_node *node = behind_scales(args[0].value->producer);
    switch (node ? node->op : OO_OP_UNKNOWN) {
    case OO_OP_ReduceSumSquare:
        return oo_term_int(true);
    case OO_OP_ReduceMean:
    case OO_OP_ReduceSum:
        return oo_term_int(is_power_of_magnitude(oo_input(node, 0)->producer));
    case OO_OP_Clip: /* one that is multiplied out may round to less than 0 */
    case OO_OP_Max:
        return oo_term_int(is_zero(node, 1));
    default:
        return oo_term_int(false);
    }
}

const oo_helper oo_helpers_norms[] = {
    {"is_squared_norm", "v", is_squared_norm},
    {0},
};
