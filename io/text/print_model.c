/* Printing graphs, functions and the model. */
#include "io/text/print.h"
#include "io/value_info.h"
#include "ir/graph/edit.h"
#include "ir/graph/signature.h"

/* More items than this never fit on a line, so there is no need to try. */
enum {
    MAX_ON_A_LINE = 32
};

/* Declarations. */

/* An entry of one of the lists before a graph's nodes. */
typedef struct {
    const oo_value *value;
    const oo_info *info;
    const oo_tensor *tensor;
    const oo_sparse *sparse;
} entry;
typedef OO_VEC(entry) entries;

static void print_entry(oo_writer *w, const entry *item)
{
    if (item->tensor) {
        oo_print_tensor_type(w, item->tensor);
        oo_put(w, " ");
    } else if (item->info && item->info->type) {
        bool hidden = !oo_type_is_printable(item->info->type);
        w->hidden += hidden;
        oo_print_type(w, item->info->type);
        oo_put(w, " ");
        w->hidden -= hidden;
    }
    oo_put_name(w, item->value ? item->value->name : NULL);
    oo_put(w, item->tensor || item->sparse ? " = " : "");
    if (item->tensor)
        oo_print_elements(w, item->tensor);
    if (item->sparse)
        oo_print_sparse(w, item->sparse);
}

static void print_entry_notes(oo_writer *w, const entry *item)
{
    if (item->tensor)
        oo_print_tensor_notes(w, NULL, item->tensor->notes);
    if (item->info)
        oo_print_notes(w, item->info->notes);
}

/* One to a line. Sparse ones come last, and are in the exact version alone. */
static void print_entry_lines(oo_writer *w, entries list)
{
    w->indent++;
    for (int i = 0; i < list.count; i++) {
        const entry *item = &list.items[i];
        oo_end_line(w);
        w->hidden += item->sparse != NULL;
        print_entry(w, item);
        if (i + 1 < list.count)
            oo_put_in(w, item[1].sparse ? OO_EXACT : OO_BOTH, ",");
        print_entry_notes(w, item);
        w->hidden -= item->sparse != NULL;
    }
    w->indent--;
    oo_end_line(w);
}

static bool print_entries_on_one_line(oo_writer *w, entries list)
{
    if (list.count > MAX_ON_A_LINE)
        return false;
    for (int i = 0; i < list.count; i++)
        if (list.items[i].tensor && list.items[i].tensor->count > MAX_ON_A_LINE)
            return false;
    oo_attempt attempt = oo_begin_attempt(w);
    for (int i = 0; i < list.count; i++) {
        oo_put(w, i ? ", " : "");
        print_entry(w, &list.items[i]);
        print_entry_notes(w, &list.items[i]);
    }
    return oo_end_attempt(w, attempt);
}

static void print_parenthesised(oo_writer *w, entries list)
{
    oo_put(w, "(");
    if (list.count && !print_entries_on_one_line(w, list))
        print_entry_lines(w, list);
    oo_put(w, ")");
}

static bool declares_exactly(const oo_type *type, const oo_tensor *tensor)
{
    if (!type || type->kind != OO_TYPE_TENSOR || type->notes || !oo_type_is_printable(type) ||
        type->dtype != tensor->dtype || type->rank != tensor->rank)
        return false;
    for (int i = 0; i < type->rank; i++)
        if (!type->dims || !oo_dim_is(type->dims[i], tensor->dims[i]))
            return false;
    return true;
}

/* An input shows its default only if that keeps the initializers in order; `*rest` is the first
 * initializer that none shows. A function's inputs and outputs are mere names. */
static entries list_inputs(oo_arena *arena, const oo_graph *graph, const oo_value **rest)
{
    entries list = {0};
    *rest = graph->first_initializer;
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *value = graph->inputs.items[i];
        entry item = {.value = value, .info = graph->function ? NULL : value->input};
        if (value == *rest && value->initializer &&
            declares_exactly(value->input->type, value->initializer)) {
            item.tensor = value->initializer;
            *rest = value->next_initializer;
        }
        OO_PUSH(arena, &list, item);
    }
    return list;
}

static entries list_outputs(oo_arena *arena, const oo_graph *graph)
{
    entries list = {0};
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        OO_PUSH(
            arena, &list,
            (entry){.value = output->use.value, .info = graph->function ? NULL : &output->info});
    }
    return list;
}

static entries list_declarations(oo_arena *arena, const oo_graph *graph, const oo_value *rest)
{
    entries list = {0};
    for (const oo_value *value = rest; value; value = value->next_initializer)
        if (value->initializer)
            OO_PUSH(arena, &list, (entry){.value = value, .tensor = value->initializer});
    oo_values declared = oo_declared_values(arena, graph);
    for (int i = 0; i < declared.count; i++)
        OO_PUSH(arena, &list, (entry){.value = declared.items[i], .info = declared.items[i]->info});
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (value->sparse_initializer)
            OO_PUSH(arena, &list, (entry){.value = value, .sparse = value->sparse_initializer});
    return list;
}

/* Graphs. */

