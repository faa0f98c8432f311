#include "runtime/check/smooth_model.h"

#include <math.h>

#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/activity.h"
#include "passes/lower/convert_opset/conversion.h"
#include "runtime/check/lineage.h"

typedef struct {
    oo_arena *arena;
    bool records;
    oo_builder *b;
    /* What follows a target without a step. Each value is entered as a source once its node is
     * rewritten, since the rewrite decides whether it moves. */
    oo_activity *moving;
    oo_map levels; /* from each of those that is quantised to the float that stands for it */
    oo_smoothing result;
} smoother;

static bool is_level(const smoother *s, const oo_value *value)
{
    return value && oo_map_get_pointer(&s->levels, value);
}

/* Holding a value. */

/* Through each If around it, whose other branch gives a placeholder. */
static oo_value *lead_out(oo_arena *arena, oo_value *value, oo_dtype dtype)
{
    while (value->graph->owner) {
        oo_node *choice = value->graph->owner;
        OO_FOR_EACH_SUBGRAPH (branch, choice) {
            oo_builder b = oo_builder_new(arena, branch, NULL);
            oo_build_output(&b, branch == value->graph ? value : oo_build_scalar(&b, dtype, 0));
            oo_builder_commit(&b);
        }
        value = oo_ensure_output(choice, value->graph->outputs.count - 1);
    }
    return value;
}

/* What the value is at the point. */
static oo_value *hold(smoother *s, oo_value *value, oo_dtype dtype)
{
    oo_ctx *ctx = s->b->ctx;
    oo_graph *main = value->graph->model->graph;
    const char *name = oo_format(ctx->arena, "onnxopt.held.%d", s->result.held++);
    const oo_type *type = oo_tensor_type(ctx, dtype, OO_UNRANKED, NULL);
    if (!s->records)
        return oo_add_input(main, name, type);
    oo_node *copy = oo_node_new(main, NULL, "Identity", 1, 1);
    oo_set_input(copy, 0, lead_out(s->arena, value, dtype));
    oo_ensure_output(copy, 0)->name = name;
    oo_node_insert(main, copy, NULL);
    oo_node_resolve(copy);
    oo_add_output(main, copy->outputs[0], type);
    return value;
}

/* Its readers get what it is at the point. */
static void freeze(smoother *s, oo_value *value)
{
    oo_value *held = hold(s, value, oo_dtype_of(value));
    if (!s->records)
        oo_replace_value(value, OO_EMIT(s->b, Identity, held));
}

/* The operators' definitions, in float and without rounding. */

static oo_value *widen(const smoother *s, oo_value *value)
{
    oo_value *level = oo_map_get_pointer(&s->levels, value);
    if (level)
        return level;
    /* onnxruntime has no Cast for all of these. */
    if (oo_dtype_of(value) && oo_dtype_bits(oo_dtype_of(value)) < 8)
        return OO_EMIT(s->b, DequantizeLinear, value, oo_build_scalar(s->b, OO_FLOAT, 1));
    return oo_build_cast(s->b, value, OO_FLOAT);
}

/* A scale or zero point for each element of the node's input, as the runtime lays them out. */
static oo_value *per_element(const smoother *s, const oo_node *node, int index)
{
    oo_builder *b = s->b;
    if (!oo_input(node, index))
        return oo_build_scalar(b, OO_FLOAT, 0);
    oo_attr layout[2];
    int count = 0;
    static const char *const names[] = {"axis", "block_size"};
    for (int i = 0; i < OO_COUNT(names); i++)
        if (oo_find_attr(node, names[i]))
            layout[count++] = *oo_find_attr(node, names[i]);
    oo_value *ones = OO_EMIT(b, Expand, oo_build_scalar(b, OO_FLOAT, 1),
                             OO_EMIT(b, Shape, widen(s, oo_input(node, 0))));
    return OO_EMIT_WITH(b, DequantizeLinear, ((oo_attrs){layout, count}),
                        oo_build_cast(b, ones, OO_INT8), widen(s, oo_input(node, index)));
}

