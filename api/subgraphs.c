/* Starting a subgraph, empty or as a copy. */
#include "api/editing.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"

typedef struct {
    oo_builder *b;
    const char *name;
    const oo_graph *original;
    oo_graph *graph;
} request;

static onnxopt_graph *subgraph_from(onnxopt_builder *builder, void (*body)(void *), request r)
{
    r.b = (oo_builder *)builder;
    return oo_api_build(builder, body, &r) ? (onnxopt_graph *)r.graph : NULL;
}

static void start_empty(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->b->ctx;
    oo_api_require(ctx, r->name && *r->name, "a subgraph needs a name");
    int depth = 1;
    for (const oo_graph *outer = r->b->graph; outer; outer = oo_graph_parent(outer))
        depth++;
    if (depth > OO_MAX_NESTING)
        oo_fail(ctx, OO_ERROR_LIMIT, "graphs would nest deeper than the limit of %d",
                OO_MAX_NESTING);
    r->graph = oo_build_subgraph(r->b, oo_strdup(ctx->arena, r->name)).graph;
    oo_api_note_draft(r->graph);
}

onnxopt_graph *onnxopt_build_subgraph(onnxopt_builder *builder, const char *name)
{
    return subgraph_from(builder, start_empty, (request){.name = name});
}

static void require_captures_visible(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            if (oo_input(node, i))
                oo_api_require_visible(graph, oo_input(node, i));
    for (int i = 0; i < graph->outputs.count; i++)
        oo_api_require_visible(graph, graph->outputs.items[i]->use.value);
}

static void start_as_copy(void *argument)
{
    request *r = argument;
    oo_builder *b = r->b;
    oo_graph *original = (oo_graph *)r->original;
    /* In another function, its references and its opset could mean something else. */
    oo_api_require(b->ctx,
                   original && original->owner && original->model == b->graph->model &&
                       oo_graph_function(original) == oo_graph_function(b->graph),
                   "only a subgraph can be copied, and only within its main graph or its function");
    oo_api_require_live(original);
    oo_sort_graph(original);

    oo_attr attr = oo_attr_graph("copy", original);
    oo_cloner cloner = oo_cloner_new(b->scratch);
    oo_node *carrier =
        oo_clone_node(&cloner, &(oo_node){.attrs = &attr, .attr_count = 1}, b->graph, b->before);
    r->graph = oo_subgraph(carrier, 0);
    oo_node *holder = oo_node_new(b->graph, NULL, NULL, 0, 0); /* in no list, unlike the carrier */
    oo_set_attr(holder, oo_attr_graph(attr.name, r->graph));
    oo_node_remove(carrier);
    OO_PUSH(b->scratch, &b->built, holder);
    oo_api_note_draft(r->graph);

    oo_visit_graphs(r->graph, require_captures_visible, NULL);
    oo_infer_node(holder);
}

onnxopt_graph *onnxopt_build_subgraph_copy(onnxopt_builder *builder, const onnxopt_graph *original)
{
    return subgraph_from(builder, start_as_copy, (request){.original = (const oo_graph *)original});
}
