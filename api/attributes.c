#include "api/attributes.h"

#include "api/node_checks.h"
#include "api/tensors.h"
#include "base/strings.h"
#include "ir/graph/operand.h"
#include "ir/infer/infer.h"

#include <string.h>

_Static_assert((int)ONNXOPT_ATTRIBUTE_TYPES == (int)OO_ATTR_TYPES, "the kinds are numbered alike");

/* Reading. */

static onnxopt_attribute published(const oo_attr *attr)
{
    onnxopt_attribute found = {.name = oo_api_text(attr->name),
                               .kind = (onnxopt_attribute_kind)attr->kind,
                               .count = attr->count};
    if (attr->reference)
        return (onnxopt_attribute){.name = found.name,
                                   .kind = ONNXOPT_ATTRIBUTE_REFERENCE,
                                   .i = attr->kind,
                                   .s = attr->reference};
    if (attr->kind == OO_ATTR_FLOAT)
        found.f = attr->f;
    else if (attr->kind == OO_ATTR_INT)
        found.i = attr->i;
    else if (attr->kind == OO_ATTR_STRING)
        found.s = oo_api_text(attr->s.data);
    else if (attr->kind == OO_ATTR_FLOATS)
        found.floats = attr->floats;
    else if (attr->kind > OO_ATTR_UNDEFINED && attr->kind <= OO_ATTR_TYPES)
        found.ints = attr->ints; /* in both unions, each of the other kinds is one pointer */
    else
        found = (onnxopt_attribute){.name = found.name};
    return found;
}

typedef struct {
    oo_ctx *ctx;
    onnxopt_attribute found;
} reading;

static void lend_contents(void *argument)
{
    const reading *r = argument;
    const onnxopt_attribute *a = &r->found;
    if (a->kind == ONNXOPT_ATTRIBUTE_TENSOR)
        oo_api_lend(r->ctx, OO_HANDLE_TENSOR, a->tensor);
    else if (a->kind == ONNXOPT_ATTRIBUTE_SPARSE)
        oo_api_lend(r->ctx, OO_HANDLE_SPARSE, a->sparse);
    else if (a->kind == ONNXOPT_ATTRIBUTE_TYPE)
        oo_api_lend(r->ctx, OO_HANDLE_TYPE, a->type);
    for (size_t i = 0; a->kind == ONNXOPT_ATTRIBUTE_TENSORS && i < a->count; i++)
        oo_api_lend(r->ctx, OO_HANDLE_TENSOR, a->tensors[i]);
    for (size_t i = 0; a->kind == ONNXOPT_ATTRIBUTE_SPARSES && i < a->count; i++)
        oo_api_lend(r->ctx, OO_HANDLE_SPARSE, a->sparses[i]);
    for (size_t i = 0; a->kind == ONNXOPT_ATTRIBUTE_TYPES && i < a->count; i++)
        oo_api_lend(r->ctx, OO_HANDLE_TYPE, a->types[i]);
}

bool oo_api_give_attribute(oo_ctx *ctx, const oo_attr *attr, onnxopt_attribute *attribute)
{
    if (!attr || !attribute)
        return false;
    reading r = {ctx, published(attr)};
    if (r.found.kind == ONNXOPT_ATTRIBUTE_STRING && strlen(r.found.s) < attr->s.size) {
        r.found.kind = ONNXOPT_ATTRIBUTE_BYTES;
        r.found.count = attr->s.size;
    }
    if (oo_api_call(ctx, lend_contents, &r) != ONNXOPT_OK)
        return false;
    *attribute = r.found;
    return true;
}

bool onnxopt_node_any_attribute(const onnxopt_node *node, const char *name,
                                onnxopt_attribute *attribute)
{
    const oo_node *own = (const oo_node *)node;
    return own && name &&
           oo_api_give_attribute(oo_node_ctx(own), oo_get_users_attr(own, name), attribute);
}

bool onnxopt_node_attribute_at(const onnxopt_node *node, size_t index, onnxopt_attribute *attribute)
{
    const oo_node *own = (const oo_node *)node;
    return own && index < (size_t)own->attr_count &&
           oo_api_give_attribute(oo_node_ctx(own), &own->attrs[index], attribute);
}

bool onnxopt_node_attribute(const onnxopt_node *node, const char *name,
                            onnxopt_attribute *attribute)
{
    const oo_attr *attr =
        node && name && attribute ? oo_get_users_attr((const oo_node *)node, name) : NULL;
    if (!attr || attr->reference)
        return false;
    bool plain = attr->kind == OO_ATTR_FLOAT || attr->kind == OO_ATTR_INT ||
                 attr->kind == OO_ATTR_STRING || attr->kind == OO_ATTR_FLOATS ||
                 attr->kind == OO_ATTR_INTS;
    if (plain)
        *attribute = published(attr);
    return plain;
}

/* Building. */

typedef struct {
    oo_ctx *ctx;
    const oo_graph *graph;
    oo_map subgraphs; /* those given so far */
} taker;

static void require_value(const taker *t, const onnxopt_attribute *given, bool holds)
{
    if (!holds)
        oo_fail(t->ctx, OO_ERROR_USAGE, "the attribute %s has no kind, or no value of its kind",
                oo_quoted(t->ctx->arena, given->name));
}

static oo_graph *take_subgraph(taker *t, onnxopt_graph *handle)
{
    oo_graph *graph = (oo_graph *)handle;
    void **seen = oo_map_pointer_slot(&t->subgraphs, graph);
    if (!graph || *seen || !oo_api_is_draft(graph) || oo_graph_parent(graph) != t->graph)
        oo_raise(t->ctx,
                 (oo_diagnostic){.status = OO_ERROR_USAGE,
                                 .message = "a node can only take a subgraph that was built for "
                                            "its graph, and that no node has taken",
                                 .hint = "build a copy of the subgraph, and give that"});
    *seen = graph;
    return graph;
}

