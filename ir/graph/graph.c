#include "ir/graph/graph.h"

#include <string.h>

enum {
    MOST_ATTRS = 256 /* adding one copies the others */
};

oo_graph *oo_graph_new(oo_model *model, const char *name)
{
    oo_graph *graph = OO_NEW(model->ctx->arena, oo_graph);
    graph->model = model;
    graph->name = name;
    return graph;
}

oo_ctx *oo_graph_ctx(const oo_graph *graph)
{
    return graph->model->ctx;
}

oo_ctx *oo_node_ctx(const oo_node *node)
{
    return oo_graph_ctx(node->graph);
}

static oo_arena *arena_of(const oo_graph *graph)
{
    return oo_graph_ctx(graph)->arena;
}

oo_graph *oo_graph_parent(const oo_graph *graph)
{
    return graph->owner ? graph->owner->graph : NULL;
}

oo_function *oo_graph_function(const oo_graph *graph)
{
    while (graph->owner)
        graph = graph->owner->graph;
    return graph->function;
}

bool oo_graph_within(const oo_graph *inner, const oo_graph *outer)
{
    while (inner && inner != outer)
        inner = oo_graph_parent(inner);
    return inner != NULL;
}

static void make_stale_outwards(oo_node *node)
{
    for (; node; node = node->graph->owner)
        oo_make_stale(node);
}

static void graph_changed(oo_graph *graph)
{
    graph->model->edits++;
    make_stale_outwards(graph->owner);
}

static void node_changed(oo_node *node)
{
    oo_make_stale(node);
    graph_changed(node->graph);
}

/* Uses. */

static void link_use(oo_use *use, oo_value *value)
{
    use->value = value;
    if (!value)
        return;
    use->previous = NULL;
    use->next = value->uses;
    if (use->next)
        use->next->previous = use;
    value->uses = use;
    value->use_count++;
    value->output_uses += !use->node;
}

/* Leaves `value` set, for those who inspect a removed node. */
static void unlink_use(oo_use *use)
{
    oo_value *value = use->value;
    if (!value)
        return;
    *(use->previous ? &use->previous->next : &value->uses) = use->next;
    if (use->next)
        use->next->previous = use->previous;
    value->use_count--;
    value->output_uses -= !use->node;
}

void oo_redirect_use(oo_use *use, oo_value *value)
{
    if (use->value == value)
        return;
    unlink_use(use);
    link_use(use, value);
    if (use->node)
        node_changed(use->node);
    else
        graph_changed(((oo_output *)use)->graph);
}

void oo_touch_users(oo_value *value)
{
    OO_FOR_EACH_USE (use, value)
        make_stale_outwards(use->node ? use->node : ((oo_output *)use)->graph->owner);
}

bool oo_is_graph_output(const oo_value *value)
{
    return value->output_uses > 0;
}

oo_node *oo_produced_by(const oo_value *value, oo_op op)
{
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}

/* Inputs, outputs and initializers. */

oo_value *oo_value_new(oo_graph *graph, const char *name)
{
    oo_value *value = OO_NEW(graph->model->value_arena, oo_value);
    value->name = name;
    value->graph = graph;
    value->id = graph->model->value_count++;
    return value;
}

oo_info *oo_ensure_info(oo_value *value)
{
    if (!value->info)
        value->info = OO_NEW(arena_of(value->graph), oo_info);
    return value->info;
}

oo_value *oo_add_input(oo_graph *graph, const char *name, const oo_type *type)
{
    oo_value *value = oo_value_new(graph, name);
    oo_make_input(value, type);
    return value;
}

/* What was known of it rested on its being a constant, or on its not being one. */
static void source_changed(oo_value *value)
{
    value->known = NULL;
    value->contents = NULL;
    oo_touch_users(value);
    graph_changed(value->graph);
}

void oo_make_input(oo_value *value, const oo_type *type)
{
    if (!value->input) {
        value->input = OO_NEW(arena_of(value->graph), oo_info);
        OO_PUSH(arena_of(value->graph), &value->graph->inputs, value);
    }
    value->input->type = type;
    source_changed(value);
}

void oo_remove_input(oo_value *value)
{
    oo_values *inputs = &value->graph->inputs;
    int at = inputs->count - 1;
    while (inputs->items[at] != value)
        at--;
    inputs->count--;
    memmove(&inputs->items[at], &inputs->items[at + 1], (inputs->count - at) * sizeof(oo_value *));
    value->input = NULL;
    source_changed(value);
}

