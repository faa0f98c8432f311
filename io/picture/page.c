/* The HTML page: page.html, with the recorded stages as JSON inside it.
 *
 * A stage is a list of rows, and a row refers to values. Both are kept once, in tables, however
 * many stages they last through. */
#include "base/json.h"
#include "io/picture/caption.h"
#include "io/picture/picture.h"
#include "ir/graph/signature.h"
#include "ir/infer/infer.h"

#include <string.h>

static const struct {
    const char *path;
    const unsigned char *text;
} templates[] = {
#include "generated/page.inc"
};

typedef struct {
    oo_map numbers; /* from an entry's text to its place */
    oo_buffer text;
    int count;
} table;

struct oo_page {
    table values, rows;
    oo_buffer stages;
};

typedef struct {
    struct oo_page *page;
    oo_arena *arena; /* for one row */
    oo_buffer rows;
} recorder;

/* Takes a tree that holds one member, and closes it. */
static const char *member_text(oo_arena *arena, oo_json *json)
{
    const char *text = oo_json_text(arena, oo_json_get(json->root, ""));
    oo_json_close(json);
    return text;
}

static int enter(table *entries, const char *text)
{
    void **slot = oo_map_name_slot(&entries->numbers, text);
    if (!*slot) {
        oo_appendf(&entries->text, "%s%s", entries->count ? ",\n" : "", text);
        *slot = oo_memdup(entries->numbers.arena, &entries->count, sizeof entries->count);
        entries->count++;
    }
    return *(int *)*slot;
}

/* [id, name, type] */
static int enter_value(recorder *r, const oo_value *value)
{
    if (!value)
        return -1;
    oo_json json;
    oo_json_value *entry =
        oo_json_add_array(&json, oo_json_open(&json, oo_arena_ctx(r->arena)), "");
    oo_json_add_int(&json, entry, NULL, value->id);
    oo_json_add_string(&json, entry, NULL, oo_value_caption(r->arena, value));
    oo_json_add_string(&json, entry, NULL, oo_type_caption(r->arena, value));
    return enter(&r->page->values, member_text(r->arena, &json));
}

/* What page.html reads, in this order. */
typedef struct {
    char kind; /* n node, s source, o output, g the head of a graph */
    uint32_t id;
    int depth;
    const char *op, *detail, *handle, *forward;
    const oo_node *node;
    const oo_value *made, *read;
} row;

static void add_row(recorder *r, row given)
{
    oo_json json;
    oo_json_value *entry =
        oo_json_add_array(&json, oo_json_open(&json, oo_arena_ctx(r->arena)), "");
    oo_json_add_string(&json, entry, NULL,
                       oo_format(r->arena, "%c%u", given.kind, (unsigned)given.id));
    oo_json_add_int(&json, entry, NULL, given.depth);
    oo_json_add_string(&json, entry, NULL, given.op);
    oo_json_add_string(&json, entry, NULL, given.detail);
    oo_json_add_string(&json, entry, NULL, oo_caption(r->arena, given.handle));
    oo_json_add_string(&json, entry, NULL,
                       given.forward ? oo_caption(r->arena, given.forward) : NULL);
    oo_json_value *made = oo_json_add_array(&json, entry, NULL);
    oo_json_value *read = oo_json_add_array(&json, entry, NULL);
    for (int i = 0; i < (given.node ? given.node->output_count : given.made != NULL); i++)
        oo_json_add_int(&json, made, NULL,
                        enter_value(r, given.node ? given.node->outputs[i] : given.made));
    for (int i = 0; i < (given.node ? given.node->input_count : given.read != NULL); i++)
        oo_json_add_int(&json, read, NULL,
                        enter_value(r, given.node ? oo_input(given.node, i) : given.read));
    oo_appendf(&r->rows, "%s%d", r->rows.size ? "," : "",
               enter(&r->page->rows, member_text(r->arena, &json)));
    oo_arena_reset(r->arena);
}

