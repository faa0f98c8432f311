/* Giving a graph inputs, outputs and initializers. */
#include "api/editing.h"
#include "base/strings.h"
#include "ir/infer/infer.h"

typedef struct {
    oo_ctx *ctx;
    oo_graph *graph;
    oo_value *value;
    const char *name;
    const onnxopt_type *type;
    const onnxopt_tensor *tensor;
} request;

static onnxopt_status edit(oo_graph *graph, void (*body)(void *), request *r)
{
    r->graph = graph;
    r->ctx = graph ? oo_graph_ctx(graph) : NULL;
    return oo_api_edit_graph(graph, body, r);
}

static bool is_main(const oo_graph *graph)
{
    return graph == graph->model->graph;
}

static bool names_input_or_output(const oo_graph *graph, const char *name)
{
    for (int i = 0; i < graph->inputs.count; i++)
        if (oo_same_text(graph->inputs.items[i]->name, name))
            return true;
    for (int i = 0; i < graph->outputs.count; i++)
        if (oo_same_text(graph->outputs.items[i]->use.value->name, name))
            return true;
    return false;
}

/* Other values give way when the model is saved, but these are known to the outside by name. */
static void require_new_name(const request *r)
{
    oo_api_require(r->ctx, r->name && *r->name,
                   "an initializer, or an input or output of the main graph, needs a name");
    bool taken = names_input_or_output(r->graph, r->name);
    OO_FOR_EACH_INITIALIZER (value, r->graph)
        taken |= oo_same_text(value->name, r->name);
    if (taken)
        oo_fail(r->ctx, OO_ERROR_USAGE, "an input, output or initializer has the name %s already",
                oo_quoted(r->ctx->arena, r->name));
}

static void require_extensible(const request *r)
{
    oo_api_require_live(r->graph);
    oo_api_require(
        r->ctx, !r->graph->owner || oo_api_is_draft(r->graph),
        "a subgraph that a node has taken keeps its inputs and outputs; extend a copy of it");
}

static const oo_type *declared_type(const request *r, const oo_type *inferred)
{
    const oo_type *given = oo_api_take_type(r->ctx, r->type);
    oo_api_require(r->ctx, !given || !r->graph->function,
                   "a function's inputs and outputs take their types from each call");
    if (oo_types_contradict(given, inferred))
        oo_fail(r->ctx, OO_ERROR_USAGE, "a value that is %s cannot be declared as %s",
                oo_type_text(r->ctx->arena, inferred), oo_type_text(r->ctx->arena, given));
    const oo_type *type = oo_declarable_type(r->ctx, given ? given : inferred);
    oo_api_require(
        r->ctx, !is_main(r->graph) || (type && (type->kind != OO_TYPE_TENSOR || type->rank >= 0)),
        "an input or output of the main graph needs a type with a rank");
    return type;
}

static void add_input(void *argument)
{
    request *r = argument;
    require_extensible(r);
    if (is_main(r->graph))
        require_new_name(r);
    const oo_type *type = declared_type(r, NULL);
    if (r->graph->owner && r->graph->first_initializer)
        oo_raise_ir_version(r->graph->model, 4); /* below that they count among its inputs */
    r->value = oo_add_input(r->graph, oo_strdup(r->ctx->arena, r->name), type);
    oo_infer_source(r->value);
}

onnxopt_value *onnxopt_graph_add_input(onnxopt_graph *graph, const char *name,
                                       const onnxopt_type *type)
{
    request r = {.name = name, .type = type};
    return edit((oo_graph *)graph, add_input, &r) == ONNXOPT_OK ? (onnxopt_value *)r.value : NULL;
}

/* The value itself if it has that name or can take it, else a copy. */
static oo_value *named_value(const request *r)
{
    oo_value *value = r->value;
    if (oo_same_text(value->name, r->name))
        return value;
    if (value->name || !value->producer) {
        oo_builder b = oo_builder_new(r->ctx->arena, r->graph, NULL);
        value = oo_build_node(&b, OO_OP_Identity, OO_NO_ATTRS, &value, 1, 1)->outputs[0];
    }
    value->name = oo_strdup(r->ctx->arena, r->name);
    return value;
}

