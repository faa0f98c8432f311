/* The steps of Loop, and of Scan, which had a batch axis in opset 8 and was missing before. */
#include "ir/build/branches_and_loops.h"
#include "ir/build/channel_layout.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "passes/lower/convert_opset/steps.h"

static oo_node *build_scan(oo_builder *b, oo_graph *body, oo_values inputs, int output_count,
                           int64_t scanned, oo_ints directions)
{
    oo_attr attrs[] = {oo_attr_graph("body", body), oo_attr_int("num_scan_inputs", scanned),
                       oo_attr_ints("scan_input_directions", directions)};
    return oo_build_node(b, OO_OP_Scan, (oo_attrs){attrs, directions.count ? 3 : 2}, inputs.items,
                         inputs.count, output_count);
}

/* Zeros follow the rows that a short sequence gave. */
static oo_value *filled_up(oo_builder *b, oo_value *rows, oo_value *steps)
{
    oo_value *missing = OO_EMIT(b, Sub, steps, oo_build_dims(b, rows, OO_INTS(0)));
    oo_value *row = oo_build_slice(b, oo_build_shape(b, rows), 0, 1, INT64_MAX);
    oo_value *zeros = oo_build_filled(b, 0, rows, oo_build_concat(b, 0, OO_OPERANDS(missing, row)));
    return oo_build_concat(b, 0, OO_OPERANDS(rows, zeros));
}

/* Every operand had a batch axis, which an outer Scan now runs along. */
static const char *scan_up(oo_conversion *c)
{
    oo_node *node = c->node;
    oo_arena *scratch = c->b->scratch;
    int64_t scanned = oo_get_int(node, "num_scan_inputs", 0);
    if (scanned < 1 || scanned >= node->input_count)
        return "its num_scan_inputs does not fit its inputs";
    int states = node->input_count - 1 - (int)scanned;
    oo_builder inner = oo_build_subgraph(c->b, "batch_item");
    oo_values batches = {0}, items = {0};
    oo_value *length = NULL, *steps = NULL;
    for (int i = 0; i < node->input_count; i++) {
        if (!oo_input(node, i))
            continue;
        oo_dtype dtype = oo_dtype_of(oo_input(node, i));
        oo_value *item =
            oo_build_input(&inner, oo_tensor_type(inner.ctx, dtype, OO_UNRANKED, NULL));
        OO_PUSH(scratch, &batches, oo_input(node, i));
        if (i == 0) {
            length = oo_build_unsqueeze(&inner, item, OO_INTS(0));
            continue;
        }
        if (length && i > states) {
            oo_value *zero = oo_build_ints(&inner, OO_INTS(0));
            steps = oo_build_dims(&inner, item, OO_INTS(0));
            item = OO_EMIT(&inner, Slice, item, zero, length, zero);
        }
        OO_PUSH(scratch, &items, item);
    }
    oo_node *one = build_scan(&inner, oo_get_graph(node, "body"), items, node->output_count,
                              scanned, oo_get_ints(node, "directions"));
    oo_remove_attr(node, "body");
    for (int i = 0; i < node->output_count; i++)
        oo_build_output(&inner, steps && i >= states ? filled_up(&inner, one->outputs[i], steps)
                                                     : one->outputs[i]);
    oo_node *all =
        build_scan(c->b, inner.graph, batches, node->output_count, batches.count, (oo_ints){0});
    oo_close_subgraph(c->b, &inner);
    oo_replace_node(node, all->outputs, node->output_count);
    return NULL;
}

/* The row of scanned input `index` that the loop's iteration reads. */
static oo_value *current_row(oo_counted_loop *loop, const oo_node *node, int states, int index,
                             oo_value *trips)
{
    oo_builder *b = &loop->body;
    oo_value *row = loop->index;
    if (oo_get_listed_int(node, "scan_input_directions", index))
        row = OO_EMIT(b, Sub, OO_EMIT(b, Sub, trips, oo_build_int(b, 1)), row);
    return oo_build_gather(b, oo_input(node, states + index),
                           oo_get_listed_int(node, "scan_input_axes", index), row);
}

