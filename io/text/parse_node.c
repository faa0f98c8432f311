/* Parsing attributes and nodes. */
#include "base/strings.h"
#include "io/text/parse.h"
#include "io/text/syntax.h"

/* Attributes. */

static oo_graph *take_subgraph(oo_text_body *b)
{
    const char *name = oo_take_name(b->p, b->p->ctx->arena, "a graph's name");
    oo_graph *graph = oo_graph_new(b->graph->model, name);
    oo_take_graph(b->p, graph, b);
    return graph;
}

static oo_attr take_float(oo_parser *p)
{
    oo_attr value = {.kind = OO_ATTR_FLOAT};
    oo_store_bits(OO_FLOAT, &value.f, 0, oo_take_real(p, OO_FLOAT));
    return value;
}

static bool at_graph(const oo_parser *p)
{
    oo_token token = p->lexer.token;
    if (token.kind != OO_TOKEN_WORD && token.kind != OO_TOKEN_STRING)
        return false;
    oo_token next = oo_lexer_peek(&p->lexer);
    if (token.kind == OO_TOKEN_WORD && (next.kind == OO_TOKEN_END || oo_token_is(next, "=")))
        return true;
    return oo_token_is(next, "(");
}

static oo_attr take_any_single(oo_text_body *b, oo_attr_kind expected)
{
    oo_parser *p = b->p;
    oo_token start = p->lexer.token;
    if (oo_at_real(p) || (start.kind == OO_TOKEN_INTEGER && expected == OO_ATTR_FLOAT))
        return take_float(p);
    if (start.kind == OO_TOKEN_INTEGER)
        return (oo_attr){.kind = OO_ATTR_INT, .i = oo_take_int(p)};
    if (oo_lexer_accept_note(&p->lexer, "sparse"))
        return (oo_attr){.kind = OO_ATTR_SPARSE, .sparse = oo_take_sparse(p)};
    if (oo_at_type(p)) {
        const oo_type *type = oo_take_type(p);
        if (!oo_at_tensor(p))
            return (oo_attr){.kind = OO_ATTR_TYPE, .type = type};
        return (oo_attr){.kind = OO_ATTR_TENSOR, .tensor = oo_take_tensor(p, type, start)};
    }
    if (at_graph(p))
        return (oo_attr){.kind = OO_ATTR_GRAPH, .graph = take_subgraph(b)};
    if (start.kind == OO_TOKEN_STRING)
        return (oo_attr){.kind = OO_ATTR_STRING, .s = oo_take_bytes(p)};
    if (start.annotated && (expected == OO_ATTR_UNDEFINED || expected == OO_ATTR_TYPE) &&
        oo_lexer_accept(&p->lexer, '?'))
        return (oo_attr){.kind = expected};
    oo_lexer_expected(&p->lexer, "a number, a quoted string, a tensor, a type or a graph");
}

static oo_attr take_single(oo_text_body *b, oo_attr_kind expected)
{
    oo_token start = b->p->lexer.token;
    oo_attr value = take_any_single(b, expected);
    if (expected != OO_ATTR_UNDEFINED && value.kind != expected)
        oo_lexer_fail(&b->p->lexer, start, "expected a value of type %s, found one of type %s",
                      oo_attr_kind_name(expected), oo_attr_kind_name(value.kind));
    return value;
}

/* So that [1, 2.5] is a list of floats. */
static bool list_holds_reals(const oo_parser *p)
{
    oo_parser ahead = *p;
    while (ahead.lexer.token.kind == OO_TOKEN_INTEGER || oo_token_is(ahead.lexer.token, ","))
        oo_lexer_take(&ahead.lexer);
    return oo_at_real(&ahead);
}

/* After the opening bracket, which is `start`. */
static oo_attr take_list(oo_text_body *b, oo_attr_kind declared, oo_token start)
{
    oo_parser *p = b->p;
    oo_attr_kind item = oo_text_item_kind(declared);
    if (declared != OO_ATTR_UNDEFINED && item == declared)
        oo_lexer_fail(&p->lexer, start, "a value of type %s cannot be a list",
                      oo_attr_kind_name(declared));
    if (item == OO_ATTR_UNDEFINED && list_holds_reals(p))
        item = OO_ATTR_FLOAT;
    oo_attr list = {0};
    for (b->list.size = 0; oo_lexer_more(&p->lexer, list.count, ']'); list.count++) {
        oo_attr value = take_single(b, item);
        item = value.kind;
        if (item == OO_ATTR_UNDEFINED)
            break;
        oo_append(&b->list, &value.s, oo_text_item_size(item));
    }
    if (item == OO_ATTR_UNDEFINED)
        oo_lexer_fail(&p->lexer, start, "an empty list needs a type, as in axes: ints = []");
    while (list.kind == item || oo_text_item_kind(list.kind) != item)
        list.kind++;
    list.ints = oo_memdup(p->ctx->arena, oo_buffer_text(&b->list), b->list.size);
    return list;
}

