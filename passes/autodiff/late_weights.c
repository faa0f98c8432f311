/* What depends on constants alone, a runtime may compute while it loads the model, or all at the
 * start of a run, or once for both passes. A dependence on the product's other operand rules out
 * all three, and also the fusion into a kernel that would round a gradient to 8 bits. */
#include "passes/autodiff/late_weights.h"

#include "ir/build/common_graphs.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "ir/target/target.h"
#include "passes/analysis/id_table.h"
#include "passes/autodiff/gradient_flow.h"
#include "passes/simplify/constant_pool.h"

enum {
    LONGEST_EXPANSION = 32, /* nodes in a row, which bounds the recursion */
    FIRST_QUANTIZED_OPSET = 10
};

typedef struct {
    bool is_fixed; /* it is computed from constants alone */
    int steps;     /* from a quantised weight, which is 1 itself; 0 if it comes from none */
} origin;

typedef struct {
    oo_arena *arena;
    oo_id_table origins;
    oo_map conditions; /* for each value that a weight waits for */
} planner;

/* The expansion of one weight for one product. */
typedef struct {
    planner *plan;
    oo_builder b;
    oo_cloner copies;
    oo_map delayed;
    oo_value *awaited;
} expansion;

static bool is_quantized_weight(const oo_tensor *tensor)
{
    return tensor->count > OO_TINY_TENSOR && tensor->dtype != OO_BOOL &&
           tensor->dtype != OO_STRING && oo_dtype_bits(tensor->dtype) <= 8 &&
           (tensor->rank >= 2 || tensor->dtype == OO_UINT8); /* packed bytes may be a list */
}

static origin origin_of(planner *plan, const oo_value *value)
{
    const oo_tensor *stored = oo_stored_constant(value);
    if (!value || stored)
        return (origin){true, stored && is_quantized_weight(stored)};
    return *(origin *)oo_id_record(&plan->origins, value->id);
}

static void trace_results(planner *plan, const oo_node *node)
{
    origin result = {node->op && !node->has_subgraphs && oo_node_is_pure(node), 0};
    for (int i = 0; i < node->input_count; i++) {
        if (oo_ignores_elements(node, i))
            continue;
        origin operand = origin_of(plan, oo_input(node, i));
        result.is_fixed &= operand.is_fixed;
        if (operand.steps && operand.steps >= result.steps)
            result.steps = operand.steps + 1;
    }
    if (!result.is_fixed || result.steps > LONGEST_EXPANSION)
        return;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            *(origin *)oo_id_record(&plan->origins, node->outputs[i]->id) = result;
}

/* False whatever the awaited value holds, also if that is NaN or nothing at all. */
static oo_value *build_never(expansion *e)
{
    oo_builder *b = &e->b;
    oo_value *known = oo_map_get_pointer(&e->plan->conditions, e->awaited);
    if (known && known->graph == b->graph && known->uses)
        return known;
    oo_value *flat = OO_EMIT(b, Reshape, e->awaited, oo_build_ints(b, OO_INTS(-1)));
    oo_value *first = OO_EMIT_WITH(b, ReduceSum, OO_ATTRS(oo_attr_int("keepdims", 0)),
                                   oo_build_slice(b, flat, 0, 0, 1));
    oo_value *never = OO_EMIT(b, Less, first, first);
    *oo_map_pointer_slot(&e->plan->conditions, e->awaited) = never;
    return never;
}

static oo_value *build_delayed(expansion *e, oo_value *value)
{
    oo_builder *b = &e->b;
    if (!oo_target_supports(b->ctx, OO_OP_Where, oo_dtype_of(value), oo_builder_opset(b)))
        return value;
    void **slot = oo_map_pointer_slot(&e->delayed, value);
    if (!*slot)
        *slot = OO_EMIT(b, Where, build_never(e), oo_build_scalar_like(b, 0, value), value);
    return *slot;
}

/* Makes one of the node's inputs wait, in the way that costs least. Where takes few types. */
static void delay_an_input(expansion *e, const oo_node *node, oo_value **inputs)
{
    if (node->op == OO_OP_DequantizeLinear) {
        inputs[1] = build_delayed(e, inputs[1]);
        return;
    }
    oo_dtype levels = oo_dtype_of(inputs[0]);
    if (oo_has_trait(node, OO_CONVERTS) && oo_dtype_is_integer(levels) &&
        oo_dtype_bits(levels) <= 8 && oo_dtype_is_float(oo_dtype_of(oo_result(node, 0)))) {
        oo_value *one = build_delayed(e, oo_build_scalar(&e->b, OO_FLOAT, 1));
        inputs[0] = OO_EMIT(&e->b, DequantizeLinear, inputs[0], one);
        return;
    }
    for (int i = 0; i < node->input_count; i++)
        if (oo_dtype_of(inputs[i]) == OO_UINT8 && origin_of(e->plan, inputs[i]).steps)
            inputs[i] = build_delayed(e, inputs[i]);
}

