/* Replacing nodes and values, and changing a node in place. */
#include "api/attributes.h"
#include "api/node_checks.h"
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"

typedef struct {
    oo_ctx *ctx;
    oo_node *node;
    oo_value *value, *other;
    oo_value *const *values;
    size_t count, index;
    const onnxopt_attribute *attribute;
    const char *text;
} request;

static onnxopt_status edit_node(const onnxopt_node *node, void (*body)(void *), request r)
{
    if (!node)
        return ONNXOPT_ERROR_USAGE;
    r.node = (oo_node *)node;
    r.ctx = oo_node_ctx(r.node);
    return oo_api_edit_graph(r.node->graph, body, &r);
}

static void require_replacement(const oo_value *old, const oo_value *fresh)
{
    oo_ctx *ctx = oo_graph_ctx(old->graph);
    oo_api_require_visible(old->graph, fresh);
    if (fresh && oo_types_contradict(old->type, fresh->type))
        oo_fail(ctx, OO_ERROR_PASS, "%s is %s, so %s cannot replace it",
                oo_quoted(ctx->arena, old->name), oo_type_text(ctx->arena, old->type),
                oo_type_text(ctx->arena, fresh->type));
}

static void replace_node(void *argument)
{
    const request *r = argument;
    oo_node *node = r->node;
    oo_api_require(r->ctx,
                   !node->removed && r->count <= (size_t)node->output_count &&
                       (r->values || !r->count),
                   "a node is removed already, or has fewer outputs than replacements");
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *fresh = (size_t)i < r->count ? r->values[i] : NULL;
        if (node->outputs[i] && (fresh || node->outputs[i]->uses || node->outputs[i]->pinned))
            require_replacement(node->outputs[i], fresh);
        oo_api_require(r->ctx, !fresh || fresh->producer != node,
                       "a node cannot be replaced by its own output");
    }
    oo_api_import_domain(node->graph, "", 0); /* for an Identity that carries an output's name */
    oo_replace_node(node, r->values, (int)r->count);
}

onnxopt_status onnxopt_replace_node(onnxopt_node *node, onnxopt_value *const *replacements,
                                    size_t count)
{
    return edit_node(node, replace_node,
                     (request){.values = (oo_value *const *)replacements, .count = count});
}

static bool is_use_within(const oo_use *use, const oo_node *node)
{
    const oo_node *user = use->node ? use->node : ((const oo_output *)use)->graph->owner;
    while (user && user != node)
        user = user->graph->owner;
    return user != NULL;
}

static void replace_uses(void *argument)
{
    const request *r = argument;
    oo_ctx *ctx = oo_graph_ctx(r->value->graph);
    require_replacement(r->value, r->other);
    oo_api_require(ctx, r->value->producer || !oo_is_graph_output(r->value),
                   "an input that is also an output cannot be replaced");
    OO_VEC(oo_use *) kept = {0};
    OO_FOR_EACH_USE (use, r->value)
        if (is_use_within(use, r->other->producer))
            OO_PUSH(ctx->arena, &kept, use);
    oo_api_import_domain(r->value->graph, "", 0);
    oo_replace_value(r->value, r->other);
    while (kept.count)
        oo_redirect_use(kept.items[--kept.count], r->value);
}

onnxopt_status onnxopt_replace_uses(onnxopt_value *value, onnxopt_value *replacement)
{
    request r = {.value = (oo_value *)value, .other = (oo_value *)replacement};
    return oo_api_edit_graph(value ? r.value->graph : NULL, replace_uses, &r);
}

static void reconsider(oo_node *node)
{
    oo_node_resolve(node);
    oo_infer_node(node);
}

static void set_input(void *argument)
{
    const request *r = argument;
    oo_api_require(r->ctx, !r->node->removed && r->index < OO_API_LONGEST_LIST,
                   "a node is removed, or has no such input");
    if (r->value)
        oo_api_require_visible(r->node->graph, r->value);
    oo_set_input(r->node, (int)r->index, r->value);
    reconsider(r->node);
}

onnxopt_status onnxopt_set_input(onnxopt_node *node, size_t index, onnxopt_value *value)
{
    return edit_node(node, set_input, (request){.index = index, .value = (oo_value *)value});
}

/* Before an attribute goes, its subgraphs must stop reading the values around them. */
static void release_attribute(oo_node *node, const char *name)
{
    const oo_attr *attr = node->has_subgraphs && !node->removed ? oo_find_attr(node, name) : NULL;
    if (attr) {
        oo_node *holder = oo_node_new(node->graph, NULL, NULL, 0, 0);
        oo_set_attr(holder, *attr);
        oo_node_remove(holder);
    }
    if (node->op == OO_OP_Constant)
        oo_api_stop_sharing_constants(node->graph->model);
}

static void set_attribute(void *argument)
{
    const request *r = argument;
    oo_node *node = r->node;
    oo_attr attr = *oo_api_take_attributes(r->ctx->arena, node->graph, r->attribute, 1).items;
    bool is_standard =
        node->op || (node->schema && !oo_schema_mismatch(r->ctx->arena, node, node->schema) &&
                     oo_graph_function(node->graph));
    if (is_standard && !oo_schema_attr(node->schema, attr.name))
        oo_fail_at(node, OO_ERROR_USAGE, "in this opset it takes no attribute %s",
                   oo_quoted(r->ctx->arena, attr.name));
    oo_api_require(r->ctx,
                   !node->removed || (attr.kind != OO_ATTR_GRAPH && attr.kind != OO_ATTR_GRAPHS),
                   "a removed node cannot take a subgraph");
    release_attribute(node, attr.name);
    oo_set_attr(node, attr);
    reconsider(node);
    oo_api_accept_node(node);
}

onnxopt_status onnxopt_set_attribute(onnxopt_node *node, const onnxopt_attribute *attribute)
{
    return edit_node(node, set_attribute, (request){.attribute = attribute});
}

static void remove_attribute(void *argument)
{
    const request *r = argument;
    oo_api_require(r->ctx, r->text && !r->node->removed,
                   "an attribute needs a name, and a node that is not removed");
    release_attribute(r->node, r->text);
    oo_remove_attr(r->node, r->text);
    reconsider(r->node);
    oo_api_accept_node(r->node);
}

onnxopt_status onnxopt_remove_attribute(onnxopt_node *node, const char *name)
{
    return edit_node(node, remove_attribute, (request){.text = name});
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
