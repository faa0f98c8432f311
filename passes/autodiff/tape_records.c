#include "passes/autodiff/tape_records.h"

#include "ir/build/channel_layout.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/autodiff/demanded_ranks.h"
#include "passes/autodiff/gradient_flow.h"

static oo_records blank_records(oo_arena *arena, const oo_graph *graph, oo_activity *fed)
{
    return (oo_records){.arena = arena,
                        .graph = graph,
                        .varying = oo_activity_new(arena, &oo_by_gradient),
                        .fed = fed,
                        .table = oo_id_table_new(arena, sizeof(oo_record))};
}

oo_records oo_records_new(oo_arena *arena, const oo_graph *graph)
{
    oo_activity *fed = oo_activity_new(arena, &oo_by_elements);
    for (int i = 0; i < graph->inputs.count; i++)
        if (oo_is_fed_input(graph->inputs.items[i]))
            oo_activity_add_source(fed, graph->inputs.items[i]);
    return blank_records(arena, graph, fed);
}

oo_records oo_records_for_rule(const oo_records *caller, const oo_graph *graph)
{
    return blank_records(caller->arena, graph, caller->fed);
}

oo_record *oo_record_of(oo_records *records, const oo_value *value)
{
    return oo_id_record(&records->table, value->id);
}

/* On the tape that made the value, which may be captured. */
static oo_record *first_record_of(oo_records *records, const oo_value *value)
{
    while (records->outer && value->graph != records->graph)
        records = records->outer;
    return oo_record_of(records, value);
}

oo_hazard oo_hazard_of(oo_records *records, const oo_value *value)
{
    if (!value)
        return OO_HAZARD_NONE;
    oo_record *own = first_record_of(records, value);
    if (!own->knows_hazard && !own->hazard)
        own->hazard = oo_hazard_of_value(value);
    own->knows_hazard = true;
    return own->hazard;
}

/* Puts a Reshape that changes nothing, but has a known rank, before each input that lacks one. */
static void state_ranks(oo_records *records, oo_node *node, int lowerings)
{
    for (int i = 0; i < node->input_count; i++) {
        oo_value *input = oo_input(node, i);
        if (!oo_dtype_of(input) || oo_rank(input) >= 0 || oo_demanded_rank(node, i) < 0)
            continue;
        oo_builder before = oo_builder_new(records->arena, node->graph, node);
        oo_value *ranked = oo_build_ranked(&before, input, oo_demanded_rank(node, i));
        oo_set_input(node, i, ranked);
        oo_builder_commit(&before);
        oo_step_forward(records, ranked->producer, lowerings);
    }
}

void oo_step_forward(oo_records *records, oo_node *node, int lowerings)
{
    if (node->stale)
        oo_infer_node(node);
    oo_activity_step(records->varying, node);
    if (oo_activity_origin(records->varying, oo_result(node, 0)))
        state_ranks(records, node, lowerings);
    if (node->stale)
        oo_infer_node(node);
    oo_activity_step(records->fed, node);
    oo_hazard operands = OO_HAZARD_NONE;
    for (int i = 0; i < node->input_count; i++)
        if (!oo_ignores_elements(node, i))
            operands |= oo_hazard_of(records, oo_input(node, i));
    bool steered = oo_activity_origin(records->fed, oo_input(node, 0));
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *output = node->outputs[i];
        if (!output)
            continue;
        oo_record *own = oo_record_of(records, output);
        own->lowerings = lowerings;
        if (oo_carries_gradient(output))
            own->hazard = oo_hazard_of_results(
                node, operands, oo_activity_origin(records->varying, output), steered);
    }
}
