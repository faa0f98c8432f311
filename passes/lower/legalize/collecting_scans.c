/* For back ends whose Scan cannot stack its results: each step writes them into a piece of state.
 */
#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/lower/legalize/node_copies.h"
#include "patterns/rule.h"

enum {
    FIRST_OPSET_WITH_SCATTER_ND = 11
};

/* As int64[1]. NULL unless it is fixed, or is also a size of one of the node's inputs. */
static oo_value *size_before(oo_builder *b, const oo_node *scan, const oo_dim *dim)
{
    int64_t size = 0;
    if (oo_dim_is_constant(dim, &size))
        return oo_build_ints(b, OO_INTS(size));
    for (int i = 0; i < scan->input_count; i++)
        for (int axis = 0; axis < oo_rank(oo_input(scan, i)); axis++)
            if (oo_dim_equal(dim, oo_dim_of(oo_input(scan, i), axis)))
                return oo_build_dims(b, oo_input(scan, i), OO_INTS(axis));
    return NULL;
}

/* Zeros in the shape of a stacked result. NULL if only running the body would tell that. */
static oo_value *room_for(oo_builder *b, const oo_node *scan, const oo_value *stack)
{
    int rank = oo_rank(stack);
    if (rank < 1 || !oo_dtype_bits(oo_dtype_of(stack)))
        return NULL;
    oo_value **sizes = OO_NEW_ARRAY(b->scratch, oo_value *, rank);
    for (int axis = 0; axis < rank; axis++) {
        sizes[axis] = size_before(b, scan, oo_dim_of(stack, axis));
        if (!sizes[axis])
            return NULL;
    }
    oo_value *zero = oo_build_scalar(b, oo_dtype_of(stack), 0);
    oo_value *room = oo_build_filled(b, 0, zero, oo_build_concat(b, 0, sizes, rank));
    oo_assume_shape(room, stack);
    return room;
}

/* `added` is the state before the body's own: the step's number, and the room for each stacked
 * result that the node names. */
static oo_graph *collecting_body(oo_builder *outer, const oo_node *scan, int carried,
                                 oo_values added)
{
    const oo_graph *body = oo_get_graph(scan, "body");
    oo_builder inner = oo_build_subgraph(outer, body->name);
    oo_builder *b = &inner;
    oo_cloner cloner = oo_cloner_new(outer->scratch);
    for (int i = 0; i < added.count; i++)
        oo_build_input(b, added.items[i]->type);
    oo_build_body_copy(b, &cloner, body);

    oo_value *const *state = inner.graph->inputs.items, *step = *state++;
    oo_build_output(b, OO_EMIT(b, Add, step, oo_build_int(b, 1)));
    for (int i = carried; i < scan->output_count; i++) {
        oo_value *slice = oo_clone_lookup(&cloner, body->outputs.items[i]->use.value);
        if (scan->outputs[i])
            oo_build_output(
                b, OO_EMIT(b, ScatterND, *state++, step, oo_build_unsqueeze(b, slice, OO_INTS(0))));
    }
    for (int i = 0; i < carried; i++)
        oo_build_output(b, oo_clone_lookup(&cloner, body->outputs.items[i]->use.value));
    oo_close_subgraph(outer, b);
    return inner.graph;
}

static bool collect_in_state(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    const oo_graph *body = oo_get_graph(node, "body");
    int64_t scanned = oo_get_int(node, "num_scan_inputs", 0);
    bool is_forwards = node->attr_count == 2;
    if (!is_forwards || oo_builder_opset(b) < FIRST_OPSET_WITH_SCATTER_ND || scanned < 1 ||
        scanned > node->input_count || !body || body->outputs.count != node->output_count ||
        node->input_count - scanned >= node->output_count || oo_has_sparse_initializer(body))
        return false;

    int carried = node->input_count - (int)scanned;
    oo_values inputs = {0};
    OO_PUSH(b->scratch, &inputs,
            oo_build_constant(b, oo_tensor_filled(b->ctx->arena, OO_INT64, OO_INTS(1, 1), 0)));
    rewrite->why_not = "the sizes of a stacked result are not known before it runs";
    for (int i = carried; i < node->output_count; i++) {
        oo_value *room = node->outputs[i] ? room_for(b, node, node->outputs[i]) : NULL;
        if (room)
            OO_PUSH(b->scratch, &inputs, room);
        else if (node->outputs[i])
            return false;
    }
    int added = inputs.count;
    oo_graph *collecting = collecting_body(b, node, carried, inputs);
    for (int i = 0; i < node->input_count; i++)
        OO_PUSH(b->scratch, &inputs, oo_input(node, i));
    const oo_node *scan = oo_build_node(
        b, OO_OP_Scan,
        OO_ATTRS(oo_attr_graph("body", collecting), oo_attr_int("num_scan_inputs", scanned)),
        inputs.items, inputs.count, added + carried);

    for (int i = 0, stack = 1; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        rewrite->results[i] = scan->outputs[i < carried ? added + i : stack++];
        oo_assume_shape(rewrite->results[i], node->outputs[i]);
    }
    return true;
}

const oo_rule oo_rules_collecting_scans[] = {
    {"collect_in_state", "legalize", OO_OP_Scan, .rewrite = collect_in_state},
    {0},
};
