/* Listing and making local functions. */
#include "api/attributes.h"
#include "api/node_checks.h"

#include <string.h>

#define FUNCTION(handle) ((const oo_function *)(handle))

enum {
    IR_WITH_FUNCTIONS = 8,
    IR_WITH_ATTRIBUTE_DEFAULTS = 9
};

onnxopt_function *onnxopt_model_function(const onnxopt_model *model, size_t index)
{
    const oo_model *own = (const oo_model *)model;
    return own && index < (size_t)own->functions.count
               ? (onnxopt_function *)own->functions.items[index]
               : NULL;
}

typedef struct {
    oo_model *model;
    const oo_node *node;
    const char *domain, *name;
    const onnxopt_attribute *attribute;
    oo_function *function;
} request;

static void find_callee(void *argument)
{
    request *r = argument;
    r->function = oo_callee(r->node);
}

onnxopt_function *onnxopt_node_callee(const onnxopt_node *node)
{
    request r = {.node = (const oo_node *)node};
    if (node)
        oo_api_call(oo_node_ctx(r.node), find_callee, &r);
    return (onnxopt_function *)r.function;
}

onnxopt_function *onnxopt_graph_function(const onnxopt_graph *graph)
{
    return graph ? (onnxopt_function *)oo_graph_function((const oo_graph *)graph) : NULL;
}

const char *onnxopt_function_domain(const onnxopt_function *function)
{
    return function ? oo_api_text(FUNCTION(function)->domain) : "";
}

const char *onnxopt_function_name(const onnxopt_function *function)
{
    return function ? oo_api_text(FUNCTION(function)->name) : "";
}

const char *onnxopt_function_overload(const onnxopt_function *function)
{
    return function ? oo_api_text(FUNCTION(function)->overload) : "";
}

onnxopt_graph *onnxopt_function_body(const onnxopt_function *function)
{
    return function ? (onnxopt_graph *)FUNCTION(function)->body : NULL;
}

bool onnxopt_function_attribute_at(const onnxopt_function *function, size_t index,
                                   onnxopt_attribute *attribute)
{
    const oo_function *own = FUNCTION(function);
    size_t bare = own ? own->attr_names.count : 0;
    if (!own || index >= bare + own->attr_defaults.count)
        return false;
    oo_attr attr = index < bare ? (oo_attr){.name = own->attr_names.items[index]}
                                : own->attr_defaults.items[index - bare];
    return oo_api_give_attribute(oo_graph_ctx(own->body), &attr, attribute);
}

static bool is_standard_domain(const char *domain)
{
    return oo_is_default_domain(domain) || strncmp(domain, "ai.onnx.", strlen("ai.onnx.")) == 0;
}

static void add_function(void *argument)
{
    request *r = argument;
    oo_model *model = r->model;
    oo_ctx *ctx = model->ctx;
    oo_api_require(ctx, r->name && *r->name && !is_standard_domain(r->domain),
                   "a function needs a name, and a domain outside the standard");
    const char *domain = oo_strdup(ctx->arena, r->domain);
    r->function = oo_add_function(model, domain, oo_strdup(ctx->arena, r->name), NULL);
    oo_raise_ir_version(model, IR_WITH_FUNCTIONS);
    oo_api_import_domain(model->graph, domain, 1);
    oo_api_import_domain(r->function->body, "", 0);
    oo_api_note_function_edit(r->function);
}

onnxopt_function *onnxopt_add_function(onnxopt_model *model, const char *domain, const char *name)
{
    request r = {.model = (oo_model *)model, .domain = domain, .name = name};
    return model && oo_api_edit(r.model, add_function, &r) == ONNXOPT_OK
               ? (onnxopt_function *)r.function
               : NULL;
}

static void add_attribute(void *argument)
{
    const request *r = argument;
    oo_function *function = r->function;
    oo_model *model = function->body->model;
    oo_arena *arena = model->ctx->arena;
    const onnxopt_attribute *given = r->attribute;
    oo_api_require(model->ctx,
                   given && given->name && *given->name &&
                       !oo_api_function_takes(function, given->name),
                   "a function's attribute needs a name that it does not have yet");
    oo_api_require(model->ctx,
                   given->kind != ONNXOPT_ATTRIBUTE_GRAPH &&
                       given->kind != ONNXOPT_ATTRIBUTE_GRAPHS &&
                       given->kind != ONNXOPT_ATTRIBUTE_REFERENCE,
                   "a default cannot be a graph or a reference");
    if (given->kind == ONNXOPT_ATTRIBUTE_NONE) {
        OO_PUSH(arena, &function->attr_names, oo_strdup(arena, given->name));
    } else {
        oo_attr attr = *oo_api_take_attributes(arena, function->body, given, 1).items;
        OO_PUSH(arena, &function->attr_defaults, oo_attr_copy(arena, attr));
        oo_raise_ir_version(model, IR_WITH_ATTRIBUTE_DEFAULTS);
    }
    model->edits++;
}

onnxopt_status onnxopt_function_add_attribute(onnxopt_function *function,
                                              const onnxopt_attribute *attribute)
{
    request r = {.function = (oo_function *)function, .attribute = attribute};
    return oo_api_edit_graph(function ? r.function->body : NULL, add_attribute, &r);
}
