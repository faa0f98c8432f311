#include "passes/autodiff/tape_records.h"

#include "ir/build/channel_layout.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/autodiff/demanded_ranks.h"
#include "passes/autodiff/quantized_levels.h"

enum {
    PAGE_SIZE = 64
};

oo_record *oo_record_of(oo_tape *tape, const oo_value *value)
{
    uint32_t number = value->id / PAGE_SIZE;
    void **page = oo_map_slot(&tape->pages, &number, sizeof number);
    if (!*page)
        *page = OO_NEW_ARRAY(tape->pages.arena, oo_record, PAGE_SIZE);
    return (oo_record *)*page + value->id % PAGE_SIZE;
}

bool oo_tape_varies(oo_tape *tape, const oo_value *value)
{
    return oo_record_of(tape, value)->source != NULL;
}

bool oo_carries_gradient(const oo_value *value)
{
    const oo_type *type = value->type;
    while (type && (type->kind == OO_TYPE_SEQUENCE || type->kind == OO_TYPE_OPTIONAL))
        type = type->element;
    return !type || type->kind == OO_TYPE_UNSET ||
           (type->kind == OO_TYPE_TENSOR && (!type->dtype || oo_dtype_is_float(type->dtype)));
}

oo_values oo_operands_of(oo_arena *arena, const oo_node *node)
{
    oo_values operands = {0};
    oo_values captures = oo_captures(arena, node);
    for (int i = 0; i < node->input_count + captures.count; i++)
        OO_PUSH(arena, &operands,
                i < node->input_count ? oo_input(node, i) : captures.items[i - node->input_count]);
    return operands;
}

const oo_value *oo_source_through(oo_tape *tape, const oo_node *node, int index,
                                  const oo_value *operand)
{
    if (!operand || oo_op_ignores_elements(node->op, index))
        return NULL;
    const oo_value *source = oo_record_of(tape, operand)->source;
    return source && oo_is_index_operand(node, index) && !oo_is_table_lookup(node) ? NULL : source;
}

static void spread_activity(oo_tape *tape, oo_node *node, int lowerings);

static bool is_control_flow(const oo_node *node)
{
    return node->op == OO_OP_If || node->op == OO_OP_Loop || node->op == OO_OP_Scan;
}

/* The watched value behind a body's counterpart of the node's output. */
static const oo_value *source_in_body(oo_tape *tape, const oo_graph *body, int64_t output)
{
    output += body->owner->op == OO_OP_Loop;
    return output < body->outputs.count
               ? oo_record_of(tape, body->outputs.items[output]->use.value)->source
               : NULL;
}

/* Within an iteration, and from each to the next, until no further carried value varies. */
static void spread_into_body(oo_tape *tape, const oo_node *node, const oo_graph *body)
{
    int first = node->op == OO_OP_Loop ? 2 : 0;
    int64_t scanned = oo_get_int(node, "num_scan_inputs", 0);
    for (int i = first; i < body->inputs.count; i++) {
        oo_record *input = oo_record_of(tape, body->inputs.items[i]);
        if (!input->source)
            input->source = oo_source_through(tape, node, i, oo_input(node, i));
    }
    for (bool grew = true; grew;) {
        OO_FOR_EACH_NODE (inner, body)
            spread_activity(tape, inner, 0);
        grew = false;
        for (int i = first; i < body->inputs.count && scanned < body->inputs.count - i; i++) {
            oo_record *input = oo_record_of(tape, body->inputs.items[i]);
            if (input->source)
                continue;
            input->source = source_in_body(tape, body, i - first);
            grew |= input->source != NULL;
        }
    }
}

/* An integer varies only as a level: it was made of a float that varies, or of other levels. */
static const oo_value *source_of_integers(oo_tape *tape, const oo_value *output,
                                          const oo_value *any_source, const oo_value *level_source)
{
    const oo_node *node = output->producer;
    if (!oo_has_level_type(output) || oo_ends_levels(output))
        return NULL;
    if (!is_control_flow(node))
        return oo_makes_levels(node) ? any_source : level_source;
    OO_FOR_EACH_SUBGRAPH (body, node)
        if (source_in_body(tape, body, output->index))
            return any_source;
    return NULL;
}

