/* Building nodes and editing graphs. Arguments are checked here, since passes trust theirs. */
#include "api/api.h"
#include "base/strings.h"
#include "ir/build/builder.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"

#include <string.h>

enum {
    MOST_OPERANDS = 1 << 24
};

/* The arguments and results of any one call. */
typedef struct {
    oo_graph *graph;
    oo_builder *b;
    oo_node *node;
    oo_value *value, *other;
    const char *text;
    oo_value *const *values;
    const onnxopt_attribute *attributes;
    size_t count, attribute_count, output_count, size;
    const int64_t *dims;
    const void *data;
    int dtype;
    double number;
} request;

static onnxopt_status edit(oo_graph *graph, void (*body)(void *), request *r)
{
    r->graph = graph;
    return graph ? oo_api_edit(graph->model, body, r) : ONNXOPT_ERROR_USAGE;
}

static void require(const request *r, bool holds, const char *what)
{
    oo_api_require(oo_graph_ctx(r->graph), holds, what);
}

static void require_visible(const request *r, const oo_value *value)
{
    bool alive = value && (value->producer
                               ? !value->producer->removed
                               : value->input || value->initializer || value->sparse_initializer);
    require(r, alive && oo_graph_within(r->graph, value->graph),
            "a value is missing, removed, or from a graph that this one cannot see");
}

static oo_attr to_attr(const request *r, const onnxopt_attribute *given)
{
    require(r, given && given->name && given->count < MOST_OPERANDS, "an attribute needs a name");
    const char *name = oo_strdup(oo_graph_ctx(r->graph)->arena, given->name);
    if (given->kind == ONNXOPT_ATTRIBUTE_FLOAT)
        return oo_attr_float(name, given->f);
    if (given->kind == ONNXOPT_ATTRIBUTE_INT)
        return oo_attr_int(name, given->i);
    if (given->kind == ONNXOPT_ATTRIBUTE_STRING && given->s)
        return oo_attr_string(name, given->s);
    if (given->kind == ONNXOPT_ATTRIBUTE_FLOATS && (given->floats || !given->count))
        return oo_attr_floats(name, given->floats, (int)given->count);
    require(r, given->kind == ONNXOPT_ATTRIBUTE_INTS && (given->ints || !given->count),
            "an attribute has no kind, or no value of its kind");
    return oo_attr_ints(name, (oo_ints){given->ints, (int)given->count});
}

/* Building. */

static void new_builder(void *argument)
{
    request *r = argument;
    oo_arena *arena = oo_graph_ctx(r->graph)->arena;
    oo_builder *b = OO_NEW(arena, oo_builder);
    *b = oo_builder_new(arena, r->graph, r->node);
    b->keep_opset = true;
    b->notes = r->node ? r->node->notes : NULL;
    r->b = b;
}

static onnxopt_builder *builder_at(oo_graph *graph, oo_node *before)
{
    request r = {.node = before};
    edit(graph, new_builder, &r);
    return (onnxopt_builder *)r.b;
}

onnxopt_builder *onnxopt_build_before(onnxopt_node *node)
{
    return node ? builder_at(((oo_node *)node)->graph, (oo_node *)node) : NULL;
}

onnxopt_builder *onnxopt_build_at_end(onnxopt_graph *graph)
{
    return builder_at((oo_graph *)graph, NULL);
}

static bool build(onnxopt_builder *builder, void (*body)(void *), request *r)
{
    r->b = (oo_builder *)builder;
    if (r->b && r->b->before && r->b->before->removed)
        r->b->before = oo_next_node(r->b->before);
    return builder && edit(r->b->graph, body, r) == ONNXOPT_OK;
}

static void check_built(const oo_builder *b)
{
    if (b->failure)
        oo_fail(b->ctx, OO_ERROR_PASS, "%s", b->failure);
}

