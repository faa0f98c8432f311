/* Walks the nodes in order, and compares what inference finds now with what it found before. */
#include "passes/surgery/set_shapes/free_sizes.h"

#include "ir/graph/traits.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "ir/infer/shape_conflict.h"
#include "ir/infer/sizes.h"
#include "passes/surgery/set_shapes/factors.h"

void oo_require_no_conflict(oo_arena *scratch, const oo_node *node)
{
    if (!oo_shapes_conflict(node))
        return;
    oo_buffer types = {.arena = scratch};
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i))
            oo_appendf(&types, "%s%s", types.size ? ", " : "",
                       oo_type_text(scratch, oo_input(node, i)->type));
    oo_fail_at(node, OO_ERROR_PASS, "with these shapes it cannot run: its inputs would be %s",
               oo_buffer_text(&types));
}

static void remember_graph(oo_graph *graph, void *f)
{
    oo_values sources = oo_graph_sources(((oo_freer *)f)->scratch, graph);
    for (int i = 0; i < sources.count; i++)
        oo_trace_of(f, sources.items[i]);
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            oo_trace_of(f, node->outputs[i]);
}

static void inherit_history(oo_freer *f, const oo_node *node, const oo_value *value)
{
    oo_trace *trace = oo_trace_of(f, value);
    for (int i = 0; i < node->input_count; i++) {
        const oo_trace *source = oo_trace_of(f, oo_input(node, i));
        if (oo_ignores_elements(node, i)) {
            trace->follows |= source->axes != NULL;
            continue;
        }
        trace->from_input |= source->from_input;
        trace->reached |= source->reached || source->axes;
        trace->follows |= source->follows && !source->from_input;
    }
    if (!value->contents || !trace->old_contents || trace->axes)
        return;
    trace->follows = false;
    for (int i = 0; i < oo_static_count(value); i++)
        trace->follows |= value->contents[i] != trace->old_contents[i];
}

/* The declared result of an unknown operator is taken to change where its first input does. */
static void guess_type(oo_freer *f, const oo_node *node, oo_value *value)
{
    const oo_type *old = oo_trace_of(f, value)->old;
    const oo_value *x = oo_input(node, 0);
    if (!old || old->rank < 0)
        return;
    const oo_dim **dims = OO_NEW_ARRAY(f->scratch, const oo_dim *, old->rank);
    for (int axis = 0; axis < old->rank; axis++)
        dims[axis] = oo_factors_on(f, x, axis) && oo_old_dim(f, x, axis) == old->dims[axis]
                         ? oo_dim_of(x, axis)
                         : old->dims[axis];
    oo_record_only_type(value, oo_tensor_type(f->ctx, old->dtype, old->rank, dims));
}

static void free_graph(oo_freer *f, oo_graph *graph);

static void free_subgraphs(oo_freer *f, oo_node *node)
{
    oo_infer_node(node);
    OO_FOR_EACH_SUBGRAPH (subgraph, node) {
        for (int i = 0; i < subgraph->inputs.count; i++) {
            oo_derive_factors(f, node, subgraph->inputs.items[i]);
            inherit_history(f, node, subgraph->inputs.items[i]);
        }
        free_graph(f, subgraph);
    }
}

static void free_node(oo_freer *f, oo_node *node)
{
    if (node->has_subgraphs)
        free_subgraphs(f, node);
    oo_builder builder = oo_builder_new(f->scratch, node->graph, node);
    f->b = &builder;
    oo_infer_node(node);
    oo_free_operands(f, node);
    if (node->op == OO_OP_Reshape)
        oo_free_reshape(f, node);
    else if (node->op == OO_OP_Flatten)
        oo_free_flatten(f, node);
    else
        oo_infer_node(node);
    oo_builder_commit(&builder);
    f->b = NULL;
    bool is_placed = node->op == OO_OP_Reshape || node->op == OO_OP_Flatten;
    for (int i = 0; i < node->output_count; i++) {
        oo_value *value = node->outputs[i];
        if (value && !node->op && !node->insight.has_types)
            guess_type(f, node, value);
        if (value && !is_placed)
            oo_derive_factors(f, node, value);
        if (value)
            inherit_history(f, node, value);
    }
    if (!is_placed)
        oo_require_samples_apart(f, node);
    oo_require_no_old_count(f, node);
}

static void free_graph(oo_freer *f, oo_graph *graph)
{
    OO_FOR_EACH_NODE (node, graph)
        free_node(f, node);
}

static void declare_inputs(const oo_graph *graph, const oo_type *const *types)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        graph->inputs.items[i]->input->type = types[i];
        oo_infer_source(graph->inputs.items[i]);
    }
}

void oo_free_sizes(oo_arena *scratch, oo_model *model, const oo_type *const *before,
                   const oo_type *const *after, void (*forget)(void *), void *argument)
{
    /* These assumptions only help to tell which size is which. No edit rests on them. */
    struct oo_sizes *proven = model->sizes;
    model->sizes = NULL;
    oo_assume(model, OO_ASSUME_EQUAL, NULL);
    oo_assume(model, OO_ASSUME_NONZERO, NULL);
    oo_graph *graph = model->graph;
    declare_inputs(graph, before);
    oo_infer_model(model);

    oo_freer f = {.ctx = model->ctx, .scratch = scratch, .traces = {.arena = scratch}};
    oo_visit_graphs(graph, remember_graph, &f);
    forget(argument);
    declare_inputs(graph, after);
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        oo_derive_factors(&f, NULL, input);
        oo_trace_of(&f, input)->from_input = !input->initializer;
    }
    free_graph(&f, graph);

    model->sizes = proven;
    oo_invalidate_inference(model);
}
