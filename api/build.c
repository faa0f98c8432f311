/* Building nodes, calls and constants. */
#include "api/attributes.h"
#include "api/node_checks.h"
#include "api/tensors.h"
#include "base/strings.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"

#include <string.h>

typedef struct {
    oo_graph *graph;
    oo_node *before;
    oo_builder *b;
} builder_request;

static void new_builder(void *argument)
{
    builder_request *r = argument;
    r->b = oo_api_new_builder(r->graph, r->before);
}

static onnxopt_builder *builder_at(oo_graph *graph, oo_node *before)
{
    builder_request r = {graph, before, NULL};
    oo_api_edit_graph(graph, new_builder, &r);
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

onnxopt_graph *onnxopt_builder_graph(const onnxopt_builder *builder)
{
    return builder ? (onnxopt_graph *)((const oo_builder *)builder)->graph : NULL;
}

/* Nodes. */

typedef struct {
    oo_builder *b;
    const char *op;
    const oo_function *function;
    oo_value *const *inputs;
    const onnxopt_attribute *attributes;
    size_t input_count, attribute_count, output_count;
    oo_node *node;
} node_request;

static oo_attrs take_operands(const node_request *r)
{
    oo_builder *b = r->b;
    oo_api_require(b->ctx, oo_api_is_list(r->inputs, r->input_count),
                   "inputs are missing, or too many");
    for (size_t i = 0; i < r->input_count; i++)
        if (r->inputs[i])
            oo_api_require_visible(b->graph, r->inputs[i]);
    return oo_api_take_attributes(b->scratch, b->graph, r->attributes, r->attribute_count);
}

static oo_node *build_to_the_letter(const node_request *r, const char *domain, const char *name,
                                    oo_attrs attrs)
{
    oo_api_import_domain(r->b->graph, domain, 1);
    return oo_build_custom(r->b, domain, oo_strdup(r->b->ctx->arena, name), attrs, r->inputs,
                           (int)r->input_count, (int)r->output_count);
}

static bool has_reference(oo_attrs attrs)
{
    for (int i = 0; i < attrs.count; i++)
        if (attrs.items[i].reference)
            return true;
    return false;
}

/* Another version's spelling may depend on the values that only a call will give. */
static oo_node *build_with_references(const node_request *r, const char *domain, const char *name,
                                      oo_attrs attrs)
{
    oo_node *node = build_to_the_letter(r, domain, name, attrs);
    const char *why = node->schema ? oo_schema_mismatch(r->b->scratch, node, node->schema)
                                   : "this opset does not have it";
    if (why)
        oo_fail(r->b->ctx, OO_ERROR_PASS, "cannot build %s: %s", name, why);
    return node;
}

static void check_new_node(const node_request *r, oo_attrs attrs)
{
    oo_api_check_built(r->b);
    /* One that a later attribute of its name has displaced would go on reading the outer graph. */
    for (int i = 0; i < attrs.count; i++) {
        const oo_attr *given = &attrs.items[i], *kept = oo_find_attr(r->node, given->name);
        bool holds_graphs = given->kind == OO_ATTR_GRAPH || given->kind == OO_ATTR_GRAPHS;
        if (holds_graphs && !(kept && oo_attr_equal(r->b->ctx, given, kept)))
            oo_fail_at(r->node, OO_ERROR_USAGE, "its attribute %s is given twice",
                       oo_quoted(r->b->scratch, given->name));
    }
    oo_api_accept_node(r->node);
}

static void build_node(void *argument)
{
    node_request *r = argument;
    oo_builder *b = r->b;
    oo_api_require(b->ctx, r->op, "a node needs an operator");
    oo_api_require(b->ctx, r->output_count - 1 < OO_API_LONGEST_LIST,
                   "a node has no output, or too many");
    oo_attrs attrs = take_operands(r);

    const char *dot = strrchr(r->op, '.');
    const char *domain = dot ? oo_memdup(b->ctx->arena, r->op, dot - r->op) : NULL;
    const char *name = dot ? dot + 1 : r->op;
    oo_op op = oo_op_named(domain, name);
    if (op && has_reference(attrs)) {
        r->node = build_with_references(r, domain, name, attrs);
    } else if (op) {
        oo_api_import_domain(b->graph, domain, 0);
        r->node = oo_build_node(b, op, attrs, r->inputs, (int)r->input_count, (int)r->output_count);
    } else if (dot) {
        r->node = build_to_the_letter(r, domain, name, attrs);
    } else {
        oo_fail(b->ctx, OO_ERROR_USAGE,
                "unknown operator %s; one from outside the standard is DOMAIN.NAME",
                oo_quoted(b->scratch, name));
    }
    check_new_node(r, attrs);
}

static onnxopt_node *node_from(onnxopt_builder *builder, void (*body)(void *), node_request r)
{
    r.b = (oo_builder *)builder;
    return oo_api_build(builder, body, &r) ? (onnxopt_node *)r.node : NULL;
}

onnxopt_node *onnxopt_build_node(onnxopt_builder *builder, const char *op,
                                 onnxopt_value *const *inputs, size_t input_count,
                                 const onnxopt_attribute *attributes, size_t attribute_count,
                                 size_t output_count)
{
    return node_from(builder, build_node,
                     (node_request){.op = op,
                                    .inputs = (oo_value *const *)inputs,
                                    .input_count = input_count,
                                    .attributes = attributes,
                                    .attribute_count = attribute_count,
                                    .output_count = output_count});
}

onnxopt_value *onnxopt_build(onnxopt_builder *builder, const char *op, onnxopt_value *const *inputs,
                             size_t input_count)
{
    return onnxopt_node_output(onnxopt_build_node(builder, op, inputs, input_count, NULL, 0, 1), 0);
}

static void build_call(void *argument)
{
    node_request *r = argument;
    oo_ctx *ctx = r->b->ctx;
    const oo_function *function = r->function;
    oo_api_require(ctx,
                   function && function->body->model == r->b->graph->model &&
                       function->body->outputs.count,
                   "a call needs a function of the same model, which has its outputs");
    oo_api_require_live(function->body);
    r->output_count = function->body->outputs.count;
    oo_attrs attrs = take_operands(r);
    for (int i = 0; i < attrs.count; i++)
        if (!oo_api_function_takes(function, attrs.items[i].name))
            oo_fail(ctx, OO_ERROR_USAGE, "the function %s takes no attribute %s",
                    oo_quoted(ctx->arena, function->name),
                    oo_quoted(ctx->arena, attrs.items[i].name));
    r->node = build_to_the_letter(r, function->domain, function->name, attrs);
    if (function->overload) {
        r->node->overload = function->overload;
        oo_infer_node(r->node);
    }
    check_new_node(r, attrs);
}

onnxopt_node *onnxopt_build_call(onnxopt_builder *builder, onnxopt_function *function,
                                 onnxopt_value *const *inputs, size_t input_count,
                                 const onnxopt_attribute *attributes, size_t attribute_count)
{
    return node_from(builder, build_call,
                     (node_request){.function = (const oo_function *)function,
                                    .inputs = (oo_value *const *)inputs,
                                    .input_count = input_count,
                                    .attributes = attributes,
                                    .attribute_count = attribute_count});
}

/* Constants. */

typedef struct {
    oo_builder *b;
    const onnxopt_tensor *tensor;
    oo_dtype dtype;
    const int64_t *dims;
    size_t rank, size;
    const void *data;
    double number;
    oo_value *like, *value;
} constant_request;

static onnxopt_value *constant_from(onnxopt_builder *builder, void (*body)(void *),
                                    constant_request r)
{
    r.b = (oo_builder *)builder;
    return oo_api_build(builder, body, &r) ? (onnxopt_value *)r.value : NULL;
}

static void build_constant(void *argument)
{
    constant_request *r = argument;
    oo_ctx *ctx = r->b->ctx;
    oo_api_require(ctx, oo_dtype_bits(r->dtype), "a constant needs a numeric element type");
    r->value = oo_build_constant(
        r->b, oo_api_new_tensor(ctx, r->dtype, r->dims, r->rank, r->data, r->size));
}

onnxopt_value *onnxopt_build_constant(onnxopt_builder *builder, int element_type,
                                      const int64_t *dims, size_t rank, const void *data,
                                      size_t size)
{
    return constant_from(builder, build_constant,
                         (constant_request){.dtype = (oo_dtype)element_type,
                                            .dims = dims,
                                            .rank = rank,
                                            .data = data,
                                            .size = size});
}

static void build_tensor(void *argument)
{
    constant_request *r = argument;
    r->value = oo_build_constant(r->b, oo_api_take(r->b->ctx, OO_HANDLE_TENSOR, r->tensor));
}

onnxopt_value *onnxopt_build_tensor(onnxopt_builder *builder, const onnxopt_tensor *tensor)
{
    return constant_from(builder, build_tensor, (constant_request){.tensor = tensor});
}

static void build_scalar(void *argument)
{
    constant_request *r = argument;
    oo_api_require_visible(r->b->graph, r->like);
    oo_api_require(r->b->ctx, oo_dtype_of(r->like) != OO_STRING,
                   "a number cannot be like a string");
    r->value = oo_build_scalar_like(r->b, r->number, r->like);
}

onnxopt_value *onnxopt_build_scalar(onnxopt_builder *builder, double number, onnxopt_value *like)
{
    return constant_from(builder, build_scalar,
                         (constant_request){.number = number, .like = (oo_value *)like});
}
