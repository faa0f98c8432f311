#include "passes/analysis/activity.h"

#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "passes/analysis/id_table.h"

oo_values oo_operands_of(oo_arena *arena, const oo_node *node)
{
    oo_values operands = {0};
    oo_values captures = oo_captures(arena, node);
    for (int i = 0; i < node->input_count + captures.count; i++)
        OO_PUSH(arena, &operands,
                i < node->input_count ? oo_input(node, i) : captures.items[i - node->input_count]);
    return operands;
}

bool oo_carries_gradient(const oo_value *value)
{
    const oo_type *type = value->type;
    while (type && (type->kind == OO_TYPE_SEQUENCE || type->kind == OO_TYPE_OPTIONAL))
        type = type->element;
    return !type || type->kind == OO_TYPE_UNSET ||
           (type->kind == OO_TYPE_TENSOR && (!type->dtype || oo_dtype_is_float(type->dtype)));
}

/* Kinds of dependence. */

static oo_passage always_enters(const oo_node *node, int index, const oo_value *operand)
{
    (void)node, (void)index, (void)operand;
    return OO_PASSAGE_OPEN;
}

static oo_passage elements_enter(const oo_node *node, int index, const oo_value *operand)
{
    (void)operand;
    if (index >= node->input_count)
        return OO_PASSAGE_SUBGRAPHS;
    return oo_ignores_elements(node, index) ? OO_PASSAGE_CLOSED : OO_PASSAGE_OPEN;
}

static oo_passage always_leaves(const oo_value *result)
{
    (void)result;
    return OO_PASSAGE_OPEN;
}

const oo_dependence oo_by_any_use = {always_enters, always_leaves};
const oo_dependence oo_by_elements = {elements_enter, always_leaves};

/* How a subgraph is joined to its node. */

bool oo_has_known_bodies(const oo_node *node)
{
    return node->op == OO_OP_If || node->op == OO_OP_Loop ||
           (node->op == OO_OP_Scan && !oo_has_old_meaning(node));
}

oo_wiring oo_wiring_of(const oo_graph *subgraph)
{
    const oo_node *owner = subgraph->owner;
    if (owner->op == OO_OP_Loop)
        return (oo_wiring){
            .first_input = 2, .first_output = 1, .carried = subgraph->inputs.count - 2};
    int64_t scanned = owner->op == OO_OP_Scan ? oo_get_int(owner, "num_scan_inputs", 0) : 0;
    return (oo_wiring){.carried = scanned > 0 ? subgraph->inputs.count - scanned : 0};
}

/* What both directions keep. */

/* The first origin that has come to a node by each kind of passage. */
typedef struct {
    const oo_value *any, *of_levels;
    const oo_value *of_subgraphs; /* backwards: the one that its subgraphs were opened for */
} arrivals;

struct oo_activity {
    oo_arena *arena;
    const oo_dependence *kind;
    oo_id_table origins;              /* by value */
    oo_id_table arrivals;             /* by node */
    oo_map positions;                 /* of the subgraphs' inputs and outputs, in their lists */
    OO_VEC(const oo_value *) pending; /* active, and not yet followed */

    /* Forwards. Most nodes are met once, so this one's arrivals stay out of the table. */
    const oo_node *stepped;
    arrivals at_stepped;
    /* Backwards. */
    const oo_graph *scope;
    oo_activity *among;
};

oo_activity *oo_activity_new(oo_arena *arena, const oo_dependence *kind)
{
    oo_activity *activity = OO_NEW(arena, oo_activity);
    *activity = (oo_activity){.arena = arena,
                              .kind = kind,
                              .origins = oo_id_table_new(arena, sizeof(const oo_value *)),
                              .arrivals = oo_id_table_new(arena, sizeof(arrivals)),
                              .positions = {.arena = arena}};
    return activity;
}

static const oo_value **origin_of(oo_activity *activity, const oo_value *value)
{
    return oo_id_record(&activity->origins, value->id);
}

const oo_value *oo_activity_origin(oo_activity *activity, const oo_value *value)
{
    return value ? *origin_of(activity, value) : NULL;
}

bool oo_activity_enters(oo_activity *activity, const oo_node *node, int index,
                        const oo_value *operand)
{
    return oo_activity_origin(activity, operand) &&
           activity->kind->enters(node, index, operand) != OO_PASSAGE_CLOSED;
}

bool oo_activity_has_result(oo_activity *activity, const oo_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (oo_activity_origin(activity, node->outputs[i]))
            return true;
    return false;
}

static arrivals *arrivals_at(oo_activity *activity, const oo_node *node)
{
    return node == activity->stepped ? &activity->at_stepped
                                     : oo_id_record(&activity->arrivals, node->id);
}

static void note_position(oo_activity *activity, const void *port, int position)
{
    *oo_map_pointer_slot(&activity->positions, port) =
        oo_memdup(activity->arena, &position, sizeof position);
}