static oo_value *quantize(const smoother *s, oo_value *x, oo_value *scale, oo_value *zero)
{
    return OO_EMIT(s->b, Add, OO_EMIT(s->b, Div, widen(s, x), widen(s, scale)), widen(s, zero));
}

/* The scale and the zero point, which may be NULL, lie along the last axis. */
static oo_value *dequantize(const smoother *s, oo_value *x, oo_value *scale, oo_value *zero)
{
    oo_value *centred = zero ? OO_EMIT(s->b, Sub, widen(s, x), widen(s, zero)) : widen(s, x);
    return scale ? OO_EMIT(s->b, Mul, centred, widen(s, scale)) : centred;
}

/* Those of a kernel lie along its first axis. */
static oo_value *dequantize_kernel(const smoother *s, oo_value *w, oo_value *scale, oo_value *zero)
{
    oo_value *reversed = OO_EMIT(s->b, Transpose, widen(s, w));
    return OO_EMIT(s->b, Transpose, dequantize(s, reversed, scale, zero));
}

static oo_value *convolve(const smoother *s, const oo_node *node, oo_value *x, oo_value *w,
                          oo_value *bias)
{
    return OO_EMIT_WITH(s->b, Conv, ((oo_attrs){node->attrs, node->attr_count}), x, w, bias);
}

enum {
    MOST_OPERANDS = 9 /* QLinearConv's */
};

/* The first result of a quantised operator; NULL for any other node. */
static oo_value *unrounded(const smoother *s, const oo_node *node)
{
    oo_builder *b = s->b;
    oo_value *in[MOST_OPERANDS];
    for (int i = 0; i < MOST_OPERANDS; i++)
        in[i] = oo_input(node, i);
    switch (node->op) {
    case OO_OP_QuantizeLinear:
        return quantize(s, in[0], per_element(s, node, 1), per_element(s, node, 2));
    case OO_OP_DynamicQuantizeLinear:
        return quantize(s, in[0], node->outputs[1], node->outputs[2]);
    case OO_OP_DequantizeLinear:
        return dequantize(s, in[0], per_element(s, node, 1), per_element(s, node, 2));
    case OO_OP_MatMulInteger:
        return OO_EMIT(b, MatMul, dequantize(s, in[0], NULL, in[2]),
                       dequantize(s, in[1], NULL, in[3]));
    case OO_OP_ConvInteger:
        return convolve(s, node, dequantize(s, in[0], NULL, in[2]),
                        dequantize_kernel(s, in[1], NULL, in[3]), NULL);
    case OO_OP_QLinearMatMul:
        return quantize(s,
                        OO_EMIT(b, MatMul, dequantize(s, in[0], in[1], in[2]),
                                dequantize(s, in[3], in[4], in[5])),
                        in[6], in[7]);
    case OO_OP_QLinearConv: {
        oo_value *bias = in[8] ? dequantize(s, in[8], OO_EMIT(b, Mul, in[1], in[4]), NULL) : NULL;
        return quantize(s,
                        convolve(s, node, dequantize(s, in[0], in[1], in[2]),
                                 dequantize_kernel(s, in[3], in[4], in[5]), bias),
                        in[6], in[7]);
    }
    case OO_OP_Cast:
    case OO_OP_CastLike:
        return is_level(s, in[0]) || oo_dtype_is_float(oo_dtype_of(node->outputs[0]))
                   ? widen(s, in[0])
                   : NULL;
    default:
        return NULL;
    }
}

