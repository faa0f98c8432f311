#include "ir/infer/shape_conflict.h"

#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

/* A negative size is one that is not known. */
static bool differ(int64_t a, int64_t b)
{
    return a >= 0 && b >= 0 && a != b;
}

static bool rank_differs(const oo_value *value, int rank)
{
    return differ(oo_rank(value), rank);
}

static bool integer_attr_is_set(const oo_node *node, const char *name)
{
    const oo_attr *attr = oo_find_attr(node, name);
    return attr && attr->i;
}

/* The last `skipped` axes take no part. */
static bool cannot_broadcast(const oo_node *node, int skipped)
{
    for (int back = skipped + 1; back <= oo_rank(node->outputs[0]); back++) {
        int64_t common = -1;
        for (int i = 0; i < node->input_count; i++) {
            int64_t size = oo_static_dim(oo_input(node, i), -back);
            if (size < 0 || size == 1)
                continue;
            if (differ(common, size))
                return true;
            common = size;
        }
    }
    return false;
}

static bool matmul_conflicts(const oo_node *node, const oo_value *a, const oo_value *b)
{
    return differ(oo_static_dim(a, -1), oo_static_dim(b, oo_rank(b) == 1 ? 0 : -2)) ||
           cannot_broadcast(node, 2);
}

static bool gemm_conflicts(const oo_node *node, const oo_value *a, const oo_value *b)
{
    return (node->schema->since < 29 ? rank_differs(a, 2) : oo_rank(a) == 0) ||
           rank_differs(b, 2) ||
           differ(oo_static_dim(a, oo_summed_axis(node)),
                  oo_static_dim(b, integer_attr_is_set(node, "transB")));
}

static bool conv_conflicts(const oo_node *node, const oo_value *x, const oo_value *weight)
{
    const oo_attr *group = oo_find_attr(node, "group");
    int64_t channels = oo_static_dim(weight, node->op == OO_OP_Conv);
    if (node->op == OO_OP_Conv && group && __builtin_mul_overflow(channels, group->i, &channels))
        return false;
    return rank_differs(x, oo_rank(weight)) || differ(oo_static_dim(x, 1), channels);
}

static bool concat_conflicts(const oo_node *node)
{
    const oo_value *first = oo_input(node, 0);
    int rank = oo_rank(first);
    int64_t joined = oo_find_attr(node, "axis")->i;
    for (int i = 1; i < node->input_count; i++) {
        const oo_value *part = oo_input(node, i);
        if (rank_differs(part, rank))
            return true;
        /* Runtimes let an empty part have any shape. */
        for (int axis = 0; oo_static_count(part) && oo_static_count(first) && axis < rank; axis++)
            if (axis != joined && axis - rank != joined &&
                differ(oo_static_dim(first, axis), oo_static_dim(part, axis)))
                return true;
    }
    return false;
}

bool oo_shapes_conflict(const oo_node *node)
{
    const oo_value *first = oo_input(node, 0), *second = oo_input(node, 1);
    switch (node->op) {
    case OO_OP_MatMul:
        return matmul_conflicts(node, first, second);
    case OO_OP_Gemm:
        return gemm_conflicts(node, first, second);
    case OO_OP_Conv:
    case OO_OP_ConvTranspose:
        return conv_conflicts(node, first, second);
    case OO_OP_Concat:
        return concat_conflicts(node);
    case OO_OP_Reshape:
        return differ(oo_static_count(first), oo_static_count(node->outputs[0]));
    case OO_OP_Transpose:
        return oo_find_attr(node, "perm") && rank_differs(first, oo_find_attr(node, "perm")->count);
    default:
        return oo_has_trait(node, OO_ELEMENTWISE) && cannot_broadcast(node, 0);
    }
}
