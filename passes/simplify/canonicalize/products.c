/* Longer ways to write a MatMul. */
#include <string.h>

#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "passes/simplify/canonicalize/canonicalize.h"

enum {
    MOST_LETTERS = 16
};

typedef struct {
    char letters[MOST_LETTERS + 1];
    int count;
} subscripts;

/* Distinct letters, and then `follower`. */
static bool read_subscripts(const char **text, const char *follower, subscripts *out)
{
    *out = (subscripts){0};
    for (char c = **text; c == ' ' || ((c | ' ') >= 'a' && (c | ' ') <= 'z'); c = *++*text) {
        if (c == ' ')
            continue;
        if (out->count == MOST_LETTERS || strchr(out->letters, c))
            return false;
        out->letters[out->count++] = c;
    }
    bool follows = *follower ? strncmp(*text, follower, strlen(follower)) == 0 : !**text;
    *text += follows ? strlen(follower) : 0;
    return follows;
}

/* ...ik,...kj->...ij, where the second may lack leading axes. */
static bool is_matrix_product(const char *equation)
{
    subscripts left;
    subscripts right;
    subscripts result;
    if (!read_subscripts(&equation, ",", &left) || !read_subscripts(&equation, "->", &right) ||
        !read_subscripts(&equation, "", &result) || right.count < 2 || left.count < right.count ||
        result.count != left.count)
        return false;
    int last = left.count - 1;
    return memcmp(left.letters, result.letters, last) == 0 &&
           memcmp(left.letters + left.count - right.count, right.letters, right.count - 2) == 0 &&
           left.letters[last] == right.letters[right.count - 2] &&
           result.letters[last] == right.letters[right.count - 1];
}

static bool einsum_to_matmul(oo_rewrite *rewrite)
{
    const oo_node *node = rewrite->node;
    oo_dtype dtype = oo_dtype_of(oo_input(node, 0));
    if (dtype &&
        !oo_target_supports(rewrite->b->ctx, OO_OP_MatMul, dtype, oo_builder_opset(rewrite->b)))
        return false;
    if (node->input_count != 2 || !is_matrix_product(oo_get_string(node, "equation", "")) ||
        !oo_dim_equal(oo_dim_of(oo_input(node, 0), -1), oo_dim_of(oo_input(node, 1), -2)))
        return false;
    rewrite->results[0] = OO_EMIT(rewrite->b, MatMul, oo_input(node, 0), oo_input(node, 1));
    return true;
}

static bool is_plain_product(const oo_node *node)
{
    if (!node || (node->op != OO_OP_MatMul && node->op != OO_OP_Gemm))
        return false;
    return !oo_get_int(node, "transA", 0) && !oo_get_int(node, "transB", 0) &&
           oo_get_float(node, "alpha", 1) == 1 && oo_get_float(node, "beta", 1) == 1 &&
           oo_rank(oo_input(node, 0)) == 2 && oo_rank(oo_input(node, 1)) == 2 &&
           (!oo_input(node, 2) || oo_rank(oo_input(node, 2)) == 0 ||
            oo_rank(oo_input(node, 2)) == 1);
}

/* The leading axes were flattened into rows for a Gemm, and are restored after it. */
static bool matmul_of_rows(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_value *flat = oo_input(rewrite->node, 0);
    const oo_node *product = flat->producer;
    if (!is_plain_product(product) || !oo_is_private(flat) || product->graph != b->graph)
        return false;
    const oo_value *rows = oo_input(product, 0);
    oo_dims shape = oo_type_shape(rewrite->node->outputs[0]->type);
    if (!oo_has_trait(rows->producer, OO_ONLY_RESHAPES) || shape.count < 3 ||
        !oo_dim_equal(shape.at[shape.count - 1], oo_dim_of(flat, 1)) || oo_static_dim(flat, 1) < 1)
        return false;
    shape.at[shape.count - 1] = oo_dim_of(rows, 1);
    oo_value *x = oo_input(rows->producer, 0);
    bool needs_view = !oo_has_shape(x, &shape);
    if (needs_view && !oo_is_private(rows))
        return false;
    x = oo_build_view(b, x, &shape, false);
    if (!x)
        return false;
    oo_value *y = OO_EMIT(b, MatMul, x, oo_input(product, 1));
    rewrite->results[0] = oo_input(product, 2) ? OO_EMIT(b, Add, y, oo_input(product, 2)) : y;
    return true;
}

const oo_rule oo_rules_products[] = {
    {"matmul_of_rows", "canonicalize", OO_OP_Reshape, OO_RULE_ROUNDING, .rewrite = matmul_of_rows},
    {"einsum_to_matmul", "canonicalize", OO_OP_Einsum, OO_RULE_ROUNDING,
     .rewrite = einsum_to_matmul},
    {0},
};