static bool differ(const oo_node *node, oo_value *const *inputs)
{
    for (int i = 0; i < node->input_count; i++)
        if (inputs[i] != oo_input(node, i))
            return true;
    return false;
}

static oo_value *build_copy(expansion *e, const oo_value *value, oo_value *const *inputs)
{
    const oo_node *node = value->producer;
    if (node->op == OO_OP_Cast && oo_dtype_of(inputs[0]) == oo_dtype_of(value))
        return inputs[0];
    oo_node *copy = oo_clone_node(&e->copies, node, e->b.graph, e->b.before);
    for (int i = 0; i < node->input_count; i++)
        oo_set_input(copy, i, inputs[i]);
    copy->notes = e->b.notes;
    if (oo_is_backward_node(e->b.before)) { /* the names stay with the forward pass */
        copy->name = NULL;
        for (int i = 0; i < copy->output_count; i++)
            if (copy->outputs[i])
                copy->outputs[i]->name = NULL;
    }
    oo_infer_node(copy);
    return copy->outputs[value->index];
}

/* A runtime quantises again after a Transpose that it finds behind DequantizeLinear, and so cannot
 * leave the Transpose to the product. This factor of 1 keeps the two apart. */
static oo_value *build_apart(expansion *e, oo_value *matrix)
{
    oo_value *one = oo_build_scalar_like(&e->b, 1, matrix), *late_one = build_delayed(e, one);
    return late_one == one ? matrix : OO_EMIT(&e->b, Mul, matrix, late_one);
}

/* The value itself if nothing on the way to it can wait. */
static oo_value *build_late(expansion *e, oo_value *value)
{
    if (origin_of(e->plan, value).steps < 2)
        return value;
    if (oo_map_get_pointer(&e->copies.values, value))
        return oo_clone_lookup(&e->copies, value);
    const oo_node *node = value->producer;
    oo_value **inputs = OO_NEW_ARRAY(e->b.scratch, oo_value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] =
            oo_ignores_elements(node, i) ? oo_input(node, i) : build_late(e, oo_input(node, i));
    if (!differ(node, inputs))
        delay_an_input(e, node, inputs);
    else if (node->op == OO_OP_Transpose && oo_dtype_is_differentiable(oo_dtype_of(value)))
        inputs[0] = build_apart(e, inputs[0]);
    oo_value *late = differ(node, inputs) ? build_copy(e, value, inputs) : value;
    oo_clone_bind(&e->copies, value, late);
    return late;
}

/* Runtimes compute such a layer in integers, and should do so as in the deployed model. */
static bool is_quantized_layer(const oo_node *product)
{
    return !oo_is_backward_node(product) &&
           oo_produced_by(oo_input(product, 0), OO_OP_DequantizeLinear) &&
           oo_produced_by(oo_input(product, 1), OO_OP_DequantizeLinear);
}

static void delay_weight(planner *plan, oo_node *product, int index)
{
    oo_value *weight = oo_input(product, index), *other = oo_input(product, 1 - index);
    if (origin_of(plan, weight).steps < 2 || origin_of(plan, other).is_fixed ||
        !oo_dtype_is_differentiable(oo_dtype_of(other)) || is_quantized_layer(product))
        return;
    expansion e = {plan,
                   oo_builder_new(plan->arena, product->graph, product),
                   oo_cloner_new(plan->arena),
                   {.arena = plan->arena},
                   other};
    e.b.notes = product->notes;
    oo_set_input(product, index, build_late(&e, weight));
    oo_builder_commit(&e.b);
    oo_prune_value(weight);
}

/* The body of a loop is left alone, since it would expand its weights in every iteration. */
static void delay_weights_in(planner *plan, oo_graph *graph)
{
    OO_FOR_EACH_NODE (node, graph) {
        if (node->op == OO_OP_If)
            OO_FOR_EACH_SUBGRAPH (branch, node)
                delay_weights_in(plan, branch);
        if (node->op && oo_has_trait(node, OO_MULTIPLIES_MATRICES | OO_CONVOLVES))
            for (int i = 0; i < 2; i++)
                delay_weight(plan, node, i);
        trace_results(plan, node);
    }
}

void oo_expand_weights_late(oo_model *model)
{
    oo_ctx *ctx = oo_graph_ctx(model->graph);
    if (!oo_target_has(ctx, OO_QUIRK_quantized_weights_expand_early) ||
        oo_graph_opset(model->graph) < FIRST_QUANTIZED_OPSET)
        return;
    oo_arena *arena = oo_arena_open(ctx);
    planner plan = {arena, oo_id_table_new(arena, sizeof(origin)), {.arena = arena}};
    delay_weights_in(&plan, model->graph);
    oo_arena_close(arena);
}