static const oo_type *take_type(const taker *t, const onnxopt_type *handle)
{
    const oo_type *type = oo_declarable_type(t->ctx, oo_api_take(t->ctx, OO_HANDLE_TYPE, handle));
    oo_api_require(t->ctx, type, "a type in an attribute needs an element type");
    return type;
}

/* The lists of handles, which oo_set_attr does not copy. */
static void take_handles(taker *t, const onnxopt_attribute *given, oo_attr *attr)
{
    oo_arena *arena = t->ctx->arena;
    if (attr->kind == OO_ATTR_TENSORS) {
        for (int i = 0; i < attr->count; i++)
            oo_api_take(t->ctx, OO_HANDLE_TENSOR, given->tensors[i]);
        attr->tensors = oo_memdup(arena, given->tensors, attr->count * sizeof *given->tensors);
    } else if (attr->kind == OO_ATTR_SPARSES) {
        for (int i = 0; i < attr->count; i++)
            oo_api_take(t->ctx, OO_HANDLE_SPARSE, given->sparses[i]);
        attr->sparses = oo_memdup(arena, given->sparses, attr->count * sizeof *given->sparses);
    } else if (attr->kind == OO_ATTR_GRAPHS) {
        for (int i = 0; i < attr->count; i++)
            take_subgraph(t, given->graphs[i]);
        attr->graphs = oo_memdup(arena, given->graphs, attr->count * sizeof *given->graphs);
    } else {
        const oo_type **types = OO_NEW_ARRAY(arena, const oo_type *, attr->count);
        for (int i = 0; i < attr->count; i++)
            types[i] = take_type(t, given->types[i]);
        attr->types = types;
    }
}

static void take_list(taker *t, const onnxopt_attribute *given, oo_attr *attr)
{
    const void *items = attr->kind == OO_ATTR_FLOATS ? (const void *)given->floats : given->ints;
    require_value(t, given, oo_api_is_list(items, given->count));
    attr->count = (int)given->count;
    if (attr->kind == OO_ATTR_FLOATS)
        attr->floats = given->floats;
    else if (attr->kind == OO_ATTR_INTS)
        attr->ints = given->ints;
    else if (attr->kind == OO_ATTR_STRINGS)
        attr->strings = oo_api_copy_strings(t->ctx, given->strings, given->count);
    else
        take_handles(t, given, attr);
}

static void take_reference(const taker *t, const onnxopt_attribute *given, oo_attr *attr)
{
    require_value(t, given, given->s && given->i > OO_ATTR_UNDEFINED && given->i <= OO_ATTR_TYPES);
    const oo_function *function = oo_graph_function(t->graph);
    if (!function || !oo_api_function_takes(function, given->s))
        oo_fail(t->ctx, OO_ERROR_USAGE, "%s is no attribute of a function around this node",
                oo_quoted(t->ctx->arena, given->s));
    attr->kind = (oo_attr_kind)given->i;
    attr->reference = oo_strdup(t->ctx->arena, given->s);
}

static oo_attr take_attribute(taker *t, const onnxopt_attribute *given)
{
    oo_api_require(t->ctx, given->name && *given->name, "an attribute needs a name");
    oo_attr attr = {.name = oo_strdup(t->ctx->arena, given->name),
                    .kind = (oo_attr_kind)given->kind};
    switch (given->kind) {
    case ONNXOPT_ATTRIBUTE_FLOAT:
        return oo_attr_float(attr.name, given->f);
    case ONNXOPT_ATTRIBUTE_INT:
        return oo_attr_int(attr.name, given->i);
    case ONNXOPT_ATTRIBUTE_STRING:
        require_value(t, given, given->s);
        return oo_attr_string(attr.name, given->s);
    case ONNXOPT_ATTRIBUTE_BYTES:
        attr.kind = OO_ATTR_STRING;
        attr.s = *oo_api_copy_strings(t->ctx, &(onnxopt_bytes){given->s, given->count}, 1);
        return attr;
    case ONNXOPT_ATTRIBUTE_TENSOR:
        return oo_attr_tensor(attr.name, oo_api_take(t->ctx, OO_HANDLE_TENSOR, given->tensor));
    case ONNXOPT_ATTRIBUTE_GRAPH:
        return oo_attr_graph(attr.name, take_subgraph(t, given->graph));
    case ONNXOPT_ATTRIBUTE_SPARSE:
        attr.sparse = oo_api_take(t->ctx, OO_HANDLE_SPARSE, given->sparse);
        return attr;
    case ONNXOPT_ATTRIBUTE_TYPE:
        attr.type = take_type(t, given->type);
        return attr;
    case ONNXOPT_ATTRIBUTE_REFERENCE:
        take_reference(t, given, &attr);
        return attr;
    default:
        require_value(t, given, attr.kind > OO_ATTR_UNDEFINED && attr.kind <= OO_ATTR_TYPES);
        take_list(t, given, &attr);
        return attr;
    }
}

oo_attrs oo_api_take_attributes(oo_arena *arena, const oo_graph *graph,
                                const onnxopt_attribute *attributes, size_t count)
{
    taker t = {oo_graph_ctx(graph), graph, {.arena = arena}};
    oo_api_require(t.ctx, oo_api_is_list(attributes, count), "attributes are missing, or too many");
    oo_attr *items = OO_NEW_ARRAY(arena, oo_attr, count);
    for (size_t i = 0; i < count; i++)
        items[i] = take_attribute(&t, &attributes[i]);
    return (oo_attrs){items, (int)count};
}
