#include "passes/lower/decompose/unblocking.h"

#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/infer/infer.h"
#include "passes/lower/decompose/channel_blocks.h"
#include "passes/lower/decompose/decompose_node.h"
#include "passes/manager/rule_groups.h"
#include "patterns/declared_operators.h"

typedef struct {
    oo_run *run;
    oo_channel_blocks blocks;
} unblocker;

/* The padding stays, since the weights of the next convolution have it too. */
static oo_value *reorder_input(oo_builder *b, const oo_node *node, int64_t block)
{
    oo_value *x = oo_input(node, 0);
    if (oo_get_int(node, "channels_last", 0))
        x = oo_build_transpose(b, x, OO_INTS(0, 3, 1, 2));
    int64_t channels = oo_static_dim(x, 1);
    if (channels >= 0 && channels % block == 0)
        return x;
    oo_value *missing = channels >= 0
                            ? oo_build_ints(b, OO_INTS(block - channels % block))
                            : OO_EMIT(b, Mod, OO_EMIT(b, Neg, oo_build_dims(b, x, OO_INTS(1))),
                                      oo_build_int(b, block));
    return OO_EMIT(b, Pad, x,
                   OO_EMIT(b, Mul, missing, oo_build_ints(b, OO_INTS(0, 0, 0, 0, 0, 1, 0, 0))));
}

static oo_value *reorder_output(oo_builder *b, const oo_node *node)
{
    oo_value *x = oo_input(node, 0);
    int64_t channels = oo_get_int(node, "channels", 0);
    if (oo_static_dim(x, 1) != channels)
        x = oo_build_slice(b, x, 1, 0, channels);
    return oo_get_int(node, "channels_last", 0) ? oo_build_transpose(b, x, OO_INTS(0, 2, 3, 1)) : x;
}

/* Blocks of filters come last, and before them blocks of input channels, if there is a whole one.
 * The graph does the reordering, so that the stored tensor stays the parameter. */
static oo_value *plain_weights(oo_builder *b, oo_value *weights, int64_t block)
{
    oo_ints shape;
    oo_static_shape(weights, &shape);
    const int64_t *size = shape.items;
    int64_t inner = size[1] < block ? 1 : block;
    oo_value *split =
        oo_build_ints(b, OO_INTS(size[0] / block, size[1] / inner, size[2], size[3], inner, block));
    oo_value *moved =
        oo_build_transpose(b, oo_build_reshape(b, weights, split), OO_INTS(0, 5, 1, 4, 2, 3));
    return oo_build_reshape(b, moved, oo_build_ints(b, shape));
}

static oo_attrs attrs_of(const oo_node *node)
{
    return (oo_attrs){node->attrs, node->attr_count};
}

static oo_value *convolution(oo_builder *b, const oo_node *node, int64_t block)
{
    oo_value *inputs[] = {oo_input(node, 0), plain_weights(b, oo_input(node, 1), block),
                          oo_input(node, 2), oo_input(node, 3)};
    return oo_build_custom(b, "com.microsoft", "FusedConv", attrs_of(node), inputs,
                           OO_COUNT(inputs), 1)
        ->outputs[0];
}

static oo_value *upsample(oo_builder *b, const oo_node *node)
{
    const int64_t *scales = oo_get_ints(node, "scales").items;
    const double factors[] = {1, 1, (double)scales[2], (double)scales[3]};
    oo_attr attrs[] = {*oo_get_attr(node, "mode"),
                       *oo_get_attr(node, "coordinate_transformation_mode"),
                       oo_attr_string("nearest_mode", "floor")};
    oo_value *inputs[] = {
        oo_input(node, 0), NULL,
        oo_build_constant(b, oo_tensor_of_doubles(b->ctx->arena, OO_FLOAT, OO_INTS(4), factors))};
    oo_attrs used = {attrs, oo_attr_is(node, "mode", "nearest") ? 3 : 2};
    return oo_build_value(b, OO_OP_Resize, used, inputs, OO_COUNT(inputs));
}

static oo_value *build_plain(oo_builder *b, const oo_node *node, int64_t block)
{
    if (oo_same_text(node->op_type, "ReorderInput"))
        return reorder_input(b, node, block);
    if (oo_same_text(node->op_type, "ReorderOutput"))
        return reorder_output(b, node);
    if (oo_same_text(node->op_type, "Conv"))
        return convolution(b, node, block);
    if (oo_same_text(node->op_type, "Upsample"))
        return upsample(b, node);
    oo_value *x = oo_input(node, 0); /* of a pool, which has the standard's attributes */
    return oo_build_value(b, oo_op_named(NULL, node->op_type), attrs_of(node), &x, 1);
}

static void replace_blocked_node(unblocker *u, oo_builder *b, oo_node *node)
{
    b->before = node;
    b->notes = node->notes;
    uint32_t first_built = node->graph->model->node_count;
    oo_value *result = build_plain(b, node, u->blocks.size);
    oo_node *last =
        result->producer && result->producer->id >= first_built ? result->producer : NULL;
    if (last)
        last->name = node->name;
    oo_replace_node(node, &result, 1);
    oo_builder_commit(b);
    if (last && !last->removed && !last->op)
        oo_decompose_node(u->run, last);
}

/* The Reshapes around a sum that broadcasts are needless in the plain order. */
static bool is_layout_reshape(unblocker *u, const oo_node *node)
{
    return node->op == OO_OP_Reshape && oo_layout_of(&u->blocks, oo_result(node, 0));
}

static void unblock_graph(oo_graph *graph, void *argument)
{
    unblocker *u = argument;
    oo_builder b = oo_builder_new(u->run->scratch, graph, NULL);
    OO_FOR_EACH_NODE (node, graph) {
        oo_value *x = oo_input(node, 0), *y = oo_result(node, 0);
        if (oo_layout_of(&u->blocks, y) == OO_LAYOUT_SPLIT)
            y->info = NULL; /* it declares five axes */
        if (oo_is_blocked_operator(node))
            replace_blocked_node(u, &b, node);
        else if (is_layout_reshape(u, node))
            oo_replace_node(node, &x, 1);
        else if (node->stale)
            oo_infer_node(node);
    }
}

typedef struct {
    oo_run *run;
    bool any, any_of_the_users;
} blocked_nodes;

static bool has_users_rule(oo_run *run, const oo_node *node)
{
    const oo_declaration *declaration = oo_operator_of(node)->declaration;
    return (declaration && declaration->decompositions.count) ||
           oo_group_names_operator(oo_rules_of(run, "grad"), node->domain, node->op_type);
}

static void find_blocked_nodes(oo_graph *graph, void *argument)
{
    blocked_nodes *found = argument;
    OO_FOR_EACH_NODE (node, graph) {
        if (!oo_is_blocked_operator(node))
            continue;
        found->any = true;
        found->any_of_the_users |= has_users_rule(found->run, node);
    }
}

const char *oo_unblock_channels(oo_run *run, int64_t block)
{
    blocked_nodes found = {.run = run};
    oo_visit_graphs(run->model->graph, find_blocked_nodes, &found);
    if (!found.any || found.any_of_the_users)
        return NULL;
    oo_infer_model(run->model);
    unblocker u = {run, oo_find_channel_blocks(run->scratch, run->model, block)};
    if (u.blocks.obstacle)
        return u.blocks.obstacle;
    oo_visit_graphs(run->model->graph, unblock_graph, &u);
    oo_infer_model(run->model);
    return NULL;
}
