#include "ir/graph/edit.h"

#include "ir/graph/operand.h"

static bool must_keep_name(const oo_value *value)
{
    return oo_is_graph_output(value) || value->pinned;
}

bool oo_replaces_freely(const oo_value *old, const oo_value *fresh)
{
    if (!must_keep_name(old))
        return true;
    if (fresh->graph != old->graph || must_keep_name(fresh))
        return false;
    /* A weight keeps its own name, and runtimes want a subgraph's outputs made by its nodes. */
    return fresh->producer || (!fresh->name && !fresh->input && !fresh->graph->owner);
}

bool oo_is_copied_by_cast(const oo_value *value)
{
    return value->type && oo_dtype_straddles_bytes(value->type->dtype);
}

bool oo_is_plain_copy(const oo_node *node)
{
    if (node->op != OO_OP_Cast)
        return node->op == OO_OP_Identity;
    const oo_value *x = oo_input(node, 0);
    return oo_is_copied_by_cast(x) && oo_get_int(node, "to", 0) == x->type->dtype;
}

static oo_value *copy_at_end(oo_graph *graph, oo_value *value)
{
    bool casts = oo_is_copied_by_cast(value);
    oo_node *identity = oo_node_new(graph, NULL, casts ? "Cast" : "Identity", 1, 1);
    if (casts)
        oo_set_attr(identity, oo_attr_int("to", value->type->dtype));
    oo_set_input(identity, 0, value);
    oo_value *copy = oo_ensure_output(identity, 0);
    copy->type = value->type;
    oo_node_insert(graph, identity, NULL);
    if (!oo_graph_opset(graph))
        oo_set_opset(oo_graph_ctx(graph), oo_graph_opsets(graph), "", 1);
    oo_node_resolve(identity);
    return copy;
}

void oo_replace_value(oo_value *old, oo_value *fresh)
{
    if (old == fresh)
        return;
    oo_value *heir = oo_replaces_freely(old, fresh) ? fresh : copy_at_end(old->graph, fresh);
    if (must_keep_name(old) || (!heir->name && !old->input)) {
        heir->name = old->name;
        heir->pinned = old->pinned;
        if (!heir->info)
            heir->info = old->info;
        old->name = NULL;
        old->pinned = false;
        old->info = NULL;
    }
    OO_FOR_EACH_USE (use, old) {
        /* A subgraph that returns it reads it before the end, where the heir may stand. */
        bool is_own_output = !use->node && ((const oo_output *)use)->graph == old->graph;
        oo_redirect_use(use, is_own_output ? heir : fresh);
    }
}

void oo_replace_node(oo_node *node, oo_value *const *results, int count)
{
    for (int i = 0; i < count; i++)
        if (results[i] && oo_result(node, i))
            oo_replace_value(node->outputs[i], results[i]);
    oo_remove_and_prune(node);
}

bool oo_node_is_dead(const oo_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && (node->outputs[i]->uses || node->outputs[i]->pinned))
            return false;
    return node->output_count > 0; /* a node without outputs is there for its effect */
}

static void remove_unused_initializer(oo_value *value)
{
    if (value->input && value->graph->model->ir_version >= 4)
        return;
    if (value->input)
        oo_remove_input(value);
    oo_set_initializer(value, NULL);
}

/* The producer, if it can go as well. */
static oo_node *release(oo_value *value)
{
    if (!value || value->uses || value->pinned)
        return NULL;
    if (value->initializer || value->sparse_initializer)
        remove_unused_initializer(value);
    oo_node *producer = value->producer;
    return producer && !producer->removed && oo_node_is_dead(producer) ? producer : NULL;
}

void oo_remove_and_prune(oo_node *node)
{
    oo_arena *scratch = oo_arena_open(oo_node_ctx(node));
    oo_nodes dead = {0};
    OO_PUSH(scratch, &dead, node);
    while (dead.count) {
        node = dead.items[--dead.count];
        if (node->removed)
            continue;
        oo_values captures = oo_captures(scratch, node);
        oo_node_remove(node);
        for (int i = 0; i < node->input_count + captures.count; i++) {
            oo_node *producer = release(
                i < node->input_count ? oo_input(node, i) : captures.items[i - node->input_count]);
            if (producer)
                OO_PUSH(scratch, &dead, producer);
        }
    }
    oo_arena_close(scratch);
}

void oo_prune_value(oo_value *value)
{
    oo_node *producer = release(value);
    if (producer)
        oo_remove_and_prune(producer);
}
