#include "passes/autodiff/tape_records.h"

#include "ir/build/channel_layout.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/autodiff/demanded_ranks.h"
#include "passes/autodiff/gradient_flow.h"

/* After this many sweeps of a loop's body, each carried value takes the hazards of all of them. A
 * chain of carried values would otherwise take a sweep for each link. */
enum {
    MOST_EXACT_SWEEPS = 4
};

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
    while (records->outer && !oo_graph_within(value->graph, records->graph))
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

void oo_record_stand_in(oo_records *records, const oo_value *value, const oo_value *original)
{
    oo_record_of(records, value)->hazard = oo_hazard_of(records, original);
    if (oo_activity_origin(records->fed, original))
        oo_activity_add_source(records->fed, value);
}

/* Whether the value had less before. */
static bool add_hazard(oo_records *records, const oo_value *value, oo_hazard hazard)
{
    if (!value || !oo_carries_gradient(value))
        return false;
    oo_record *own = oo_record_of(records, value);
    bool is_new = hazard & ~own->hazard;
    own->hazard |= hazard;
    return is_new;
}

/* Of what the subgraph gives for its node's result of that index. */
static oo_hazard hazard_of_body_result(oo_records *records, const oo_graph *body, int index)
{
    int output = oo_wiring_of(body).first_output + index;
    return output < body->outputs.count
               ? oo_hazard_of(records, body->outputs.items[output]->use.value)
               : OO_HAZARD_NONE;
}

/* Hands the hazards on to the next iteration. Returns whether that has any new ones. */
static bool carry_hazards(oo_records *records, const oo_graph *body, bool pools)
{
    oo_wiring wires = oo_wiring_of(body);
    oo_hazard pooled = OO_HAZARD_NONE;
    for (int i = 0; pools && i < wires.carried; i++)
        pooled |= hazard_of_body_result(records, body, i);
    bool any_new = false;
    for (int i = 0; i < wires.carried; i++)
        any_new |= add_hazard(records, body->inputs.items[wires.first_input + i],
                              pooled | hazard_of_body_result(records, body, i));
    return any_new;
}

static void record_hazards(oo_records *records, const oo_node *node);

static void record_hazards_in_body(oo_records *records, const oo_graph *body)
{
    const oo_node *owner = body->owner;
    for (int i = oo_wiring_of(body).first_input; i < body->inputs.count; i++)
        add_hazard(records, body->inputs.items[i], oo_hazard_of(records, oo_input(owner, i)));
    int sweeps = 0;
    do {
        OO_FOR_EACH_NODE (node, body)
            record_hazards(records, node);
    } while (carry_hazards(records, body, ++sweeps >= MOST_EXACT_SWEEPS));
    for (int i = 0; i < owner->output_count; i++)
        add_hazard(records, owner->outputs[i], hazard_of_body_result(records, body, i));
}

/* Of its results, and of the values in its subgraphs. */
static void record_hazards(oo_records *records, const oo_node *node)
{
    oo_hazard operands = OO_HAZARD_NONE;
    for (int i = 0; i < node->input_count; i++)
        if (!oo_ignores_elements(node, i))
            operands |= oo_hazard_of(records, oo_input(node, i));
    bool steered = oo_activity_origin(records->fed, oo_input(node, 0));
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *output = node->outputs[i];
        if (output && oo_carries_gradient(output))
            add_hazard(records, output,
                       oo_hazard_of_results(node, operands,
                                            oo_activity_origin(records->varying, output), steered));
    }
    if (oo_has_known_bodies(node))
        OO_FOR_EACH_SUBGRAPH (body, node)
            record_hazards_in_body(records, body);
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
    record_hazards(records, node);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            oo_record_of(records, node->outputs[i])->lowerings = lowerings;
}