static void build_node(void *argument)
{
    request *r = argument;
    oo_builder *b = r->b;
    require(r, r->text && (r->values || !r->count) && (r->attributes || !r->attribute_count),
            "a node needs an operator, and its lists");
    require(r,
            r->count < MOST_OPERANDS && r->attribute_count < MOST_OPERANDS &&
                r->output_count - 1 < MOST_OPERANDS,
            "a node has no output, or too many operands");
    for (size_t i = 0; i < r->count; i++)
        if (r->values[i])
            require_visible(r, r->values[i]);
    oo_attr *items = OO_NEW_ARRAY(b->scratch, oo_attr, r->attribute_count);
    for (size_t i = 0; i < r->attribute_count; i++)
        items[i] = to_attr(r, &r->attributes[i]);
    oo_attrs attrs = {items, (int)r->attribute_count};

    const char *dot = strrchr(r->text, '.');
    const char *domain = dot ? oo_memdup(b->ctx->arena, r->text, dot - r->text) : NULL;
    const char *name = dot ? dot + 1 : r->text;
    oo_op op = oo_op_named(domain, name);
    if (op)
        r->node = oo_build_node(b, op, attrs, r->values, (int)r->count, (int)r->output_count);
    else if (dot)
        r->node = oo_build_custom(b, domain, oo_strdup(b->ctx->arena, name), attrs, r->values,
                                  (int)r->count, (int)r->output_count);
    else
        oo_fail(b->ctx, OO_ERROR_USAGE,
                "unknown operator %s; one from outside the standard is DOMAIN.NAME",
                oo_quoted(b->scratch, name));
    check_built(b);
}

onnxopt_node *onnxopt_build_node(onnxopt_builder *builder, const char *op,
                                 onnxopt_value *const *inputs, size_t input_count,
                                 const onnxopt_attribute *attributes, size_t attribute_count,
                                 size_t output_count)
{
    request r = {.text = op,
                 .values = (oo_value *const *)inputs,
                 .count = input_count,
                 .attributes = attributes,
                 .attribute_count = attribute_count,
                 .output_count = output_count};
    return build(builder, build_node, &r) ? (onnxopt_node *)r.node : NULL;
}

onnxopt_value *onnxopt_build(onnxopt_builder *builder, const char *op, onnxopt_value *const *inputs,
                             size_t input_count)
{
    return onnxopt_node_output(onnxopt_build_node(builder, op, inputs, input_count, NULL, 0, 1), 0);
}

static void build_constant(void *argument)
{
    request *r = argument;
    oo_arena *arena = r->b->ctx->arena;
    require(r,
            oo_dtype_bits((oo_dtype)r->dtype) && (r->dims || !r->count) && r->count < MOST_OPERANDS,
            "a constant needs a numeric element type and a shape");
    oo_tensor *tensor =
        oo_tensor_header(arena, (oo_dtype)r->dtype, (oo_ints){r->dims, (int)r->count});
    require(r, tensor->size == r->size && (r->data || !r->size),
            "a constant's data does not have the size of its shape");
    tensor->data = oo_memdup(arena, r->data, r->size);
    r->value = oo_build_constant(r->b, tensor);
    check_built(r->b);
}

onnxopt_value *onnxopt_build_constant(onnxopt_builder *builder, int element_type,
                                      const int64_t *dims, size_t rank, const void *data,
                                      size_t size)
{
    request r = {.dtype = element_type, .dims = dims, .count = rank, .data = data, .size = size};
    return build(builder, build_constant, &r) ? (onnxopt_value *)r.value : NULL;
}

static void build_scalar(void *argument)
{
    request *r = argument;
    require_visible(r, r->other);
    require(r, oo_dtype_of(r->other) != OO_STRING, "a number cannot be like a string");
    r->value = oo_build_scalar_like(r->b, r->number, r->other);
    check_built(r->b);
}

onnxopt_value *onnxopt_build_scalar(onnxopt_builder *builder, double number, onnxopt_value *like)
{
    request r = {.number = number, .other = (oo_value *)like};
    return build(builder, build_scalar, &r) ? (onnxopt_value *)r.value : NULL;
}

/* Editing. */

static onnxopt_status edit_node(const onnxopt_node *node, void (*body)(void *), request r)
{
    r.node = (oo_node *)node;
    return edit(node ? r.node->graph : NULL, body, &r);
}

static onnxopt_status edit_value(onnxopt_value *value, void (*body)(void *), request r)
{
    r.value = (oo_value *)value;
    return edit(value ? r.value->graph : NULL, body, &r);
}

static void require_replacement(const request *r, const oo_value *old, const oo_value *fresh)
{
    oo_ctx *ctx = oo_graph_ctx(r->graph);
    require_visible(r, fresh);
    if (oo_types_contradict(old->type, fresh->type))
        oo_fail(ctx, OO_ERROR_PASS, "%s is %s, so %s cannot replace it",
                oo_quoted(ctx->arena, old->name), oo_type_text(ctx->arena, old->type),
                oo_type_text(ctx->arena, fresh->type));
}

