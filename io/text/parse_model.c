/* Parsing graphs, functions and the model. */
#include "base/strings.h"
#include "io/text/parse.h"
#include "io/text/text.h"

/* Declarations. */

typedef enum {
    INPUTS,
    OUTPUTS,
    OTHERS
} list_kind;

typedef struct {
    const char *name;
    oo_info info;
    oo_tensor *tensor;
    const oo_sparse *sparse;
} entry;

static entry take_entry(oo_text_body *b, bool may_have_value)
{
    oo_parser *p = b->p;
    oo_token start = p->lexer.token;
    entry item = {.info.type = oo_at_declared_type(p) ? oo_take_type(p) : NULL};
    oo_token name = p->lexer.token;
    item.name = oo_take_name(p, p->ctx->arena, item.info.type ? "a name" : "a type or a name");
    oo_scope_at(b->scope, name.line, name.column);
    if (!item.info.type && (oo_token_is(p->lexer.token, "[") ||
                            (p->lexer.token.kind == OO_TOKEN_WORD && !p->lexer.token.annotated &&
                             p->lexer.token.line == name.line)))
        oo_lexer_fail(&p->lexer, start, "unknown type %s", oo_quoted(p->scratch, item.name));
    if (!may_have_value || !oo_lexer_accept(&p->lexer, '='))
        return item;
    if (oo_lexer_accept_note(&p->lexer, "sparse"))
        item.sparse = oo_take_sparse(p);
    else
        item.tensor = oo_take_elements(p, item.info.type, item.name, start);
    return item;
}

static void add_entry(oo_text_body *b, list_kind kind, const entry *item)
{
    /* In a function, the type beside an input or an output is a value_info entry. */
    bool in_function = b->graph->function != NULL;
    oo_info info = in_function ? (oo_info){0} : item->info;
    if (kind == INPUTS)
        oo_scope_input(b->scope, item->name, info);
    if (kind == OUTPUTS)
        oo_scope_output(b->scope, item->name, info);
    if (item->tensor)
        oo_scope_initializer(b->scope, item->name, item->tensor);
    else if (item->sparse)
        oo_scope_sparse_initializer(b->scope, item->name, item->sparse);
    else if (kind == OTHERS || (in_function && item->info.type))
        oo_scope_declare(b->scope, item->name, item->info);
}

/* An entry's notes follow its comma, where they can trail the line. */
static void take_entries(oo_text_body *b, list_kind kind, char close)
{
    oo_parser *p = b->p;
    while (!oo_lexer_accept(&p->lexer, close)) {
        entry item = take_entry(b, kind != OUTPUTS && !b->graph->function);
        bool separated = oo_lexer_accept(&p->lexer, ',');
        if (item.tensor)
            oo_take_tensor_notes(p, item.tensor);
        item.info.notes = oo_take_notes(p);
        add_entry(b, kind, &item);
        if (!separated && !oo_lexer_more(&p->lexer, 1, close))
            return;
    }
}

/* Graphs. */

static oo_text_body open_body(oo_parser *p, oo_graph *graph, const oo_text_body *outer)
{
    int depth = outer ? outer->depth + 1 : 0;
    oo_check_nesting(p, depth, "subgraphs");
    return (oo_text_body){.p = p,
                          .graph = graph,
                          .scope = oo_scope_open(p->scratch, outer ? outer->scope : NULL, graph),
                          .depth = depth,
                          .list = {.arena = p->scratch}};
}

/* From the inputs to the closing brace. */
static void take_body(oo_text_body *b)
{
    oo_parser *p = b->p;
    if (oo_lexer_accept(&p->lexer, '('))
        take_entries(b, INPUTS, ')');
    if (!oo_lexer_accept(&p->lexer, '=') || !oo_lexer_accept(&p->lexer, '>'))
        oo_lexer_expected(&p->lexer, "(inputs) => (outputs)");
    oo_lexer_expect(&p->lexer, '(');
    take_entries(b, OUTPUTS, ')');
    if (oo_lexer_accept(&p->lexer, '<'))
        take_entries(b, OTHERS, '>');
    oo_lexer_expect(&p->lexer, '{');
    b->graph->notes = oo_take_notes(p);
    while (!oo_lexer_accept(&p->lexer, '}'))
        oo_take_node(b);
    oo_scope_close(b->scope);
}

void oo_take_graph(oo_parser *p, oo_graph *graph, const oo_text_body *outer)
{
    oo_text_body b = open_body(p, graph, outer);
    take_body(&b);
}

/* The headers of the model and its functions. */

typedef struct {
    const char *domain, *overload;
    oo_opsets opsets;
    oo_notes_draft notes;
} header;

static bool accept_key(oo_parser *p, const char *key)
{
    if (!oo_token_is(p->lexer.token, key))
        return false;
    oo_lexer_take(&p->lexer);
    oo_lexer_expect(&p->lexer, ':');
    return true;
}

