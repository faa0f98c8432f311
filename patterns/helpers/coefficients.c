/* Reads scalar arithmetic on one value as a polynomial, so that a rule need not list every way of
 * writing one. */
#include "ir/graph/value_queries.h"
#include "patterns/term.h"

#include <float.h>
#include <math.h>

enum {
    TERMS = 4, /* up to cubes */
    MOST_NODES = 12,
};

typedef struct {
    double of[TERMS]; /* the coefficient of each power */
} polynomial;

typedef struct {
    const oo_value *variable;
    int nodes;
} reading;

static bool is_number(const polynomial *p)
{
    for (int i = 1; i < TERMS; i++)
        if (p->of[i] != 0)
            return false;
    return true;
}

static bool multiply(polynomial a, polynomial b, polynomial *product)
{
    *product = (polynomial){0};
    for (int i = 0; i < TERMS; i++)
        for (int k = 0; k < TERMS; k++) {
            if (i + k < TERMS)
                product->of[i + k] += a.of[i] * b.of[k];
            else if (a.of[i] != 0 && b.of[k] != 0)
                return false;
        }
    return true;
}

static bool combine(oo_op op, polynomial a, polynomial b, polynomial *result)
{
    switch (op) {
    case OO_OP_Add:
    case OO_OP_Sub:
        for (int i = 0; i < TERMS; i++)
            result->of[i] = op == OO_OP_Add ? a.of[i] + b.of[i] : a.of[i] - b.of[i];
        return true;
    case OO_OP_Mul:
        return multiply(a, b, result);
    case OO_OP_Div:
        return is_number(&b) && b.of[0] != 0 && multiply(a, (polynomial){{1 / b.of[0]}}, result);
    case OO_OP_Pow:
        return is_number(&b) && (b.of[0] == 2 || b.of[0] == 3) && multiply(a, a, result) &&
               (b.of[0] == 2 || multiply(*result, a, result));
    default:
        return false;
    }
}

static bool read_polynomial(reading *state, const oo_value *value, polynomial *result)
{
    *result = (polynomial){0};
    if (value == state->variable) {
        result->of[1] = 1;
        return true;
    }
    if (oo_constant_number(value, &result->of[0]))
        return isfinite(result->of[0]) &&
               (oo_rank(value) == 0 || oo_rank(value) <= oo_rank(state->variable));
    const oo_node *node = value ? value->producer : NULL;
    polynomial a;
    polynomial b;
    bool is_shared = state->nodes > 0 && value && (value->use_count > 1 || value->pinned);
    return node && !is_shared && node->input_count == 2 && node->attr_count == 0 &&
           ++state->nodes <= MOST_NODES && read_polynomial(state, oo_input(node, 0), &a) &&
           read_polynomial(state, oo_input(node, 1), &b) && combine(node->op, a, b, result);
}

static OO_HELPER(coefficients)
{
    polynomial p;
    if (!read_polynomial(&(reading){.variable = args[1].value}, args[0].value, &p))
        return oo_decline("a value is no polynomial of the other");
    oo_term *items = OO_NEW_ARRAY(b->scratch, oo_term, TERMS);
    int count = 1;
    for (int i = 0; i < TERMS; i++) {
        items[i] = oo_term_float(p.of[i]);
        count = p.of[i] != 0 ? i + 1 : count;
    }
    return oo_term_list(items, count);
}

/* What rounding two or three constants to that type can do to their product. */
static double tolerance(oo_dtype dtype)
{
    const double float16_epsilon = 0x1p-10, bfloat16_epsilon = 0x1p-7;
    if (dtype == OO_FLOAT16 || dtype == OO_BFLOAT16)
        return 2 * (dtype == OO_FLOAT16 ? float16_epsilon : bfloat16_epsilon);
    return 2 * (dtype == OO_FLOAT ? FLT_EPSILON : DBL_EPSILON);
}

static OO_HELPER(near_all)
{
    bool near = args[0].count == args[1].count;
    for (int i = 0; near && i < args[0].count; i++) {
        double actual = 0;
        double wanted = 0;
        near = oo_term_as_number(args[0].items[i], &actual) &&
               oo_term_as_number(args[1].items[i], &wanted) &&
               fabs(actual - wanted) <= tolerance(oo_dtype_of(args[2].value)) * fabs(wanted);
    }
    return oo_term_int(near);
}

const oo_helper oo_helpers_polynomial[] = {
    {"coefficients", "vv", coefficients},
    {"near_all", "llv", near_all},
    {0},
};