static void add_main_output(void *argument)
{
    const request *r = argument;
    oo_api_require_visible(r->graph, r->value);
    oo_api_require(r->ctx, r->name && *r->name && is_main(r->graph),
                   "an output needs a name, and a value of the main graph");
    oo_api_require(
        r->ctx, oo_same_text(r->value->name, r->name) || !names_input_or_output(r->graph, r->name),
        "an input or output has that name already");
    oo_value *value = named_value(r);
    oo_add_output(r->graph, value, oo_declarable_type(r->ctx, value->type));
}

onnxopt_status onnxopt_add_output(onnxopt_value *value, const char *name)
{
    request r = {.value = (oo_value *)value, .name = name};
    return edit(value ? r.value->graph : NULL, add_main_output, &r);
}

static oo_value *add_inner_output(const request *r, const oo_type *type)
{
    oo_api_import_domain(r->graph, "", 0);
    oo_builder *b = oo_api_new_builder(r->graph, NULL);
    oo_output *output = oo_build_output(b, r->value);
    oo_api_check_built(b);
    output->info.type = type;
    if (r->name)
        output->use.value->name = oo_strdup(r->ctx->arena, r->name);
    return output->use.value;
}

static void add_output(void *argument)
{
    const request *r = argument;
    require_extensible(r);
    oo_api_require_visible(r->graph, r->value);
    const oo_type *type = declared_type(r, r->value->type);
    oo_value *value = NULL;
    if (is_main(r->graph)) {
        if (!r->value->name || !oo_same_text(r->value->name, r->name) ||
            oo_is_graph_output(r->value))
            require_new_name(r);
        value = named_value(r);
        oo_add_output(r->graph, value, type);
    } else {
        value = add_inner_output(r, type);
    }
    if (r->type && value->producer) /* the declaration may say what inference could not */
        oo_infer_node(value->producer);
}

onnxopt_status onnxopt_graph_add_output(onnxopt_graph *graph, onnxopt_value *value,
                                        const char *name, const onnxopt_type *type)
{
    return edit((oo_graph *)graph, add_output,
                &(request){.value = (oo_value *)value, .name = name, .type = type});
}

static void add_initializer(void *argument)
{
    request *r = argument;
    const oo_tensor *tensor = oo_api_take(r->ctx, OO_HANDLE_TENSOR, r->tensor);
    oo_api_require_live(r->graph);
    oo_api_require(r->ctx, !r->graph->function,
                   "a function's body has no initializers; build a constant");
    require_new_name(r);
    if (r->graph->owner)
        oo_raise_ir_version(r->graph->model, 4); /* below that it would have to be an input */
    r->value = oo_add_initializer(r->graph, oo_strdup(r->ctx->arena, r->name), tensor);
    oo_infer_source(r->value);
}

onnxopt_value *onnxopt_graph_add_initializer(onnxopt_graph *graph, const char *name,
                                             const onnxopt_tensor *tensor)
{
    request r = {.name = name, .tensor = tensor};
    return edit((oo_graph *)graph, add_initializer, &r) == ONNXOPT_OK ? (onnxopt_value *)r.value
                                                                      : NULL;
}

static void set_initializer(void *argument)
{
    const request *r = argument;
    oo_value *value = r->value;
    const oo_tensor *tensor = oo_api_take(r->ctx, OO_HANDLE_TENSOR, r->tensor);
    bool has_one = value->initializer || value->sparse_initializer;
    oo_api_require(r->ctx, has_one || (value->input && is_main(r->graph)),
                   "only an initializer, or an input of the main graph, can be given a tensor");
    oo_infer_source(value);
    const oo_type *type = oo_type_of_tensor(r->ctx, tensor);
    if (oo_types_contradict(value->type, type))
        oo_fail(r->ctx, OO_ERROR_USAGE, "%s is %s, so it cannot hold %s",
                oo_quoted(r->ctx->arena, value->name), oo_type_text(r->ctx->arena, value->type),
                oo_type_text(r->ctx->arena, type));
    if (!has_one)
        oo_raise_ir_version(r->graph->model, 4); /* below that a default is a constant */
    oo_api_stop_sharing_constants(r->graph->model);
    oo_set_initializer(value, tensor);
    oo_infer_source(value);
}

onnxopt_status onnxopt_set_initializer(onnxopt_value *value, const onnxopt_tensor *tensor)
{
    request r = {.value = (oo_value *)value, .tensor = tensor};
    return edit(value ? r.value->graph : NULL, set_initializer, &r);
}