static void take_opsets(oo_parser *p, oo_opsets *opsets)
{
    oo_lexer_expect(&p->lexer, '[');
    for (int i = 0; oo_lexer_more(&p->lexer, i, ']'); i++) {
        oo_opset opset = {.domain = oo_take_string(p)};
        oo_lexer_expect(&p->lexer, ':');
        opset.version = oo_take_int(p);
        OO_PUSH(p->ctx->arena, opsets, opset);
    }
}

static void take_model_key(oo_parser *p, oo_model *model)
{
    if (accept_key(p, "ir_version")) {
        model->ir_version = oo_take_int(p);
    } else if (accept_key(p, "producer_name")) {
        model->producer_name = oo_take_string(p);
    } else if (accept_key(p, "producer_version")) {
        model->producer_version = oo_take_string(p);
    } else if (accept_key(p, "model_version")) {
        model->model_version = oo_take_int(p);
        model->has_model_version = true;
    } else {
        oo_lexer_expected(&p->lexer, "a field of the model, such as ir_version or opset_import");
    }
}

/* `model` is NULL for a function's. */
static header take_header(oo_parser *p, oo_model *model)
{
    header h = {0};
    if (!oo_lexer_accept(&p->lexer, '<'))
        return h;
    for (int i = 0; oo_lexer_more(&p->lexer, i, '>'); i++) {
        if (accept_key(p, "opset_import")) {
            take_opsets(p, &h.opsets);
        } else if (accept_key(p, "domain")) {
            h.domain = oo_take_string(p);
        } else if (accept_key(p, "doc_string")) {
            h.notes.doc = oo_take_string(p);
        } else if (accept_key(p, "metadata_props")) {
            oo_lexer_expect(&p->lexer, '[');
            oo_take_properties(p, &h.notes.properties, ']');
        } else if (model) {
            take_model_key(p, model);
        } else if (accept_key(p, "overload")) {
            h.overload = oo_take_string(p);
        } else {
            oo_lexer_expected(&p->lexer, "a field of a function, such as domain or opset_import");
        }
        while (oo_take_note(p, &h.notes))
            continue;
    }
    return h;
}

static void take_function_attrs(oo_text_body *b, oo_function *function)
{
    oo_parser *p = b->p;
    for (int i = 0; oo_lexer_more(&p->lexer, i, '>'); i++) {
        const char *name = oo_take_name(p, p->ctx->arena, "an attribute's name");
        if (oo_token_is(p->lexer.token, ":") || oo_token_is(p->lexer.token, "="))
            OO_PUSH(p->ctx->arena, &function->attr_defaults, oo_take_attr(b, name));
        else
            OO_PUSH(p->ctx->arena, &function->attr_names, name);
    }
}

static void take_function(oo_parser *p, oo_model *model)
{
    header h = take_header(p, NULL);
    const char *name = oo_take_name(p, p->ctx->arena, "a function or the end of the text");
    oo_function *function = oo_add_function(model, h.domain, name, h.overload);
    function->opsets = h.opsets;
    function->notes = oo_finish_notes(p, &h.notes);
    oo_text_body b = open_body(p, function->body, NULL);
    if (oo_lexer_accept(&p->lexer, '<'))
        take_function_attrs(&b, function);
    take_body(&b);
}

typedef struct {
    oo_parser parser;
    const char *text;
    size_t size;
    oo_model *model;
} job;

static void take_model(void *argument)
{
    job *j = argument;
    oo_parser *p = &j->parser;
    oo_model *model = j->model;
    oo_lexer_start(&p->lexer, p->scratch, j->text, j->size);
    oo_token start = p->lexer.token;
    if (!oo_token_is(start, "<"))
        oo_lexer_expected(&p->lexer,
                          "a header such as <ir_version: 10, opset_import: [\"\" : 21]>");
    model->ir_version = -1;
    header h = take_header(p, model);
    if (model->ir_version < 0)
        oo_lexer_fail(&p->lexer, start, "the header needs an ir_version, such as ir_version: 10");
    model->domain = h.domain;
    model->opsets = h.opsets;
    model->notes = oo_finish_notes(p, &h.notes);
    model->graph->name = oo_take_name(p, p->ctx->arena, "the graph's name");
    oo_take_graph(p, model->graph, NULL);
    while (p->lexer.token.kind != OO_TOKEN_END)
        take_function(p, model);
}

oo_model *oo_parse_text(oo_ctx *ctx, const char *text, size_t size, const char *name,
                        oo_data_folder *folder)
{
    oo_arena *scratch = oo_arena_open(ctx);
    job j = {.parser = {.ctx = ctx, .scratch = scratch, .number = {.arena = scratch}},
             .text = size ? text : "",
             .size = size};
    j.parser.folder = folder;
    j.model = oo_model_new(ctx);
    oo_status status = oo_protect(ctx, take_model, &j);
    if (status == OO_ERROR_MEMORY)
        oo_fail_memory(ctx);
    if (status != OO_OK)
        oo_raise(ctx, oo_lexer_locate(&j.parser.lexer, ctx->error, name));
    oo_arena_close(scratch);
    return j.model;
}