/* The same node on floats, if it computes integers from levels of their type; else NULL. */
static oo_node *on_floats(const smoother *s, const oo_node *node)
{
    if (node->op == OO_OP_UNKNOWN || node->has_subgraphs)
        return NULL;
    int group = oo_schema_output(node->schema, 0)->group;
    bool reads_level = false;
    for (int i = 0; i < node->input_count; i++)
        reads_level |=
            oo_schema_input(node->schema, i)->group == group && is_level(s, oo_input(node, i));
    if (!reads_level)
        return NULL;
    oo_cloner cloner = oo_cloner_new(s->arena);
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i) && oo_schema_input(node->schema, i)->group == group)
            oo_clone_bind(&cloner, oo_input(node, i), widen(s, oo_input(node, i)));
    oo_node *copy = oo_clone_node(&cloner, node, s->b->graph, s->b->before);
    for (int i = 0; i < copy->output_count; i++) {
        if (!copy->outputs[i])
            continue;
        copy->outputs[i]->name = NULL;
        copy->outputs[i]->info = NULL;
    }
    return copy;
}

/* Whether an unrounded level lies outside what the type can hold. */
static oo_value *saturates(oo_builder *b, oo_value *level, oo_dtype dtype)
{
    double highest = 0;
    double lowest = 0;
    if (oo_dtype_is_integer(dtype)) {
        double count = ldexp(1, oo_dtype_bits(dtype));
        lowest = (oo_dtype_is_signed(dtype) ? -count / 2 : 0) - 0.5;
        highest = lowest + count;
    } else {
        highest = oo_float_decode(dtype, oo_float_encode(dtype, 1e30, true));
        lowest = -highest;
    }
    return OO_EMIT(b, Or, OO_EMIT(b, Less, level, oo_build_scalar(b, OO_FLOAT, lowest)),
                   OO_EMIT(b, Greater, level, oo_build_scalar(b, OO_FLOAT, highest)));
}

/* The level is the true one at the point, and moves from there as `exact` does. */
static void follow_level(smoother *s, oo_value *level, oo_value *exact, bool clamps)
{
    oo_builder *b = s->b;
    oo_dtype dtype = oo_dtype_of(level);
    oo_value *start = hold(s, exact, OO_FLOAT);
    oo_value *number = hold(s, widen(s, level), OO_FLOAT);
    if (!s->records) {
        oo_value *way = OO_EMIT(b, Sub, exact, start);
        if (clamps)
            way =
                OO_EMIT(b, Where, saturates(b, start, dtype), oo_build_scalar(b, OO_FLOAT, 0), way);
        number = OO_EMIT(b, Add, number, way);
    }
    *oo_map_pointer_slot(&s->levels, level) = number;
    oo_activity_add_source(s->moving, level);
    s->result.quantizes = true;
}

/* The walk. */

static bool is_float_or_unknown(const oo_value *value)
{
    return !oo_innermost_dtype(value) || oo_dtype_is_differentiable(oo_innermost_dtype(value));
}

static bool can_be_held(const oo_value *value)
{
    return oo_dtype_of(value) && oo_dtype_of(value) != OO_STRING;
}

static void smooth_float(smoother *s, const oo_node *node, oo_value *result, bool reads_level)
{
    if (oo_has_trait(node, OO_STAIRCASE) && can_be_held(result)) {
        freeze(s, result);
        return;
    }
    s->result.steps_remain |= oo_has_trait(node, OO_STAIRCASE) || node->op == OO_OP_Mod;
    oo_value *exact = reads_level && !s->records ? unrounded(s, node) : NULL;
    if (exact) {
        exact = OO_EMIT(s->b, Identity, oo_build_cast_like(s->b, exact, result));
        oo_replace_value(result, exact);
    }
    s->result.steps_remain |= reads_level && !exact; /* such as a table that levels index */
    oo_activity_add_source(s->moving, exact ? exact : result);
}