static void replace_node(void *argument)
{
    const request *r = argument;
    oo_node *node = r->node;
    require(r, !node->removed && r->count <= (size_t)node->output_count && (r->values || !r->count),
            "a node is removed already, or has fewer outputs than replacements");
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *fresh = (size_t)i < r->count ? r->values[i] : NULL;
        if (node->outputs[i] && (fresh || node->outputs[i]->uses || node->outputs[i]->pinned))
            require_replacement(r, node->outputs[i], fresh);
        require(r, !fresh || fresh->producer != node,
                "a node cannot be replaced by its own output");
    }
    oo_replace_node(node, r->values, (int)r->count);
}

onnxopt_status onnxopt_replace_node(onnxopt_node *node, onnxopt_value *const *replacements,
                                    size_t count)
{
    return edit_node(node, replace_node,
                     (request){.values = (oo_value *const *)replacements, .count = count});
}

static void replace_uses(void *argument)
{
    const request *r = argument;
    require_replacement(r, r->value, r->other);
    require(r, r->value->producer || !oo_is_graph_output(r->value),
            "an input that is also an output cannot be replaced");
    OO_VEC(oo_use *) kept = {0};
    for (int i = 0; r->other->producer && i < r->other->producer->input_count; i++)
        if (oo_input(r->other->producer, i) == r->value)
            OO_PUSH(oo_graph_ctx(r->graph)->arena, &kept, &r->other->producer->inputs[i]);
    oo_replace_value(r->value, r->other);
    for (int i = 0; i < kept.count; i++)
        oo_redirect_use(kept.items[i], r->value);
}

onnxopt_status onnxopt_replace_uses(onnxopt_value *value, onnxopt_value *replacement)
{
    return edit_value(value, replace_uses, (request){.other = (oo_value *)replacement});
}

static void reconsider(oo_node *node)
{
    oo_node_resolve(node);
    oo_infer_node(node);
}

static void set_input(void *argument)
{
    const request *r = argument;
    require(r, !r->node->removed && r->count < MOST_OPERANDS,
            "a node is removed, or has no such input");
    if (r->value)
        require_visible(r, r->value);
    oo_set_input(r->node, (int)r->count, r->value);
    reconsider(r->node);
}

onnxopt_status onnxopt_set_input(onnxopt_node *node, size_t index, onnxopt_value *value)
{
    return edit_node(node, set_input, (request){.count = index, .value = (oo_value *)value});
}

static void set_attribute(void *argument)
{
    const request *r = argument;
    oo_attr attr = to_attr(r, r->attributes);
    if (r->node->op && !oo_schema_attr(r->node->schema, attr.name))
        oo_fail_at(r->node, OO_ERROR_USAGE, "in this opset it takes no attribute %s",
                   oo_quoted(oo_node_ctx(r->node)->arena, attr.name));
    oo_set_attr(r->node, attr);
    reconsider(r->node);
}

onnxopt_status onnxopt_set_attribute(onnxopt_node *node, const onnxopt_attribute *attribute)
{
    return edit_node(node, set_attribute, (request){.attributes = attribute});
}

static void add_output(void *argument)
{
    const request *r = argument;
    oo_graph *graph = r->graph;
    oo_ctx *ctx = oo_graph_ctx(graph);
    require_visible(r, r->value);
    require(r, r->text && *r->text && graph == graph->model->graph,
            "an output needs a name, and a value of the main graph");
    oo_value *value = r->value;
    if (!oo_same_text(value->name, r->text)) {
        for (int i = 0; i < graph->inputs.count + graph->outputs.count; i++) {
            const oo_value *port = i < graph->inputs.count
                                       ? graph->inputs.items[i]
                                       : graph->outputs.items[i - graph->inputs.count]->use.value;
            require(r, !oo_same_text(port->name, r->text),
                    "an input or output has that name already");
        }
        if (value->name || !value->producer) {
            oo_builder b = oo_builder_new(ctx->arena, graph, NULL);
            value = oo_build_node(&b, OO_OP_Identity, OO_NO_ATTRS, &value, 1, 1)->outputs[0];
        }
        value->name = oo_strdup(ctx->arena, r->text);
    }
    oo_add_output(graph, value, oo_declarable_type(ctx, value->type));
}

onnxopt_status onnxopt_add_output(onnxopt_value *value, const char *name)
{
    return edit_value(value, add_output, (request){.text = name});
}

static void fail(void *argument)
{
    const request *r = argument;
    oo_fail_at(r->node, OO_ERROR_PASS, "%s", r->text ? r->text : "it failed");
}

onnxopt_status onnxopt_fail(const onnxopt_node *node, const char *message)
{
    return edit_node(node, fail, (request){.text = message});
}