oo_output *oo_add_output(oo_graph *graph, oo_value *value, const oo_type *type)
{
    oo_output *output = OO_NEW(arena_of(graph), oo_output);
    output->graph = graph;
    output->info.type = type;
    link_use(&output->use, value);
    OO_PUSH(arena_of(graph), &graph->outputs, output);
    graph_changed(graph);
    return output;
}

void oo_remove_output(oo_graph *graph, int index)
{
    oo_output **outputs = graph->outputs.items;
    unlink_use(&outputs[index]->use);
    graph->outputs.count--;
    memmove(&outputs[index], &outputs[index + 1],
            (graph->outputs.count - index) * sizeof(oo_output *));
    graph_changed(graph);
}

static void store_initializer(oo_value *value, const oo_tensor *tensor, const oo_sparse *sparse)
{
    oo_graph *graph = value->graph;
    bool was_listed = value->initializer || value->sparse_initializer;
    if (!was_listed && (tensor || sparse)) {
        value->previous_initializer = graph->last_initializer;
        value->next_initializer = NULL;
        *(graph->last_initializer ? &graph->last_initializer->next_initializer
                                  : &graph->first_initializer) = value;
        graph->last_initializer = value;
    } else if (was_listed && !tensor && !sparse) {
        oo_value *previous = value->previous_initializer;
        oo_value *next = value->next_initializer;
        *(previous ? &previous->next_initializer : &graph->first_initializer) = next;
        *(next ? &next->previous_initializer : &graph->last_initializer) = previous;
    }
    value->initializer = tensor;
    value->sparse_initializer = sparse;
    source_changed(value);
}

void oo_set_initializer(oo_value *value, const oo_tensor *tensor)
{
    store_initializer(value, tensor, NULL);
}

void oo_set_sparse_initializer(oo_value *value, const oo_sparse *sparse)
{
    store_initializer(value, NULL, sparse);
}

oo_value *oo_add_initializer(oo_graph *graph, const char *name, const oo_tensor *tensor)
{
    oo_value *value = oo_value_new(graph, name);
    oo_set_initializer(value, tensor);
    value->type = oo_type_of_tensor(oo_graph_ctx(graph), tensor);
    if (graph->model->ir_version < 4)
        oo_make_input(value, value->type);
    return value;
}

/* Nodes. */

static oo_use *new_inputs(oo_node *node, int count)
{
    oo_use *inputs = OO_NEW_ARRAY(node->graph->model->value_arena, oo_use, count);
    for (int i = 0; i < count; i++)
        inputs[i].node = node;
    return inputs;
}

oo_node *oo_node_new(oo_graph *graph, const char *domain, const char *op_type, int input_count,
                     int output_count)
{
    oo_node *node = OO_NEW(graph->model->node_arena, oo_node);
    node->graph = graph;
    node->domain = domain;
    node->op_type = op_type;
    node->inputs = new_inputs(node, input_count);
    node->input_count = input_count;
    node->outputs = OO_NEW_ARRAY(graph->model->value_arena, oo_value *, output_count);
    node->output_count = output_count;
    node->id = graph->model->node_count++;
    node->stale = true;
    return node;
}

static bool is_listed(const oo_node *node)
{
    return !node->removed && (node->previous || node->graph->first == node);
}

static void unlist(oo_node *node)
{
    oo_graph *graph = node->graph;
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    graph->node_count--;
}

void oo_node_insert(oo_graph *graph, oo_node *node, oo_node *before)
{
    if (is_listed(node))
        unlist(node);
    node->graph = graph;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->graph = graph;
    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
    graph->node_count++;
    graph->may_nest |= node->has_subgraphs;
    node_changed(node);
}

static void release_uses(oo_node *node)
{
    node->removed = true;
    for (int i = 0; i < node->input_count; i++)
        unlink_use(&node->inputs[i]);
    OO_FOR_EACH_SUBGRAPH (subgraph, node) {
        if (subgraph->owner != node) /* another node has taken it over */
            continue;
        for (int i = 0; i < subgraph->outputs.count; i++)
            unlink_use(&subgraph->outputs.items[i]->use);
        for (oo_node *inner = subgraph->first; inner; inner = inner->next)
            release_uses(inner);
    }
}

