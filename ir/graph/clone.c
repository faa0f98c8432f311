#include "ir/graph/clone.h"

#include "base/strings.h"
#include "ir/graph/verify.h"

oo_cloner oo_cloner_new(oo_arena *arena)
{
    return (oo_cloner){.values = {.arena = arena}};
}

/* The map holds the map's own arena for "omitted", since NULL there means "not bound". */
void oo_clone_bind(oo_cloner *cloner, const oo_value *original, oo_value *copy)
{
    *oo_map_pointer_slot(&cloner->values, original) = copy ? (void *)copy : cloner->values.arena;
}

oo_value *oo_clone_lookup(const oo_cloner *cloner, oo_value *original)
{
    void *copy = oo_map_get_pointer(&cloner->values, original);
    if (copy == cloner->values.arena)
        return NULL;
    return copy ? copy : original;
}

static oo_info *copy_info(const oo_graph *into, const oo_info *info)
{
    oo_info *copy = OO_NEW(oo_graph_ctx(into)->arena, oo_info);
    *copy = (oo_info){.type = info->type, .notes = info->notes};
    return copy;
}

static oo_value *clone_value(oo_cloner *cloner, const oo_value *original, oo_graph *into)
{
    oo_value *copy = oo_value_new(into, original->name);
    /* A function's declarations may describe just one of its calls. */
    if (original->info && !cloner->function)
        copy->info = copy_info(into, original->info);
    copy->pinned = original->pinned && into->model != original->graph->model;
    oo_clone_bind(cloner, original, copy);
    return copy;
}

const oo_attr *oo_referenced_attr(const oo_node *call, const oo_function *function,
                                  const char *name)
{
    const oo_attr *attr = oo_find_attr(call, name);
    for (int i = 0; !attr && i < function->attr_defaults.count; i++)
        if (oo_same_text(function->attr_defaults.items[i].name, name))
            attr = &function->attr_defaults.items[i];
    return attr;
}

static oo_graph *clone_graph(oo_cloner *cloner, const oo_graph *graph, oo_node *owner);

static void clone_attr(oo_cloner *cloner, oo_attr attr, oo_node *copy)
{
    const oo_node *call = cloner->call;
    if (attr.reference && call) {
        const oo_attr *given = oo_referenced_attr(call, cloner->function, attr.reference);
        if (!given)
            return;
        const char *name = attr.name;
        attr = *given;
        attr.name = name;
        cloner->call = NULL; /* references inside the caller's own graphs are not ours to fill */
    }
    if (attr.kind == OO_ATTR_GRAPH && !attr.reference && attr.graph) {
        attr.graph = clone_graph(cloner, attr.graph, copy);
    } else if (attr.kind == OO_ATTR_GRAPHS && !attr.reference) {
        oo_graph **graphs = OO_NEW_ARRAY(oo_node_ctx(copy)->arena, oo_graph *, attr.count);
        for (int i = 0; i < attr.count; i++)
            graphs[i] = clone_graph(cloner, attr.graphs[i], copy);
        attr.graphs = graphs;
    }
    cloner->call = call;
    oo_set_attr(copy, attr);
}

oo_node *oo_clone_node(oo_cloner *cloner, const oo_node *node, oo_graph *into, oo_node *before)
{
    oo_node *copy =
        oo_node_new(into, node->domain, node->op_type, node->input_count, node->output_count);
    copy->overload = node->overload;
    copy->name = node->name;
    copy->notes = node->notes;
    for (int i = 0; i < node->input_count; i++)
        oo_set_input(copy, i, oo_clone_lookup(cloner, oo_input(node, i)));
    for (int i = 0; i < node->attr_count; i++)
        clone_attr(cloner, node->attrs[i], copy);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            oo_set_output(copy, i, clone_value(cloner, node->outputs[i], into));
    oo_node_insert(into, copy, before);
    if (cloner->function) {
        oo_node_resolve(copy);
    } else { /* the builder may have chosen a version newer than the graph's */
        copy->op = node->op;
        copy->schema = node->schema;
    }
    return copy;
}