static void smooth_results(smoother *s, oo_node *node, bool reads_level)
{
    for (int i = 1; node->op == OO_OP_DynamicQuantizeLinear && i < 3; i++)
        oo_ensure_output(node, i);
    oo_value *first = oo_result(node, 0);
    bool rounds = first && !is_float_or_unknown(first) && oo_dtype_of(first) != OO_BOOL;
    oo_value *exact = rounds ? unrounded(s, node) : NULL;
    const oo_node *copy = rounds && !exact ? on_floats(s, node) : NULL;
    for (int i = 0; i < node->output_count; i++) {
        oo_value *result = node->outputs[i];
        if (!result)
            continue;
        if (is_float_or_unknown(result)) {
            smooth_float(s, node, result, reads_level);
        } else if (!can_be_held(result)) {
            s->result.steps_remain = true;
            s->result.quantization_remains |= reads_level;
        } else if (exact && i == 0) {
            follow_level(s, result, exact,
                         node->op == OO_OP_QuantizeLinear || node->op == OO_OP_QLinearMatMul ||
                             node->op == OO_OP_QLinearConv);
        } else if (copy && oo_schema_output(node->schema, i)->group ==
                               oo_schema_output(node->schema, 0)->group) {
            follow_level(s, result, copy->outputs[i], false);
        } else {
            freeze(s, result);
        }
    }
}

static void smooth_graph(smoother *s, oo_graph *graph);

static void smooth_node(smoother *s, oo_node *node)
{
    oo_values operands = oo_operands_of(s->arena, node);
    bool reached = false;
    bool reads_level = false;
    for (int i = 0; i < operands.count; i++) {
        bool moves = oo_activity_enters(s->moving, node, i, operands.items[i]);
        reached |= moves;
        reads_level |= moves && is_level(s, operands.items[i]);
    }
    if (!reached)
        return;
    if (node->op == OO_OP_If) {
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] && is_float_or_unknown(node->outputs[i]))
                oo_activity_add_source(s->moving, node->outputs[i]);
        OO_FOR_EACH_SUBGRAPH (branch, node)
            smooth_graph(s, branch);
        return;
    }
    if (node->has_subgraphs || node->op == OO_OP_UNKNOWN) {
        oo_lineage inside = oo_lineage_of_node(s->arena, node);
        s->result.steps_remain |= inside.stepped;
        s->result.quantization_remains |= inside.quantized || reads_level;
    }
    oo_builder b = oo_builder_new(s->arena, node->graph, node->next);
    s->b = &b;
    smooth_results(s, node, reads_level);
    s->b = NULL;
}

static void smooth_graph(smoother *s, oo_graph *graph)
{
    oo_nodes nodes = {0};
    OO_FOR_EACH_NODE (node, graph)
        OO_PUSH(s->arena, &nodes, node);
    int outputs = graph->outputs.count;
    for (int i = 0; i < nodes.count; i++)
        smooth_node(s, nodes.items[i]);
    oo_sort_graph(graph);
    for (int i = 0; i < outputs; i++)
        s->result.quantization_remains |= is_level(s, graph->outputs.items[i]->use.value);
}

static oo_smoothing smooth(oo_model *model, const oo_map *targets, bool records)
{
    oo_arena *arena = oo_arena_open(model->ctx);
    smoother s = {.arena = arena,
                  .records = records,
                  .moving = oo_activity_new(arena, &oo_by_elements),
                  .levels = {.arena = arena}};
    oo_graph *graph = model->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        if (oo_map_get_name(targets, graph->inputs.items[i]->name))
            oo_activity_add_source(s.moving, graph->inputs.items[i]);
    while (records && graph->outputs.count)
        oo_remove_output(graph, graph->outputs.count - 1);
    smooth_graph(&s, graph);
    if (model->needed_opset > oo_graph_opset(graph))
        oo_convert_opset(model, model->needed_opset);
    oo_arena_close(arena);
    return s.result;
}

oo_smoothing oo_record_steps(oo_model *model, const oo_map *targets)
{
    return smooth(model, targets, true);
}

oo_smoothing oo_hold_steps(oo_model *model, const oo_map *targets)
{
    return smooth(model, targets, false);
}
