/* For a runtime that calls an input, and a node without a name, after its value. */
#include "ir/graph/edit.h"
#include "passes/lower/legalize/legalizer.h"

static bool has_name(const oo_node *node)
{
    return node->name && *node->name;
}

static bool lends_name(const oo_value *value)
{
    return value && (!value->producer || !has_name(value->producer));
}

static void claim_node_names(oo_graph *graph, void *taken)
{
    OO_FOR_EACH_NODE (node, graph)
        if (has_name(node) && !oo_map_get_name(taken, node->name))
            *oo_map_name_slot(taken, node->name) = node;
}

typedef struct {
    oo_map values, taken;
} names;

static void rename_namesakes(oo_graph *graph, void *user)
{
    names *n = user;
    OO_FOR_EACH_NODE (node, graph) {
        oo_value *namesake = has_name(node) ? oo_map_get_name(&n->values, node->name) : NULL;
        if (!lends_name(namesake))
            continue;
        node->name = oo_claim_name(&n->taken, node->name, namesake);
        graph->model->edits++;
    }
}

void oo_name_nodes_apart(oo_run *run)
{
    oo_graph *graph = run->model->graph;
    oo_assign_names(run->model);
    names n = {oo_collect_names(run->scratch, graph), oo_collect_names(run->scratch, graph)};
    oo_visit_graphs(graph, claim_node_names, &n.taken);
    oo_visit_graphs(graph, rename_namesakes, &n);
}