static oo_value *arranged(oo_builder *b, const oo_node *node, int states, int index, oo_value *rows)
{
    int axis = (int)oo_get_listed_int(node, "scan_output_axes", index);
    if (oo_get_listed_int(node, "scan_output_directions", index))
        rows = oo_build_reversed(b, rows, 0);
    if (!axis)
        return rows;
    rows = oo_build_ranked(b, rows, oo_rank(node->outputs[states + index]));
    return oo_build_move_axis(b, rows, 0, axis);
}

static bool has_known_layout(const oo_node *node, const oo_graph *body, int64_t scanned)
{
    int64_t states = node->input_count - scanned;
    if (scanned < 1 || states < 0 || states > node->output_count ||
        body->inputs.count != node->input_count || body->outputs.count != node->output_count)
        return false;
    for (int i = (int)states; i < node->output_count; i++) {
        int64_t axis = oo_get_listed_int(node, "scan_output_axes", i - (int)states);
        if (axis && (axis < 0 || axis >= oo_rank(node->outputs[i])))
            return false;
    }
    return true;
}

/* A Loop serves both older opsets. It had to carry something, so it carries a spare value first. */
static const char *scan_down(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    const oo_graph *body = oo_get_graph(node, "body");
    int64_t scanned = oo_get_int(node, "num_scan_inputs", 0);
    if (!has_known_layout(node, body, scanned))
        return "before opset 9 it becomes a Loop, and its operands' ranks or number do not fit";
    int states = node->input_count - (int)scanned;
    oo_value *trips =
        oo_build_dim(b, oo_input(node, states), oo_get_listed_int(node, "scan_input_axes", 0));
    oo_counted_loop loop = oo_loop_begin(b, body->name);
    if (!states)
        oo_build_output(&loop.body, oo_loop_carry(&loop, trips, trips->type));
    oo_cloner cloner = oo_cloner_new(b->scratch);
    for (int i = 0; i < node->input_count; i++)
        oo_clone_bind(&cloner, body->inputs.items[i],
                      i < states ? oo_loop_carry(&loop, oo_input(node, i), oo_input(node, i)->type)
                                 : current_row(&loop, node, states, i - states, trips));
    oo_clone_body(&cloner, body, loop.body.graph, NULL);
    for (int i = 0; i < node->output_count; i++)
        oo_build_output(&loop.body, oo_clone_lookup(&cloner, body->outputs.items[i]->use.value));
    oo_value *const *outputs = oo_loop_end(&loop, trips)->outputs + !states;
    oo_value **results = OO_NEW_ARRAY(b->scratch, oo_value *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        results[i] = i < states ? outputs[i] : arranged(b, node, states, i - states, outputs[i]);
    oo_replace_node(node, results, node->output_count);
    return NULL;
}

/* Before opset 11 a Loop had to carry something, so it carries a spare value. */
static const char *loop_down(oo_conversion *c)
{
    oo_node *node = c->node;
    oo_graph *body = oo_get_graph(node, "body");
    int count = body->outputs.count;
    if (node->input_count > 2 || body->inputs.count != 2 || count != node->output_count + 1)
        return NULL;
    oo_builder inner = oo_builder_new(c->b->scratch, body, NULL);
    oo_value *zero = oo_build_int(c->b, 0);
    oo_build_output(&inner, oo_build_input(&inner, zero->type));
    for (int i = 1; i < count; i++) { /* the stacked outputs move behind it */
        const oo_output *stacked = body->outputs.items[1];
        oo_add_output(body, stacked->use.value, stacked->info.type);
        oo_remove_output(body, 1);
    }
    oo_close_subgraph(c->b, &inner);
    const oo_node *loop =
        oo_build_node(c->b, OO_OP_Loop, OO_ATTRS(oo_attr_graph("body", body)),
                      OO_OPERANDS(oo_input(node, 0), oo_input(node, 1), zero), count);
    oo_remove_attr(node, "body");
    oo_replace_node(node, loop->outputs + 1, node->output_count);
    return NULL;
}

const oo_version_step oo_loop_steps[] = {
    {OO_OP_Loop, 11, NULL, loop_down},
    {OO_OP_Scan, 8, NULL, scan_up}, /* and down again from there */
    {OO_OP_Scan, 9, scan_up, scan_down},
    {0},
};