static void clone_initializer(const oo_value *original, oo_value *copy)
{
    if (original->initializer)
        oo_set_initializer(copy, original->initializer);
    else if (original->sparse_initializer)
        oo_set_sparse_initializer(copy, original->sparse_initializer);
}

void oo_clone_body(oo_cloner *cloner, const oo_graph *body, oo_graph *into, oo_node *before)
{
    OO_FOR_EACH_INITIALIZER (value, body) {
        if (value->input && oo_clone_lookup(cloner, value) != value)
            continue;
        oo_raise_ir_version(into->model, 4); /* below that it would have to be an input */
        oo_value *copy = clone_value(cloner, value, into);
        clone_initializer(value, copy);
        copy->type = value->type;
    }
    OO_FOR_EACH_NODE (node, body)
        oo_clone_node(cloner, node, into, before);
}

/* A copy with its own inputs and outputs, ready to be an attribute of `owner`. */
static oo_graph *clone_graph(oo_cloner *cloner, const oo_graph *graph, oo_node *owner)
{
    int depth = 1;
    for (const oo_node *outer = owner->graph->owner; outer; outer = outer->graph->owner)
        if (++depth > OO_MAX_NESTING)
            oo_fail_at(owner, OO_ERROR_LIMIT, "graphs would nest deeper than the limit of %d",
                       OO_MAX_NESTING);
    oo_graph *copy = oo_graph_new(owner->graph->model, graph->name);
    copy->owner = owner;
    copy->notes = graph->notes;
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        oo_value *twin = clone_value(cloner, input, copy);
        oo_make_input(twin, input->input->type);
        twin->input->notes = input->input->notes;
        clone_initializer(input, twin);
    }
    oo_clone_body(cloner, graph, copy, NULL);
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        oo_add_output(copy, oo_clone_lookup(cloner, output->use.value), output->info.type)
            ->info.notes = output->info.notes;
    }
    return copy;
}

oo_value *oo_clone_input(const oo_value *input, oo_graph *into)
{
    oo_value *twin = oo_add_input(into, input->name, input->input->type);
    *twin->input = *input->input;
    if (input->info)
        twin->info = copy_info(into, input->info);
    clone_initializer(input, twin);
    return twin;
}

static void copy_graph(const oo_graph *graph, oo_graph *copy)
{
    oo_arena *scratch = oo_arena_open(oo_graph_ctx(copy));
    oo_cloner cloner = oo_cloner_new(scratch);
    copy->name = graph->name;
    copy->notes = graph->notes;
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        oo_value *twin = oo_clone_input(input, copy);
        twin->pinned = input->pinned;
        oo_clone_bind(&cloner, input, twin);
    }
    oo_clone_body(&cloner, graph, copy, NULL);
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        oo_add_output(copy, oo_clone_lookup(&cloner, output->use.value), NULL)->info = output->info;
    }
    oo_arena_close(scratch);
}

static void copy_opsets(oo_ctx *ctx, oo_opsets opsets, oo_opsets *copy)
{
    for (int i = 0; i < opsets.count; i++)
        oo_set_opset(ctx, copy, opsets.items[i].domain, opsets.items[i].version);
}

void oo_clone_function(const oo_function *function, oo_model *into)
{
    oo_function *twin = oo_add_function(into, function->domain, function->name, function->overload);
    twin->attr_names = function->attr_names;
    twin->attr_defaults = function->attr_defaults;
    twin->notes = function->notes;
    copy_opsets(into->ctx, function->opsets, &twin->opsets);
    copy_graph(function->body, twin->body);
}

oo_model *oo_clone_model(const oo_model *model)
{
    oo_model *copy = oo_model_new(model->ctx);
    copy->ir_version = model->ir_version;
    copy->producer_name = model->producer_name;
    copy->producer_version = model->producer_version;
    copy->domain = model->domain;
    copy->model_version = model->model_version;
    copy->has_model_version = model->has_model_version;
    copy->has_signature = model->has_signature;
    copy->file = model->file;
    copy->notes = model->notes;
    copy_opsets(model->ctx, model->opsets, &copy->opsets);
    for (int i = 0; i < model->functions.count; i++)
        oo_clone_function(model->functions.items[i], copy);
    copy_graph(model->graph, copy->graph);
    return copy;
}
