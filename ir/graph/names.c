#include "ir/graph/edit.h"

typedef struct {
    const void *holder; /* the value or node that has the name */
    int last_suffix;
} claim;

typedef struct {
    oo_arena *scratch;
    oo_map values, nodes;
    oo_values nameless;
    oo_nodes repeated;
} namer;

static claim *claim_of(oo_map *claims, const char *name)
{
    void **slot = oo_map_name_slot(claims, name);
    if (!*slot)
        *slot = OO_NEW(claims->arena, claim);
    return *slot;
}

static const char *unused_name(oo_map *claims, const char *stem, const void *holder)
{
    oo_arena *lasting = oo_arena_ctx(claims->arena)->arena;
    claim *base = claim_of(claims, stem);
    claim *chosen = base;
    const char *name = NULL;
    while (chosen->holder) {
        name = oo_format(lasting, "%s_%d", stem, ++base->last_suffix);
        chosen = claim_of(claims, name);
    }
    chosen->holder = holder;
    return name ? name : oo_strdup(lasting, stem);
}

static bool is_interface(const oo_value *value)
{
    return value->input || value->pinned || oo_is_graph_output(value);
}

/* Outer graphs claim first, and a name that a sibling graph holds is free again. */
static void claim_value(namer *names, oo_value *value)
{
    if (value->name && *value->name) {
        claim *held = claim_of(&names->values, value->name);
        const oo_value *holder = held->holder;
        if (!holder || holder == value || !oo_graph_within(value->graph, holder->graph)) {
            held->holder = value;
            return;
        }
    }
    OO_PUSH(names->scratch, &names->nameless, value);
}

static void claim_defined(namer *names, oo_graph *graph, bool interface)
{
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (!value->input && is_interface(value) == interface)
            claim_value(names, value);
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] && is_interface(node->outputs[i]) == interface)
                claim_value(names, node->outputs[i]);
}

static void claim_graph(oo_graph *graph, void *argument)
{
    namer *names = argument;
    for (int i = 0; i < graph->inputs.count; i++)
        claim_value(names, graph->inputs.items[i]);
    claim_defined(names, graph, true);
    claim_defined(names, graph, false);
    OO_FOR_EACH_NODE (node, graph) {
        if (!node->name || !*node->name)
            continue;
        claim *held = claim_of(&names->nodes, node->name);
        const oo_node *holder = held->holder;
        if (holder && holder->graph == graph)
            OO_PUSH(names->scratch, &names->repeated, node);
        else
            held->holder = node;
    }
}

static const char *stem_of(oo_arena *arena, const oo_value *value)
{
    if (value->name && *value->name)
        return value->name;
    if (!value->producer || !value->producer->op_type || !*value->producer->op_type)
        return value->input ? "input" : "constant";
    char *stem = oo_strdup(arena, value->producer->op_type);
    for (char *c = stem; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c = (char)(*c - 'A' + 'a');
    return stem;
}

static void count_nodes(oo_graph *graph, void *total)
{
    *(int *)total += graph->node_count;
}

static void assign_in_scope(oo_graph *root)
{
    oo_arena *scratch = oo_arena_open(oo_graph_ctx(root));
    namer names = {.scratch = scratch, .values = {.arena = scratch}, .nodes = {.arena = scratch}};
    oo_visit_graphs(root, count_nodes, &names.values.expected);
    names.nodes.expected = names.values.expected;
    oo_visit_graphs(root, claim_graph, &names);
    for (int i = 0; i < names.nameless.count; i++) {
        oo_value *value = names.nameless.items[i];
        value->name = unused_name(&names.values, stem_of(scratch, value), value);
    }
    for (int i = 0; i < names.repeated.count; i++) {
        oo_node *node = names.repeated.items[i];
        node->name = unused_name(&names.nodes, node->name, node);
    }
    oo_arena_close(scratch);
}

void oo_assign_names(oo_model *model)
{
    assign_in_scope(model->graph);
    for (int i = 0; i < model->functions.count; i++)
        assign_in_scope(model->functions.items[i]->body);
}

static void collect_value(oo_map *names, oo_value *value)
{
    if (!value || !value->name)
        return;
    void **slot = oo_map_name_slot(names, value->name);
    if (!*slot)
        *slot = value;
}

static void collect_graph(oo_graph *graph, void *names)
{
    for (int i = 0; i < graph->inputs.count; i++)
        collect_value(names, graph->inputs.items[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        collect_value(names, graph->outputs.items[i]->use.value);
    OO_FOR_EACH_INITIALIZER (value, graph)
        collect_value(names, value);
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            collect_value(names, node->outputs[i]);
}

oo_map oo_collect_names(oo_arena *arena, oo_graph *graph)
{
    oo_map names = {.arena = arena};
    oo_visit_graphs(graph, count_nodes, &names.expected);
    oo_visit_graphs(graph, collect_graph, &names);
    return names;
}

const char *oo_claim_name(oo_map *taken, const char *wanted, oo_value *value)
{
    oo_arena *lasting = oo_arena_ctx(taken->arena)->arena;
    const char *name = oo_strdup(lasting, wanted);
    for (int suffix = 1; oo_map_get_name(taken, name); suffix++)
        name = oo_format(lasting, "%s_%d", wanted, suffix);
    *oo_map_name_slot(taken, name) = value;
    return name;
}
