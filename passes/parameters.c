#include "passes/parameters.h"

#include "ir/operand.h"
#include "ir/weight_marks.h"

#include <string.h>

/* How a value is read, perhaps after being cast or reshaped. */
enum {
    READ_AS_DATA = 1,
    READ_AS_STATISTIC = 2,
    READ_AS_SETTING = 4, /* it steers an operator, and nobody trains it */
};

#define AT(index) (1U << (index))
#define ALL_INPUTS (~0U)

/* By name, to cover the forms from before opset 7 and the runtimes' own quantized operators. */
static const struct {
    const char *op_type;
    unsigned inputs;
} settings[] = {
    {"CastLike", AT(1)},
    {"Clip", AT(1) | AT(2)},
    {"DequantizeLinear", AT(1) | AT(2)},
    {"Dropout", AT(1)},
    {"DynamicQuantizeMatMul", AT(2)},
    {"MatMulIntegerToFloat", AT(2) | AT(3)},
    {"MatMulNBits", AT(2) | AT(3)},
    {"NegativeLogLikelihoodLoss", AT(2)},
    {"NonMaxSuppression", AT(3) | AT(4)},
    {"OneHot", ALL_INPUTS},
    {"Pad", AT(2)},
    {"QLinearConv", ALL_INPUTS},
    {"QLinearMatMul", ALL_INPUTS},
    {"QuantizeLinear", AT(1) | AT(2)},
    {"Range", ALL_INPUTS},
    {"Resize", AT(1) | AT(2)},
    {"RotaryEmbedding", AT(1) | AT(2) | AT(3)},
    {"SoftmaxCrossEntropyLoss", AT(2)},
    {"Upsample", AT(1)},
};

static unsigned setting_inputs(const oo_node *node)
{
    for (int i = 0; i < OO_COUNT(settings); i++)
        if (strcmp(settings[i].op_type, node->op_type) == 0)
            return settings[i].inputs;
    return 0;
}

static bool is_statistic(const oo_node *node, int index)
{
    return (index == 3 || index == 4) && strcmp(node->op_type, "BatchNormalization") == 0;
}

/* The first output holds the elements of input `index`. */
static bool hands_on(const oo_node *node, int index)
{
    switch (node->op) {
    case OO_OP_Concat:
        return true;
    case OO_OP_Cast:
    case OO_OP_CastLike:
    case OO_OP_Expand:
    case OO_OP_Flatten:
    case OO_OP_Identity:
    case OO_OP_Reshape:
    case OO_OP_Slice:
    case OO_OP_Squeeze:
    case OO_OP_Transpose:
    case OO_OP_Unsqueeze:
        return index == 0;
    default:
        return false;
    }
}

typedef struct {
    oo_arena *arena;
    unsigned char *reads; /* by value id */
    oo_values *origins;   /* by value id: the values whose elements it holds */
    oo_values pending;
} read_analysis;

static void note_reads(read_analysis *analysis, oo_value *value, unsigned reads)
{
    if ((reads & ~(unsigned)analysis->reads[value->id]) == 0)
        return;
    analysis->reads[value->id] |= (unsigned char)reads;
    OO_PUSH(analysis->arena, &analysis->pending, value);
}

static void analyze_node(read_analysis *analysis, const oo_node *node)
{
    const oo_function *callee = oo_callee(node);
    unsigned steering = setting_inputs(node);
    for (int i = 0; i < node->input_count; i++) {
        oo_value *input = oo_input(node, i);
        if (!input)
            continue;
        const oo_value *holder = hands_on(node, i) ? oo_result(node, 0) : NULL;
        if (callee && i < callee->body->inputs.count)
            holder = callee->body->inputs.items[i];
        if (holder)
            OO_PUSH(analysis->arena, &analysis->origins[holder->id], input);
        else if (is_statistic(node, i))
            note_reads(analysis, input, READ_AS_STATISTIC);
        else if (i < 32 && (steering & AT(i)))
            note_reads(analysis, input, READ_AS_SETTING);
        else if (!oo_op_ignores_elements(node->op, i))
            note_reads(analysis, input, READ_AS_DATA);
    }
}

static void analyze_graph(oo_graph *graph, void *argument)
{
    OO_FOR_EACH_NODE (node, graph)
        analyze_node(argument, node);
    for (int i = 0; i < graph->outputs.count; i++)
        note_reads(argument, graph->outputs.items[i]->use.value, READ_AS_DATA);
}