static void spread_activity(oo_tape *tape, oo_node *node, int lowerings)
{
    if (node->stale)
        oo_infer_node(node);
    if (node->op == OO_OP_Identity && oo_notes_get(node->notes, OO_DETACH_KEY))
        return;
    oo_arena_reset(tape->step_arena);
    oo_values operands = oo_operands_of(tape->step_arena, node);
    const oo_value *any_source = NULL;
    const oo_value *level_source = NULL;
    for (int i = operands.count - 1; i >= 0; i--) {
        const oo_value *source = oo_source_through(tape, node, i, operands.items[i]);
        any_source = source ? source : any_source;
        level_source = source && oo_has_level_type(operands.items[i]) ? source : level_source;
    }
    if (!any_source)
        return;
    if (is_control_flow(node))
        OO_FOR_EACH_SUBGRAPH (body, node)
            spread_into_body(tape, node, body);
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *output = node->outputs[i];
        if (!output)
            continue;
        oo_record *own = oo_record_of(tape, output);
        if (!own->source)
            own->source = oo_carries_gradient(output)
                              ? any_source
                              : source_of_integers(tape, output, any_source, level_source);
        own->lowerings = lowerings;
    }
}

/* On the tape that made the value, which may be captured. */
static oo_record *first_record_of(oo_tape *tape, const oo_value *value)
{
    while (tape->outer && value->graph != tape->b->graph)
        tape = tape->outer;
    return oo_record_of(tape, value);
}

static bool is_fed(oo_tape *tape, const oo_value *value)
{
    return value && (oo_is_fed_input(value) || first_record_of(tape, value)->is_fed);
}

oo_hazard oo_hazard_of(oo_tape *tape, const oo_value *value)
{
    if (!value)
        return OO_HAZARD_NONE;
    oo_record *own = first_record_of(tape, value);
    if (!own->knows_hazard && !own->hazard)
        own->hazard = oo_hazard_of_value(value);
    own->knows_hazard = true;
    return own->hazard;
}

/* Puts a Reshape that changes nothing, but has a known rank, before each input that lacks one. */
static void state_ranks(oo_tape *tape, oo_node *node, int lowerings)
{
    for (int i = 0; i < node->input_count; i++) {
        oo_value *input = oo_input(node, i);
        if (!oo_dtype_of(input) || oo_rank(input) >= 0 || oo_demanded_rank(node, i) < 0)
            continue;
        oo_builder before = oo_builder_new(tape->b->scratch, node->graph, node);
        oo_value *ranked = oo_build_ranked(&before, input, oo_demanded_rank(node, i));
        oo_set_input(node, i, ranked);
        oo_builder_commit(&before);
        oo_step_forward(tape, ranked->producer, lowerings);
    }
}

void oo_step_forward(oo_tape *tape, oo_node *node, int lowerings)
{
    spread_activity(tape, node, lowerings);
    if (oo_result(node, 0) && oo_tape_varies(tape, node->outputs[0]))
        state_ranks(tape, node, lowerings);
    if (node->stale)
        oo_infer_node(node);
    oo_hazard operands = OO_HAZARD_NONE;
    bool fed = false;
    for (int i = 0; i < node->input_count; i++) {
        if (oo_op_ignores_elements(node->op, i))
            continue;
        operands |= oo_hazard_of(tape, oo_input(node, i));
        fed = fed || is_fed(tape, oo_input(node, i));
    }
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *output = node->outputs[i];
        if (!output)
            continue;
        oo_record *own = oo_record_of(tape, output);
        own->is_fed = fed;
        if (oo_carries_gradient(output))
            own->hazard = oo_hazard_of_results(node, operands, oo_tape_varies(tape, output),
                                               is_fed(tape, oo_input(node, 0)));
    }
}
