/* Graphviz text. Constants are lines of the nodes that read them, which keeps the layout readable.
 */
#include "io/picture/caption.h"
#include "io/picture/picture.h"
#include "ir/infer/infer.h"

#include <string.h>

typedef struct {
    oo_sink sink;
    oo_arena *line_arena;
    oo_buffer edges; /* last, since an edge would draw its ends into the cluster that it is in */
    oo_map forward_nodes;
    int outputs, clusters;
} drawing;

static void put(drawing *d, const char *text)
{
    d->sink.write(d->sink.user, text, strlen(text));
}

static const char *quoted(drawing *d, const char *text)
{
    oo_buffer out = {.arena = d->line_arena};
    oo_append_text(&out, "\"");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            oo_appendf(&out, "\\%c", *text);
        else if (*text == '&' || *text == '\n')
            oo_append_text(&out, *text == '&' ? "&amp;" : "\\n");
        else
            oo_append(&out, text, 1);
    }
    oo_append_text(&out, "\"");
    return oo_buffer_text(&out);
}

static bool is_inlined(const oo_value *value)
{
    return !value->producer && (!value->input || value->initializer);
}

static void add_edge(drawing *d, const oo_value *value, const char *to)
{
    const char *from = value->producer
                           ? oo_format(d->line_arena, "n%u", (unsigned)value->producer->id)
                           : oo_format(d->line_arena, "v%u", (unsigned)value->id);
    oo_appendf(&d->edges, "  %s -> %s [label=%s, tooltip=%s];\n", from, to,
               quoted(d, oo_type_caption(d->line_arena, value)),
               quoted(d, oo_value_caption(d->line_arena, value)));
}

static void draw_port(drawing *d, const char *id, const oo_value *value, const char *colour)
{
    put(d, oo_format(d->line_arena, "  %s [shape=ellipse, fillcolor=\"%s\", label=%s];\n", id,
                     colour, quoted(d, oo_value_caption(d->line_arena, value))));
}

static void draw_node(drawing *d, oo_node *node)
{
    enum {
        MOST_CONSTANTS = 8
    };
    oo_arena *arena = d->line_arena;
    oo_arena_reset(arena);
    const char *id = oo_format(arena, "n%u", (unsigned)node->id);
    const char *attrs = oo_attrs_caption(arena, node, "\n");
    oo_buffer label = {.arena = arena};
    oo_appendf(&label, "%s%s%s", oo_operator_caption(arena, node), *attrs ? "\n" : "", attrs);
    for (int i = 0, constants = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        if (input && !is_inlined(input)) {
            add_edge(d, input, id);
        } else if (input && constants++ < MOST_CONSTANTS) {
            const char *elements =
                input->input ? "" : oo_elements_caption(arena, input->initializer);
            oo_appendf(&label, "\n%s: %s", oo_value_caption(arena, input),
                       *elements ? elements : oo_type_caption(arena, input));
        }
    }
    const char *forward_name = oo_notes_get(node->notes, OO_FORWARD_KEY);
    const oo_node *forward = forward_name ? oo_map_get_name(&d->forward_nodes, forward_name) : NULL;
    if (forward)
        oo_appendf(
            &d->edges,
            "  n%u -> %s [style=dotted, color=\"#8250df\", arrowhead=none, constraint=false];\n",
            (unsigned)forward->id, id);
    if (oo_node_handle(node))
        *oo_map_name_slot(&d->forward_nodes, oo_node_handle(node)) = node;
    put(d, oo_format(arena, "  %s [fillcolor=\"%s\", label=%s, tooltip=%s];\n", id,
                     forward_name ? "#ecdcff" : "#f6f8fa", quoted(d, oo_buffer_text(&label)),
                     quoted(d, oo_caption(arena, oo_node_handle(node)))));
}

static void draw_cluster(drawing *d, oo_graph *graph);

static void draw_graph(drawing *d, oo_graph *graph)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        if (!is_inlined(input))
            draw_port(d, oo_format(d->line_arena, "v%u", (unsigned)input->id), input, "#ddf4ff");
    }
    OO_FOR_EACH_NODE (node, graph) {
        draw_node(d, node);
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            draw_cluster(d, subgraph);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_value *value = graph->outputs.items[i]->use.value;
        const char *id = oo_format(d->line_arena, "o%d", d->outputs++);
        draw_port(d, id, value, "#dafbe1");
        if (!is_inlined(value))
            add_edge(d, value, id);
        if (graph->owner)
            oo_appendf(&d->edges, "  %s -> n%u [style=dashed];\n", id, (unsigned)graph->owner->id);
    }
}

static void draw_cluster(drawing *d, oo_graph *graph)
{
    put(d, oo_format(d->line_arena, "  subgraph cluster_%d {\n  label=%s;\n", d->clusters++,
                     quoted(d, oo_caption(d->line_arena, graph->name))));
    draw_graph(d, graph);
    put(d, "  }\n");
}

void oo_write_dot(oo_model *model, oo_sink sink)
{
    oo_infer_model(model);
    oo_arena *arena = oo_arena_open(model->ctx);
    drawing d = {.sink = sink,
                 .line_arena = oo_arena_open(model->ctx),
                 .edges = {.arena = arena},
                 .forward_nodes = {.arena = arena}};
    put(&d, "digraph model {\n"
            "  fontname=\"sans-serif\";\n"
            "  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\", fontsize=11];\n"
            "  edge [fontname=\"sans-serif\", fontsize=9];\n");
    draw_graph(&d, model->graph);
    for (int i = 0; i < model->functions.count; i++)
        draw_cluster(&d, model->functions.items[i]->body);
    put(&d, oo_buffer_text(&d.edges));
    put(&d, "}\n");
    oo_arena_close(d.line_arena);
    oo_arena_close(arena);
}
