#include "runtime/check/inner_values.h"

#include "ir/graph/edit.h"

void oo_expose(oo_value *value)
{
    if (value && value->producer && !oo_is_graph_output(value))
        oo_add_output(value->graph, value, NULL);
}

void oo_remove_dead_nodes(oo_graph *graph)
{
    OO_FOR_EACH_NODE_REVERSED (node, graph)
        if (oo_node_is_dead(node))
            oo_remove_and_prune(node);
}

oo_map oo_trial_values(oo_arena *arena, oo_trial *trial, const oo_runtime *runtime, oo_model *model)
{
    oo_program *program = oo_program_open(runtime, model);
    oo_map values = oo_index_data(arena, oo_trial_run(arena, trial, program));
    oo_data feeds = oo_trial_feeds(trial, model);
    for (int i = 0; i < feeds.count; i++)
        *oo_map_name_slot(&values, feeds.items[i].name) = &feeds.items[i].datum;
    oo_program_close(program);
    return values;
}
