/* Moves a Transpose up through elementwise operators, where it then meets others. */
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/weight_marks.h"
#include "passes/simplify/canonicalize/canonicalize.h"

enum {
    DEEPEST = 6,
    MOST_OPERANDS = 4,
    IMPOSSIBLE = 1 << 16,
};

typedef struct {
    oo_builder *b;
    oo_ints perm;
} move;

static bool is_single(const move *m, const oo_value *x)
{
    return !x || (oo_static_count(x) == 1 && oo_rank(x) <= m->perm.count);
}

/* Such as a scale for each channel, which folding gives its new shape. */
static bool is_constant_vector(const move *m, const oo_value *x)
{
    oo_dims shape = oo_type_shape(x->type);
    return oo_stored_constant(x) && !oo_is_marked_parameter(x) && shape.count >= 0 &&
           shape.count <= m->perm.count && oo_static_count(x) > 0 &&
           oo_long_axes(m->b->scratch, &shape).count == 1;
}

static bool can_cross(const move *m, const oo_value *x, int depth)
{
    const oo_node *node = x->producer;
    return node && depth < DEEPEST && node->graph == m->b->graph && oo_is_private(x) &&
           node->input_count <= MOST_OPERANDS && oo_rank(x) == m->perm.count &&
           (node->op == OO_OP_Concat ||
            (node->op && oo_has_trait(node, OO_ELEMENTWISE) && node->op != OO_OP_PRelu));
}

static int cost_of(const move *m, const oo_value *x, int depth);

static int cost_of_operands(const move *m, const oo_node *node, int depth)
{
    int cost = 0;
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *operand = oo_input(node, i);
        if (node->op == OO_OP_Concat && oo_rank(operand) != m->perm.count)
            return IMPOSSIBLE;
        cost += cost_of(m, operand, depth + 1);
    }
    return cost;
}

/* How many Transposes the graph gains if x is wanted transposed. */
static int cost_of(const move *m, const oo_value *x, int depth)
{
    if (is_single(m, x) || is_constant_vector(m, x))
        return 0;
    if (oo_rank(x) != m->perm.count)
        return IMPOSSIBLE;
    oo_ints first = {0};
    if (oo_produced_by(x, OO_OP_Transpose) &&
        oo_permutation_of(m->b->scratch, x->producer, &first) && first.count == m->perm.count) {
        bool cancels = true;
        for (int i = 0; i < first.count; i++)
            cancels &= first.items[m->perm.items[i]] == i;
        return !cancels - oo_is_private(x);
    }
    int inside = can_cross(m, x, depth) ? cost_of_operands(m, x->producer, depth) : 1;
    return inside < 1 ? inside : 1;
}

static oo_value *build_vector(const move *m, oo_value *x)
{
    oo_dims shape = {0};
    for (int i = 0; i < m->perm.count; i++) {
        const oo_dim *size = oo_dim_of(x, m->perm.items[i] - m->perm.count);
        oo_dims_push(&shape, size ? size : oo_dim_constant(m->b->ctx, 1));
    }
    return oo_build_view(m->b, x, &shape, false);
}

static oo_value *build_transposed(const move *m, oo_value *x, int depth)
{
    if (is_single(m, x))
        return x;
    if (is_constant_vector(m, x))
        return build_vector(m, x);
    const oo_node *node = x->producer;
    if (!can_cross(m, x, depth) || cost_of_operands(m, node, depth) >= 1)
        return oo_build_transpose(m->b, x, m->perm);
    oo_value *operands[MOST_OPERANDS];
    for (int i = 0; i < node->input_count; i++)
        operands[i] = build_transposed(m, oo_input(node, i), depth + 1);
    oo_attr axis = oo_attr_int("axis", 0);
    int64_t joined = oo_get_int(node, "axis", 0);
    oo_normalize_axis(&joined, m->perm.count);
    while (axis.i < m->perm.count - 1 && m->perm.items[axis.i] != joined)
        axis.i++;
    oo_attrs attrs =
        node->op == OO_OP_Concat ? (oo_attrs){&axis, 1} : (oo_attrs){node->attrs, node->attr_count};
    oo_node *copy = oo_build_node(m->b, node->op, attrs, operands, node->input_count, 1);
    copy->name = node->name;
    copy->notes = node->notes;
    return copy->outputs[0];
}

static bool hoist_transpose(oo_rewrite *rewrite)
{
    move m = {.b = rewrite->b};
    oo_value *x = oo_input(rewrite->node, 0);
    if (!oo_permutation_of(m.b->scratch, rewrite->node, &m.perm) || !can_cross(&m, x, 0) ||
        cost_of_operands(&m, x->producer, 0) >= 1)
        return false;
    rewrite->results[0] = build_transposed(&m, x, 0);
    return true;
}

const oo_rule oo_rules_transposes[] = {
    {"hoist_transpose", "canonicalize", OO_OP_Transpose, .rewrite = hoist_transpose},
    {0},
};
