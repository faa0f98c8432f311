#include "passes/analysis/weights/reached_operands.h"

#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/weights/exporter_notes.h"

enum {
    LONGEST_MOVE = 16, /* nodes that are followed to find where a value comes from or goes */
    ANGLES = OO_READ_AS(ANGLE) | OO_READ_AS_FREQUENCY | OO_READ_AS_ANGLE_FACTOR,
};

typedef struct {
    oo_reads *reads;
    oo_map analyzed; /* functions */
    int depth;       /* of calls */
} analysis;

static bool counts_positions(const oo_value *value)
{
    for (int i = 0; value && i < LONGEST_MOVE; i++) {
        if (oo_dtype_is_integer(oo_dtype_of(value)) || oo_produced_by(value, OO_OP_Range))
            return true;
        if (!value->producer || oo_role_of_operand(value->producer, 0) != OO_OPERAND_MOVED)
            return false;
        value = oo_input(value->producer, 0);
    }
    return false;
}

static bool is_product(const oo_node *node)
{
    return node->input_count == 2 && (node->op == OO_OP_Mul || node->op == OO_OP_Div ||
                                      node->op == OO_OP_MatMul || node->op == OO_OP_Einsum);
}

static bool is_layer_result(const oo_value *value)
{
    return value && value->producer && oo_role_of_operand(value->producer, 1) == OO_OPERAND_WEIGHT;
}

/* What a quantiser multiplies by a weight's scale: the input's scale, or integers made floats. */
static bool awaits_scale(const oo_value *value)
{
    if (oo_produced_by(value, OO_OP_DynamicQuantizeLinear))
        return true;
    const oo_value *levels =
        oo_produced_by(value, OO_OP_Cast) ? oo_input(value->producer, 0) : NULL;
    return oo_produced_by(levels, OO_OP_MatMulInteger) ||
           oo_produced_by(levels, OO_OP_ConvInteger) ||
           (oo_stored_constant(levels) && oo_dtype_is_integer(oo_dtype_of(levels)) &&
            oo_dtype_bits(oo_dtype_of(levels)) <= 8);
}

/* `later` is how the node's results are read. */
static oo_reads reads_of_operand(const oo_node *node, int index, oo_reads later)
{
    oo_operand_role role = oo_role_of_operand(node, index);
    if (role == OO_OPERAND_UNREAD || oo_is_merged_alias(node))
        return 0;
    if (role == OO_OPERAND_MOVED)
        return later;
    oo_reads live = node->output_count ? later & OO_READ_FOR_OUTPUT : OO_READ_FOR_OUTPUT;
    if (is_product(node) && (later & ANGLES) && (later & ~(oo_reads)ANGLES) == live)
        return live | (counts_positions(oo_input(node, 1 - index)) ? OO_READ_AS_FREQUENCY
                                                                   : OO_READ_AS_ANGLE_FACTOR);
    if (node->op == OO_OP_Mul && awaits_scale(oo_input(node, 1 - index)))
        role = OO_OPERAND_SETTING;
    oo_reads reads = live | 1U << role;
    if (node->op == OO_OP_Softmax)
        reads |= OO_READ_AS_SCORE;
    if (node->op == OO_OP_Add)
        reads |= (later & OO_READ_AS_SCORE) |
                 (is_layer_result(oo_input(node, 1 - index)) ? OO_READ_AS_ADDEND : 0);
    return reads;
}

static void analyze_graph(analysis *state, const oo_graph *graph);

/* NULL unless the node calls a function, and one whose inputs' reads are known. */
static const oo_graph *analyze_callee(analysis *state, const oo_node *node)
{
    oo_function *callee = node->op ? NULL : oo_callee(node);
    if (!callee || state->depth == OO_MAX_NESTING)
        return NULL;
    void **slot = oo_map_pointer_slot(&state->analyzed, callee);
    if (!*slot) {
        *slot = callee;
        state->depth++;
        analyze_graph(state, callee->body);
        state->depth--;
    }
    return callee->body;
}

static void analyze_node(analysis *state, const oo_node *node)
{
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        analyze_graph(state, subgraph);
    const oo_graph *body = analyze_callee(state, node);
    oo_reads later = 0;
    for (int i = 0; i < node->output_count; i++)
        later |= node->outputs[i] ? state->reads[node->outputs[i]->id] : 0;
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        if (input)
            state->reads[input->id] |= body && i < body->inputs.count
                                           ? state->reads[body->inputs.items[i]->id]
                                           : reads_of_operand(node, i, later);
    }
}

static void analyze_graph(analysis *state, const oo_graph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++)
        state->reads[graph->outputs.items[i]->use.value->id] |=
            OO_READ_AS(DATA) | OO_READ_FOR_OUTPUT;
    OO_FOR_EACH_NODE_REVERSED (node, graph)
        analyze_node(state, node);
}

const oo_reads *oo_analyze_reads(oo_arena *arena, oo_model *model)
{
    analysis state = {.reads = OO_NEW_ARRAY(arena, oo_reads, model->value_count),
                      .analyzed = {.arena = arena}};
    analyze_graph(&state, model->graph);
    return state.reads;
}

static const oo_use *first_read(const oo_value *value)
{
    for (const oo_use *use = value ? value->uses : NULL; use; use = use->next)
        if (use->node && oo_role_of_use(use) != OO_OPERAND_UNREAD)
            return use;
    return NULL;
}

const oo_use *oo_final_use(const oo_value *value)
{
    const oo_use *use = first_read(value);
    for (int i = 0; use && i < LONGEST_MOVE && oo_role_of_use(use) == OO_OPERAND_MOVED; i++) {
        const oo_use *next = first_read(oo_result(use->node, 0));
        if (!next)
            break;
        use = next;
    }
    return use;
}