static const unsigned char *analyze_reads(oo_arena *arena, oo_model *model)
{
    read_analysis analysis = {
        .arena = arena,
        .reads = OO_NEW_ARRAY(arena, unsigned char, model->value_count),
        .origins = OO_NEW_ARRAY(arena, oo_values, model->value_count),
    };
    oo_visit_model(model, analyze_graph, &analysis);
    while (analysis.pending.count > 0) {
        const oo_value *value = analysis.pending.items[--analysis.pending.count];
        const oo_values *origins = &analysis.origins[value->id];
        for (int i = 0; i < origins->count; i++)
            note_reads(&analysis, origins->items[i], analysis.reads[value->id]);
    }
    return analysis.reads;
}

static bool is_running_statistic(const oo_value *value, unsigned reads)
{
    if (oo_is_known_statistic(value))
        return true;
    if (!(reads & READ_AS_DATA))
        return reads & READ_AS_STATISTIC;
    /* An exporter merged it with a parameter of equal value; the direct use is the original. */
    OO_FOR_EACH_USE (use, value)
        if (use->node && is_statistic(use->node, (int)(use - use->node->inputs)))
            return true;
    return false;
}

static bool holds_floats(const oo_value *value)
{
    if (value->initializer)
        return oo_dtype_is_differentiable(value->initializer->dtype);
    const oo_type *type = value->input ? value->input->type : NULL;
    return type && type->kind == OO_TYPE_TENSOR && oo_dtype_is_differentiable(type->dtype);
}

/* A user input is what the signature calls any input that no pass had an opinion on. */
static oo_role signed_role(const oo_value *value)
{
    oo_role role = value->input ? value->input->role : OO_ROLE_NONE;
    return role == OO_ROLE_USER_INPUT ? OO_ROLE_NONE : role;
}

static oo_role exported_role(const oo_value *value)
{
    const char *kind = oo_exported_kind(value);
    if (!kind || !holds_floats(value))
        return OO_ROLE_NONE;
    if (strcmp(kind, "PARAMETER") == 0)
        return OO_ROLE_PARAMETER;
    if (strcmp(kind, "BUFFER") == 0)
        return OO_ROLE_BUFFER;
    return strcmp(kind, "CONSTANT_TENSOR") == 0 ? OO_ROLE_CONSTANT : OO_ROLE_NONE;
}

static oo_role guessed_role(const oo_value *value, unsigned reads)
{
    if (!value->initializer || !holds_floats(value))
        return OO_ROLE_NONE;
    if (is_running_statistic(value, reads))
        return OO_ROLE_BUFFER;
    if (value->initializer->rank == 0 || reads == READ_AS_SETTING || oo_is_known_setting(value))
        return OO_ROLE_NONE;
    return OO_ROLE_PARAMETER;
}

static bool marks_parameters(oo_values sources, oo_role (*role_of)(const oo_value *))
{
    for (int i = 0; i < sources.count; i++)
        if (role_of(sources.items[i]) == OO_ROLE_PARAMETER)
            return true;
    return false;
}

static oo_role unless_parameter(oo_role role, bool overruled)
{
    return overruled && role == OO_ROLE_PARAMETER ? OO_ROLE_NONE : role;
}

oo_role *oo_classify_weights(oo_arena *arena, oo_model *model)
{
    oo_role *roles = OO_NEW_ARRAY(arena, oo_role, model->value_count);
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_values sources = oo_graph_sources(scratch, model->graph);
    const unsigned char *reads = analyze_reads(scratch, model);
    /* The first authority that marks any parameter marks them all. */
    bool by_signature = marks_parameters(sources, signed_role);
    bool by_exporter = marks_parameters(sources, exported_role);
    for (int i = 0; i < sources.count; i++) {
        const oo_value *value = sources.items[i];
        oo_role role = signed_role(value);
        if (role == OO_ROLE_NONE)
            role = unless_parameter(exported_role(value), by_signature);
        if (role == OO_ROLE_NONE)
            role = unless_parameter(guessed_role(value, reads[value->id]),
                                    by_signature || by_exporter);
        if (role == OO_ROLE_NONE && value->input && (model->ir_version >= 4 || !value->initializer))
            role = OO_ROLE_USER_INPUT;
        roles[value->id] = role;
    }
    oo_arena_close(scratch);
    return roles;
}

void oo_preserve_weight_roles(oo_model *model, const oo_role *before, uint32_t count)
{
    oo_arena *scratch = oo_arena_open(model->ctx);
    const oo_role *now = oo_classify_weights(scratch, model);
    OO_FOR_EACH_INITIALIZER (value, model->graph)
        if (value->id < count && before[value->id] != now[value->id] &&
            before[value->id] != OO_ROLE_PARAMETER)
            oo_mark_weight(value, before[value->id] == OO_ROLE_BUFFER);
    oo_arena_close(scratch);
}
