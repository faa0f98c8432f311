#include "passes/lower/decompose/classical_models.h"

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "passes/lower/decompose/decompose_node.h"
#include "passes/lower/decompose/lowered_imports.h"
#include "passes/manager/rule_groups.h"

typedef struct {
    oo_run *run;
    oo_nodes nodes;
} weight_holders;

static void find_weight_holders(oo_graph *graph, void *user)
{
    weight_holders *found = user;
    OO_FOR_EACH_NODE (node, graph)
        if (oo_has_trait(node, OO_HOLDS_WEIGHTS) &&
            !oo_rules_for(oo_rules_of(found->run, "grad"), node->op)->count)
            OO_PUSH(found->run->scratch, &found->nodes, node);
}

void oo_lower_weight_holders(oo_run *run)
{
    weight_holders found = {.run = run};
    oo_visit_graphs(run->model->graph, find_weight_holders, &found);
    if (!found.nodes.count)
        return;
    oo_opsets imports = oo_imports_of_lowered_domains(run->scratch, run->model);
    for (int i = 0; i < found.nodes.count; i++) {
        oo_infer_model(run->model);
        if (!found.nodes.items[i]->removed)
            oo_decompose_node(run, found.nodes.items[i]);
    }
    oo_drop_unused_imports(run->model, imports);
}

void oo_warn_of_zip_map(oo_run *run)
{
    const oo_graph *graph = run->model->graph;
    const oo_node *zip_map = NULL;
    for (int i = 0; i < graph->outputs.count; i++)
        if (oo_produced_by(graph->outputs.items[i]->use.value, OO_OP_ZipMap))
            zip_map = graph->outputs.items[i]->use.value->producer;
    if (!zip_map)
        return;
    oo_assign_names(run->model);
    oo_buffer options = {.arena = run->scratch};
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_value *value = graph->outputs.items[i]->use.value;
        if (oo_produced_by(value, OO_OP_ZipMap))
            value = oo_input(value->producer, 0);
        oo_appendf(&options, "%soutput=%s", i ? ", " : "", oo_quoted(run->scratch, value->name));
    }
    oo_warn(run->ctx,
            "decompose leaves %s: no standard operator makes maps; to get the scores as a tensor, "
            "begin with extract(%s)",
            oo_node_label(run->scratch, zip_map), oo_buffer_text(&options));
}