/* The first question about a list answers those about all its entries. */
static int input_position(oo_activity *activity, const oo_value *input)
{
    if (!oo_map_get_pointer(&activity->positions, input))
        for (int i = 0; i < input->graph->inputs.count; i++)
            note_position(activity, input->graph->inputs.items[i], i);
    return *(const int *)oo_map_get_pointer(&activity->positions, input);
}

static int output_position(oo_activity *activity, const oo_output *output)
{
    if (!oo_map_get_pointer(&activity->positions, output))
        for (int i = 0; i < output->graph->outputs.count; i++)
            note_position(activity, output->graph->outputs.items[i], i);
    return *(const int *)oo_map_get_pointer(&activity->positions, output);
}

/* Whether the place was empty, and now is not. */
static bool fill(const oo_value **place, const oo_value *origin)
{
    if (*place || !origin)
        return false;
    *place = origin;
    return true;
}

/* Forwards. The caller steps over one graph. Within a node's subgraphs, what becomes active is
 * followed along its uses, so that a loop's body is not swept again for each carried value. */

void oo_activity_add_source(oo_activity *activity, const oo_value *source)
{
    *origin_of(activity, source) = source;
}

static void mark_dependent(oo_activity *activity, const oo_value *value, const oo_value *source)
{
    if (fill(origin_of(activity, value), source) && value->graph != activity->stepped->graph)
        OO_PUSH(activity->arena, &activity->pending, value);
}

static void mark_results(oo_activity *activity, const oo_node *node, arrivals sources)
{
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *result = node->outputs[i];
        oo_passage way_out = result ? activity->kind->leaves(result) : OO_PASSAGE_CLOSED;
        if (way_out == OO_PASSAGE_OPEN || way_out == OO_PASSAGE_LEVELS)
            mark_dependent(activity, result,
                           way_out == OO_PASSAGE_OPEN ? sources.any : sources.of_levels);
    }
}

static void arrive_at_node(oo_activity *activity, const oo_node *node, oo_passage way_in,
                           const oo_value *source)
{
    arrivals *sources = arrivals_at(activity, node);
    bool is_first = fill(&sources->any, source);
    bool is_first_level = way_in == OO_PASSAGE_LEVELS && fill(&sources->of_levels, source);
    if (is_first || is_first_level)
        mark_results(activity, node, *sources);
    if (!is_first || !node->has_subgraphs || oo_has_known_bodies(node))
        return;
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        for (int i = 0; i < subgraph->inputs.count; i++)
            mark_dependent(activity, subgraph->inputs.items[i], source);
}

static void mark_body_result(oo_activity *activity, const oo_node *node, int index,
                             const oo_value *source)
{
    const oo_value *result = oo_result(node, index);
    const oo_value *first = arrivals_at(activity, node)->any;
    if (result && activity->kind->leaves(result) != OO_PASSAGE_CLOSED)
        mark_dependent(activity, result, first ? first : source);
}

static void enter_body(oo_activity *activity, const oo_graph *body, int index,
                       const oo_value *source)
{
    oo_wiring wires = oo_wiring_of(body);
    if (index < wires.first_input || index >= body->inputs.count)
        return;
    mark_dependent(activity, body->inputs.items[index], source);
    if (index - wires.first_input < wires.carried) /* there may be no iteration */
        mark_body_result(activity, body->owner, index - wires.first_input, source);
}

static void enter_node(oo_activity *activity, const oo_node *node, int index,
                       const oo_value *operand, const oo_value *source)
{
    oo_passage way_in = activity->kind->enters(node, index, operand);
    if (way_in == OO_PASSAGE_CLOSED)
        return;
    if (way_in != OO_PASSAGE_SUBGRAPHS)
        arrive_at_node(activity, node, way_in, source);
    if (index < node->input_count)
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            enter_body(activity, subgraph, index, source);
}

static void leave_subgraph(oo_activity *activity, const oo_output *output, const oo_value *source)
{
    const oo_graph *subgraph = output->graph;
    const oo_node *owner = subgraph->owner;
    oo_wiring wires = oo_wiring_of(subgraph);
    int index = output_position(activity, output) - wires.first_output;
    if (!oo_has_known_bodies(owner) || index < 0) {
        arrive_at_node(activity, owner, OO_PASSAGE_OPEN, source);
        return;
    }
    if (index < wires.carried)
        mark_dependent(activity, subgraph->inputs.items[wires.first_input + index], source);
    mark_body_result(activity, owner, index, source);
}

static void follow_use(oo_activity *activity, const oo_use *use)
{
    const oo_value *value = use->value;
    const oo_value *source = oo_activity_origin(activity, value);
    if (!source)
        return;
    const oo_output *output = use->node ? NULL : (const oo_output *)use;
    for (const oo_graph *graph = output ? output->graph : use->node->graph;
         graph != value->graph && graph != activity->stepped->graph; graph = graph->owner->graph)
        enter_node(activity, graph->owner, graph->owner->input_count, value, source);
    if (output)
        leave_subgraph(activity, output, source);
    else
        enter_node(activity, use->node, (int)(use - use->node->inputs), value, source);
}

