#include "passes/autodiff/demanded_ranks.h"

#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

/* The first `count` inputs have one rank. */
static int shared_rank(const oo_node *node, int input, int count)
{
    for (int i = 0; input < count && i < count; i++)
        if (oo_rank(oo_input(node, i)) >= 0)
            return oo_rank(oo_input(node, i));
    return OO_UNRANKED;
}

static int convolution_rank(const oo_node *node)
{
    static const char *const per_axis[] = {"kernel_shape", "strides", "dilations"};
    for (int i = 0; i < OO_COUNT(per_axis); i++)
        if (oo_get_ints(node, per_axis[i]).count)
            return oo_get_ints(node, per_axis[i]).count + 2;
    return shared_rank(node, 0, 2);
}

/* Without `axes`, its scales or sizes have an element for each axis. */
static int resize_rank(const oo_node *node)
{
    const oo_attr *listed = oo_find_attr(node, "scales");
    if (listed)
        return listed->count;
    int64_t count = oo_static_count(oo_input(node, node->input_count - 1));
    return count > 0 && count <= OO_SMALL_TENSOR && !oo_find_attr(node, "axes") ? (int)count
                                                                                : OO_UNRANKED;
}

static int declared_rank(const oo_type *type)
{
    return type && type->kind == OO_TYPE_TENSOR ? type->rank : OO_UNRANKED;
}

/* Runtimes allocate a Scan's results by what its body declares. */
static int scan_rank(const oo_node *node, int input)
{
    const oo_graph *body = oo_get_graph(node, "body");
    if (!body || input >= body->inputs.count || oo_has_old_meaning(node))
        return OO_UNRANKED;
    int rank = declared_rank(body->inputs.items[input]->input->type);
    if (node->input_count - input <= oo_get_int(node, "num_scan_inputs", 0))
        return rank < 0 ? OO_UNRANKED : rank + 1;
    return rank < 0 && input < body->outputs.count
               ? declared_rank(body->outputs.items[input]->info.type)
               : rank;
}

int oo_demanded_rank(const oo_node *node, int input)
{
    switch (node->op) {
    case OO_OP_Attention:
        return shared_rank(node, input, 3);
    case OO_OP_GridSample:
        return input < 2 && node->schema->since < 20 ? 4 : shared_rank(node, input, 2);
    case OO_OP_Conv:
    case OO_OP_ConvTranspose:
        return input < 2 ? convolution_rank(node) : OO_UNRANKED;
    case OO_OP_Resize:
    case OO_OP_Upsample:
        return input == 0 ? resize_rank(node) : OO_UNRANKED;
    case OO_OP_Scan:
        return scan_rank(node, input);
    default:
        return OO_UNRANKED;
    }
}