void oo_node_remove(oo_node *node)
{
    if (node->removed)
        return;
    if (is_listed(node))
        unlist(node);
    release_uses(node);
    graph_changed(node->graph);
}

void oo_set_input(oo_node *node, int index, oo_value *value)
{
    if (index >= node->input_count) {
        if (!value)
            return;
        oo_use *inputs = new_inputs(node, index + 1);
        for (int i = 0; i < node->input_count; i++) {
            unlink_use(&node->inputs[i]);
            link_use(&inputs[i], node->inputs[i].value);
        }
        node->inputs = inputs;
        node->input_count = index + 1;
    }
    oo_redirect_use(&node->inputs[index], value);
}

void oo_set_output(oo_node *node, int index, oo_value *value)
{
    if (index >= node->output_count) {
        oo_value **outputs = OO_NEW_ARRAY(arena_of(node->graph), oo_value *, index + 1);
        memcpy(outputs, node->outputs, node->output_count * sizeof(oo_value *));
        node->outputs = outputs;
        node->output_count = index + 1;
    }
    node->outputs[index] = value;
    if (value) {
        value->producer = node;
        value->index = index;
        value->graph = node->graph;
    }
    node_changed(node);
}

oo_value *oo_ensure_output(oo_node *node, int index)
{
    if (!oo_result(node, index))
        oo_set_output(node, index, oo_value_new(node->graph, NULL));
    return node->outputs[index];
}

void oo_node_trim(oo_node *node)
{
    while (node->input_count && !node->inputs[node->input_count - 1].value)
        node->input_count--;
    while (node->output_count && !node->outputs[node->output_count - 1])
        node->output_count--;
}

const oo_attr *oo_find_attr(const oo_node *node, const char *name)
{
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].name && strcmp(node->attrs[i].name, name) == 0)
            return &node->attrs[i];
    return NULL;
}

const char *oo_node_handle(const oo_node *node)
{
    if (node->name && *node->name)
        return node->name;
    return oo_result(node, 0) ? node->outputs[0]->name : NULL;
}

static int graph_count(const oo_attr *attr)
{
    if (attr->reference)
        return 0;
    if (attr->kind == OO_ATTR_GRAPH)
        return attr->graph != NULL;
    return attr->kind == OO_ATTR_GRAPHS ? attr->count : 0;
}

static oo_graph *graph_at(const oo_attr *attr, int index)
{
    return attr->kind == OO_ATTR_GRAPH ? attr->graph : attr->graphs[index];
}

oo_graph *oo_subgraph(const oo_node *node, int index)
{
    for (int i = 0; i < node->attr_count; i++) {
        int count = graph_count(&node->attrs[i]);
        if (index < count)
            return graph_at(&node->attrs[i], index);
        index -= count;
    }
    return NULL;
}

void oo_set_attr(oo_node *node, oo_attr attr)
{
    oo_arena *arena = arena_of(node->graph);
    const oo_attr *existing = oo_find_attr(node, attr.name);
    int at = existing ? (int)(existing - node->attrs) : node->attr_count;
    if (!existing) {
        if (at >= MOST_ATTRS)
            oo_fail(oo_node_ctx(node), OO_ERROR_LIMIT,
                    "a node has more attributes than the limit of %d", MOST_ATTRS);
        oo_attr *attrs = OO_NEW_ARRAY(arena, oo_attr, node->attr_count + 1);
        for (int i = 0; i < node->attr_count; i++)
            attrs[i] = node->attrs[i];
        node->attrs = attrs;
        node->attr_count++;
    }
    node->attrs[at] = oo_attr_copy(arena, attr);
    for (int i = 0; i < graph_count(&attr); i++) {
        graph_at(&attr, i)->owner = node;
        node->has_subgraphs = node->graph->may_nest = true;
    }
    node_changed(node);
}

void oo_remove_attr(oo_node *node, const char *name)
{
    const oo_attr *attr = oo_find_attr(node, name);
    if (!attr)
        return;
    int at = (int)(attr - node->attrs);
    node->attr_count--;
    memmove(&node->attrs[at], &node->attrs[at + 1], (node->attr_count - at) * sizeof *attr);
    node_changed(node);
}