/* The other uses of a captured value lie anywhere, so these are found from the readers' side. */
static void follow_captures(oo_graph *graph, void *argument)
{
    oo_activity *activity = argument;
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            if (oo_input(node, i) && oo_input(node, i)->graph != graph)
                follow_use(activity, &node->inputs[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        follow_use(activity, &graph->outputs.items[i]->use);
}

void oo_activity_step(oo_activity *activity, const oo_node *node)
{
    activity->stepped = node;
    activity->at_stepped = (arrivals){0};
    for (int i = 0; i < node->input_count; i++)
        follow_use(activity, &node->inputs[i]);
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        oo_visit_graphs(subgraph, follow_captures, activity);
    while (activity->pending.count) {
        const oo_value *value = activity->pending.items[--activity->pending.count];
        OO_FOR_EACH_USE (use, value)
            follow_use(activity, use);
    }
}

/* Backwards. */

static void mark_needed(oo_activity *activity, const oo_value *value, const oo_value *sink)
{
    if (!value || (activity->among && !oo_activity_origin(activity->among, value)))
        return;
    if (fill(origin_of(activity, value), sink) && oo_graph_within(value->graph, activity->scope))
        OO_PUSH(activity->arena, &activity->pending, value);
}

static void mark_output(oo_activity *activity, const oo_graph *graph, int index,
                        const oo_value *sink)
{
    if (index < graph->outputs.count)
        mark_needed(activity, graph->outputs.items[index]->use.value, sink);
}

static void mark_operands(oo_activity *activity, const oo_node *node, bool only_levels,
                          const oo_value *sink)
{
    oo_values operands = oo_operands_of(activity->arena, node);
    for (int i = 0; i < operands.count; i++) {
        const oo_value *operand = operands.items[i];
        oo_passage way_in = operand ? activity->kind->enters(node, i, operand) : OO_PASSAGE_CLOSED;
        if (way_in == OO_PASSAGE_LEVELS || (way_in == OO_PASSAGE_OPEN && !only_levels))
            mark_needed(activity, operand, sink);
    }
}

/* Marks the outputs that every result of its node depends on. */
static void open_subgraph(oo_activity *activity, const oo_graph *subgraph, const oo_value *sink)
{
    int count = oo_has_known_bodies(subgraph->owner) ? oo_wiring_of(subgraph).first_output
                                                     : subgraph->outputs.count;
    for (int i = 0; i < count; i++)
        mark_output(activity, subgraph, i, sink);
}

static void follow_result(oo_activity *activity, const oo_value *result, const oo_value *sink)
{
    const oo_node *node = result->producer;
    oo_passage way_out = activity->kind->leaves(result);
    if (way_out == OO_PASSAGE_CLOSED)
        return;
    arrivals *sinks = arrivals_at(activity, node);
    if (way_out == OO_PASSAGE_OPEN && fill(&sinks->any, sink))
        mark_operands(activity, node, false, sink);
    if (way_out == OO_PASSAGE_LEVELS && fill(&sinks->of_levels, sink))
        mark_operands(activity, node, true, sink);
    bool is_first = fill(&sinks->of_subgraphs, sink);
    OO_FOR_EACH_SUBGRAPH (subgraph, node) {
        oo_wiring wires = oo_wiring_of(subgraph);
        if (is_first)
            open_subgraph(activity, subgraph, sink);
        mark_output(activity, subgraph, wires.first_output + result->index, sink);
        if (result->index < wires.carried) /* there may be no iteration */
            mark_needed(activity, oo_input(node, wires.first_input + result->index), sink);
    }
}

/* To the operand that starts it off, and to what the iteration before has made of it. */
static void follow_body_input(oo_activity *activity, const oo_value *input, const oo_value *sink)
{
    const oo_graph *body = input->graph;
    int index = input_position(activity, input);
    oo_wiring wires = oo_wiring_of(body);
    if (index < wires.first_input)
        return;
    if (body != activity->scope)
        mark_needed(activity, oo_input(body->owner, index), sink);
    if (index - wires.first_input < wires.carried)
        mark_output(activity, body, wires.first_output + index - wires.first_input, sink);
}

oo_activity *oo_activity_behind(oo_arena *arena, const oo_dependence *kind, const oo_graph *graph,
                                oo_values sinks, oo_activity *among)
{
    oo_activity *activity = oo_activity_new(arena, kind);
    activity->scope = graph;
    activity->among = among;
    for (int i = 0; i < sinks.count; i++)
        mark_needed(activity, sinks.items[i], sinks.items[i]);
    while (activity->pending.count) {
        const oo_value *value = activity->pending.items[--activity->pending.count];
        if (value->producer)
            follow_result(activity, value, oo_activity_origin(activity, value));
        else if (value->input && value->graph->owner)
            follow_body_input(activity, value, oo_activity_origin(activity, value));
    }
    return activity;
}