void oo_print_graph(oo_writer *w, const oo_graph *graph)
{
    oo_arena *scratch = oo_arena_open(w->ctx);
    const oo_value *rest;
    oo_put(w, " ");
    print_parenthesised(w, list_inputs(scratch, graph, &rest));
    oo_put(w, " => ");
    print_parenthesised(w, list_outputs(scratch, graph));

    entries declarations = list_declarations(scratch, graph, rest);
    if (declarations.count) {
        oo_end_line(w);
        oo_put(w, "<");
        print_entry_lines(w, declarations);
        oo_put(w, ">");
        oo_end_line(w);
    }
    oo_put(w, declarations.count ? "{" : " {");
    oo_print_notes(w, graph->notes);
    oo_end_line(w);
    w->indent++;
    oo_arena_close(scratch);

    OO_FOR_EACH_NODE (node, graph)
        oo_print_node(w, node);
    w->indent--;
    oo_put(w, "}");
}

/* The headers of the model and its functions. */

typedef struct {
    oo_writer *w;
    bool spread, started;
} header;

static void print_key(header *h, const char *key)
{
    if (h->started)
        oo_put(h->w, h->spread ? "," : ", ");
    if (h->spread)
        oo_end_line(h->w);
    h->started = true;
    oo_put(h->w, key);
    oo_put(h->w, ": ");
}

static void print_text_key(header *h, const char *key, const char *text)
{
    if (!text)
        return;
    print_key(h, key);
    oo_put_string(h->w, text);
}

static void print_opsets(header *h, const oo_opsets *opsets)
{
    print_key(h, "opset_import");
    oo_put(h->w, "[");
    for (int i = 0; i < opsets->count; i++) {
        oo_put_separator(h->w, i, opsets->count);
        oo_put_string(h->w, opsets->items[i].domain);
        oo_put(h->w, " : ");
        oo_put_int(h->w, opsets->items[i].version);
    }
    oo_put(h->w, "]");
}

static void print_metadata(header *h, const oo_notes *notes)
{
    if (!notes->property_count)
        return;
    bool spread = h->spread && notes->property_count > 1;
    print_key(h, "metadata_props");
    oo_put(h->w, "[");
    h->w->indent++;
    for (int i = 0; i < notes->property_count; i++) {
        if (i)
            oo_put(h->w, spread ? "," : ", ");
        if (spread)
            oo_end_line(h->w);
        oo_print_property(h->w, notes->properties[i]);
    }
    h->w->indent--;
    if (spread)
        oo_end_line(h->w);
    oo_put(h->w, "]");
}

static void print_model_keys(header *h, const void *object)
{
    const oo_model *model = object;
    print_key(h, "ir_version");
    oo_put_int(h->w, model->ir_version);
    print_opsets(h, &model->opsets);
    print_text_key(h, "producer_name", model->producer_name);
    print_text_key(h, "producer_version", model->producer_version);
    print_text_key(h, "domain", model->domain);
    if (model->has_model_version) {
        print_key(h, "model_version");
        oo_put_int(h->w, model->model_version);
    }
    if (!model->notes)
        return;
    print_text_key(h, "doc_string", model->notes->doc);
    print_metadata(h, model->notes);
    oo_print_notes(h->w, &(oo_notes){.opaque = model->notes->opaque});
}

static void print_function_keys(header *h, const void *object)
{
    const oo_function *function = object;
    print_text_key(h, "domain", function->domain);
    print_text_key(h, "overload", function->overload);
    print_opsets(h, &function->opsets);
    if (!function->notes)
        return;
    oo_notes rest = *function->notes;
    print_text_key(h, "doc_string", rest.doc);
    rest.doc = NULL;
    oo_print_notes(h->w, &rest);
}

static void print_header(oo_writer *w, void (*print_keys)(header *, const void *),
                         const void *object)
{
    oo_put(w, "<");
    oo_attempt attempt = oo_begin_attempt(w);
    print_keys(&(header){.w = w}, object);
    if (!oo_end_attempt(w, attempt)) {
        w->indent++;
        print_keys(&(header){.w = w, .spread = true}, object);
        w->indent--;
        oo_end_line(w);
    }
    oo_put(w, ">");
    oo_end_line(w);
}

static void print_function(oo_writer *w, const oo_function *function)
{
    print_header(w, print_function_keys, function);
    oo_put_name(w, function->name);
    oo_print_attrs(w, function->attr_names.items, function->attr_names.count,
                   function->attr_defaults.items, function->attr_defaults.count, false);
    oo_print_graph(w, function->body);
    oo_end_line(w);
}

bool oo_print_model(oo_model *model, oo_sink sink, bool abbreviate)
{
    oo_assign_names(model);
    oo_signature_write(model);
    oo_arena *arena = oo_arena_open(model->ctx);
    oo_writer w = oo_writer_start(arena, sink, abbreviate);
    print_header(&w, print_model_keys, model);
    oo_put_name(&w, model->graph->name);
    oo_print_graph(&w, model->graph);
    oo_end_line(&w);
    for (int i = 0; i < model->functions.count; i++)
        print_function(&w, model->functions.items[i]);
    oo_writer_finish(&w);
    oo_arena_close(arena);
    return w.is_incomplete;
}