static void add_source(recorder *r, const oo_value *value, int depth)
{
    const char *role = value->input ? oo_role_name(value->input->role) : NULL;
    const char *op = value->input ? "input" : "initializer";
    add_row(r, (row){'s', value->id, depth, role ? role : op,
                     oo_elements_caption(r->arena, value->initializer), .made = value});
}

static void add_graph(recorder *r, oo_graph *graph, int depth)
{
    if (depth)
        add_row(r, (row){'g', graph->owner ? graph->owner->id : 0, depth,
                         graph->function ? "function" : "graph",
                         .detail = oo_caption(r->arena, graph->name)});
    for (int i = 0; i < graph->inputs.count; i++)
        add_source(r, graph->inputs.items[i], depth);
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (!value->input)
            add_source(r, value, depth);
    OO_FOR_EACH_NODE (node, graph) {
        const char *op = oo_operator_caption(r->arena, node);
        add_row(r, (row){'n', node->id, depth, op, oo_attrs_caption(r->arena, node, ", "),
                         oo_node_handle(node), oo_notes_get(node->notes, OO_FORWARD_KEY),
                         .node = node});
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            add_graph(r, subgraph, depth + 1);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        const char *role = oo_role_name(output->info.role);
        add_row(r, (row){'o', output->use.value->id, depth, role ? role : "output", "",
                         .read = output->use.value});
    }
}

void oo_record_stage(oo_model *model, const char *title, double seconds)
{
    oo_arena *lasting = model->ctx->arena;
    if (!model->page) {
        table empty = {.numbers = {.arena = lasting}, .text = {.arena = lasting}};
        model->page = OO_NEW(lasting, struct oo_page);
        *model->page = (struct oo_page){empty, empty, {.arena = lasting}};
    }
    oo_infer_model(model);
    oo_arena *scratch = oo_arena_open(model->ctx);
    recorder r = {model->page, oo_arena_open(model->ctx), {.arena = scratch}};
    add_graph(&r, model->graph, 0);
    for (int i = 0; i < model->functions.count; i++)
        add_graph(&r, model->functions.items[i]->body, 1);

    oo_json json;
    oo_json_value *head = oo_json_add_array(&json, oo_json_open(&json, model->ctx), "");
    oo_json_add_string(&json, head, NULL, oo_caption(scratch, title));
    oo_json_add_number(&json, head, NULL, seconds);
    oo_buffer *stages = &model->page->stages;
    oo_appendf(stages, "%s[%s,[%s]]", stages->size ? ",\n" : "", member_text(scratch, &json),
               oo_buffer_text(&r.rows));
    oo_arena_close(r.arena);
    oo_arena_close(scratch);
}

/* "<" stands only inside JSON's strings, and escaped it cannot end the script element. */
static void put_json(oo_sink sink, const char *opening, oo_buffer *items)
{
    static const char escaped[] = "\\u003c";
    sink.write(sink.user, opening, strlen(opening));
    for (const char *text = oo_buffer_text(items); *text;) {
        size_t plain = strcspn(text, "<");
        sink.write(sink.user, plain ? text : escaped, plain ? plain : strlen(escaped));
        text += plain ? plain : 1;
    }
}

void oo_write_html(oo_model *model, oo_sink sink)
{
    static const char marker[] = "RECORDED_STAGES";
    bool recorded = model->page != NULL;
    if (!recorded)
        oo_record_stage(model, "model", -1);
    struct oo_page *page = model->page;
    if (!recorded)
        model->page = NULL;

    const char *text = (const char *)templates[0].text;
    const char *rest = strstr(text, marker);
    sink.write(sink.user, text, rest - text);
    put_json(sink, "{\"values\":[", &page->values.text);
    put_json(sink, "],\"rows\":[", &page->rows.text);
    put_json(sink, "],\"stages\":[", &page->stages);
    sink.write(sink.user, "]}", 2);
    rest += strlen(marker);
    sink.write(sink.user, rest, strlen(rest));
}