static oo_attr_kind take_attr_kind(oo_parser *p)
{
    for (int kind = OO_ATTR_FLOAT; kind <= OO_ATTR_TYPES; kind++) {
        if (oo_token_is(p->lexer.token, oo_attr_kind_name((oo_attr_kind)kind))) {
            oo_lexer_take(&p->lexer);
            return (oo_attr_kind)kind;
        }
    }
    oo_lexer_expected(&p->lexer, "an attribute type such as int, floats or tensor");
}

oo_attr oo_take_attr(oo_text_body *b, const char *name)
{
    oo_parser *p = b->p;
    oo_attr attr = {.kind =
                        oo_lexer_accept(&p->lexer, ':') ? take_attr_kind(p) : OO_ATTR_UNDEFINED};
    oo_lexer_expect(&p->lexer, '=');
    oo_token start = p->lexer.token;
    if (oo_lexer_accept(&p->lexer, '@'))
        attr.reference = oo_take_name(p, p->ctx->arena, "an attribute's name");
    else if (oo_lexer_accept(&p->lexer, '['))
        attr = take_list(b, attr.kind, start);
    else
        attr = take_single(b, attr.kind);
    attr.name = name;
    attr.notes = oo_take_notes(p);
    return attr;
}

/* Nodes. */

static void take_node_attrs(oo_text_body *b)
{
    oo_parser *p = b->p;
    if (!oo_lexer_accept(&p->lexer, '<'))
        return;
    for (int i = 0; oo_lexer_more(&p->lexer, i, '>'); i++) {
        const char *name = oo_take_name(p, p->ctx->arena, "an attribute's name");
        OO_PUSH(p->scratch, &b->attrs, oo_take_attr(b, name));
    }
}

/* Nothing before a comma is an omitted one. */
static oo_text_operand take_operand(oo_parser *p, oo_arena *arena, const char *what)
{
    oo_token start = p->lexer.token;
    const char *name = oo_token_is(start, ",") ? "" : oo_take_name(p, arena, what);
    return (oo_text_operand){name, start.line, start.column};
}

typedef struct {
    const char *domain, *op_type, *overload;
} operator_name;

static operator_name take_operator(oo_parser *p)
{
    oo_buffer domain = {.arena = p->ctx->arena};
    operator_name name = {.op_type = oo_take_name(p, p->ctx->arena, "an operator")};
    while (oo_lexer_accept(&p->lexer, '.')) {
        oo_append_text(&domain, name.domain ? "." : "");
        oo_append_text(&domain, name.op_type);
        name.domain = oo_buffer_text(&domain);
        name.op_type = oo_take_name(p, p->ctx->arena, "an operator");
    }
    if (oo_lexer_accept(&p->lexer, ':'))
        name.overload = oo_take_name(p, p->ctx->arena, "an overload");
    return name;
}

static void connect_node(oo_text_body *b, oo_node *node, oo_token start)
{
    oo_node_insert(b->graph, node, NULL);
    for (int i = 0; i < b->attrs.count; i++) {
        oo_set_attr(node, b->attrs.items[i]);
        if (node->attr_count == i)
            oo_lexer_fail(&b->p->lexer, start, "this node has the attribute %s twice",
                          oo_quoted(b->p->scratch, b->attrs.items[i].name));
    }
    for (int i = 0; i < b->inputs.count; i++) {
        oo_scope_at(b->scope, b->inputs.items[i].line, b->inputs.items[i].column);
        oo_scope_read(b->scope, node, i, b->inputs.items[i].name);
    }
    for (int i = 0; i < b->outputs.count; i++) {
        oo_scope_at(b->scope, b->outputs.items[i].line, b->outputs.items[i].column);
        oo_scope_define(b->scope, node, i, b->outputs.items[i].name);
    }
}

void oo_take_node(oo_text_body *b)
{
    oo_parser *p = b->p;
    oo_token start = p->lexer.token;
    const char *label = NULL;
    if (oo_lexer_accept(&p->lexer, '[') && !oo_lexer_accept(&p->lexer, ']')) {
        label = oo_take_name(p, p->ctx->arena, "a node's name");
        oo_lexer_expect(&p->lexer, ']');
    }
    b->inputs.count = b->outputs.count = b->attrs.count = 0;
    while (oo_lexer_more(&p->lexer, b->outputs.count, '='))
        OO_PUSH(p->scratch, &b->outputs, take_operand(p, p->ctx->arena, "a node or \"}\""));
    operator_name name = take_operator(p);
    take_node_attrs(b);
    oo_lexer_expect(&p->lexer, '(');
    while (oo_lexer_more(&p->lexer, b->inputs.count, ')'))
        OO_PUSH(p->scratch, &b->inputs, take_operand(p, p->scratch, "an input's name"));
    take_node_attrs(b);

    oo_node *node =
        oo_node_new(b->graph, name.domain, name.op_type, b->inputs.count, b->outputs.count);
    node->overload = name.overload;
    node->name = label;
    node->notes = oo_take_notes(p);
    connect_node(b, node, start);
}
