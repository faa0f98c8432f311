#include "passes/training/probabilities.h"

#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/weights/reached_operands.h"

#include <math.h>
#include <string.h>

enum {
    MOST_NODES_VISITED = 1 << 16,
    LONGEST_PATH = 512,
    LARGEST_TABLE = 1 << 20,
};

/* Also of a node that takes an attribute from its caller. */
static oo_op op_of(const oo_node *node)
{
    return node && node->schema ? node->schema->op : OO_OP_UNKNOWN;
}

static const oo_node *made_by(const oo_value *value, oo_op op)
{
    while (op_of(value->producer) == OO_OP_Identity || op_of(value->producer) == OO_OP_Expand)
        value = oo_input(value->producer, 0);
    return op_of(value->producer) == op ? value->producer : NULL;
}

static bool is_one(const oo_value *value)
{
    double number = 0;
    return oo_constant_number(value, &number) && number == 1;
}

static oo_value *spelled_log_softmax(const oo_node *node, const oo_node **sum)
{
    const oo_node *log = made_by(oo_input(node, 1), OO_OP_Log);
    *sum = log ? made_by(oo_input(log, 0), OO_OP_ReduceSum) : NULL;
    const oo_node *exp = *sum ? made_by(oo_input(*sum, 0), OO_OP_Exp) : NULL;
    if (!log)
        exp = *sum = made_by(oo_input(node, 1), OO_OP_ReduceLogSumExp);
    return exp && oo_input(exp, 0) == oo_input(node, 0) ? oo_input(node, 0) : NULL;
}

oo_value *oo_spelled_softmax(const oo_node *node, const oo_node **sum)
{
    if (op_of(node) == OO_OP_Sub)
        return spelled_log_softmax(node, sum);
    const oo_value *powers = NULL, *total = NULL;
    if (op_of(node) == OO_OP_Div) {
        powers = oo_input(node, 0);
        total = oo_input(node, 1);
    }
    for (int i = 0; op_of(node) == OO_OP_Mul && i < 2; i++) {
        const oo_node *reciprocal = made_by(oo_input(node, i), OO_OP_Reciprocal);
        if (reciprocal) {
            powers = oo_input(node, 1 - i);
            total = oo_input(reciprocal, 0);
        }
    }
    *sum = total ? made_by(total, OO_OP_ReduceSum) : NULL;
    const oo_node *exp = *sum ? made_by(powers, OO_OP_Exp) : NULL;
    const oo_node *summed = exp ? made_by(oo_input(*sum, 0), OO_OP_Exp) : NULL;
    return summed && oo_input(summed, 0) == oo_input(exp, 0) ? oo_input(exp, 0) : NULL;
}

oo_value *oo_spelled_sigmoid(const oo_node *node)
{
    bool inverts =
        op_of(node) == OO_OP_Reciprocal || (op_of(node) == OO_OP_Div && is_one(oo_input(node, 0)));
    const oo_node *sum = inverts ? made_by(oo_input(node, node->input_count - 1), OO_OP_Add) : NULL;
    for (int i = 0; sum && i < 2; i++) {
        const oo_node *exp = made_by(oo_input(sum, i), OO_OP_Exp);
        if (exp && is_one(oo_input(sum, 1 - i)))
            return oo_input(exp, 0);
    }
    return NULL;
}

/* It gives probabilities, or their logarithms, whatever it is given. */
static bool is_final_activation(const oo_node *node)
{
    const oo_node *sum = NULL;
    if (oo_find_attr(node, "post_transform")) /* of ai.onnx.ml */
        return !oo_attr_is(node, "post_transform", "NONE");
    return (oo_named_operator(node)->traits & OO_GIVES_PROBABILITIES) || oo_spelled_sigmoid(node) ||
           oo_spelled_softmax(node, &sum);
}

/* What a value holds. Weighted with fractions or shares, probabilities stay probabilities. */
typedef enum {
    ANYTHING,
    FRACTIONS, /* constants from 0 to 1 */
    SHARES,    /* what a sum may be weighted with or divided by: masks, counts, parts of a whole */
    PROBABILITIES,
} contents;

typedef struct {
    contents holds;
    const oo_node *source; /* of the probabilities */
} finding;

/* The main graph, or one call of a function. */
typedef struct frame {
    const oo_node *call;
    struct frame *outer;
    oo_map findings; /* by value */
    int *budget;
    bool doubts_inputs; /* a float input counts as a mask wherever it may be one */
} frame;

/* Where the search stands. */
typedef struct {
    frame *frame;
    int depth;
} place;

static finding examine(const oo_value *value, place at);

static bool adds_up_to_one(const oo_tensor *table, int axis)
{
    int64_t length = table->dims[axis], stride = 1;
    for (int i = axis + 1; i < table->rank; i++)
        stride *= table->dims[i];
    for (int64_t line = 0; line < table->count / length; line++) {
        double sum = 0;
        for (int64_t i = 0; i < length; i++)
            sum += oo_tensor_double(table, (line / stride * length + i) * stride + line % stride);
        if (fabs(sum - 1) > 0.01)
            return false;
    }
    return true;
}

static contents contents_of_constant(const oo_value *value)
{
    const oo_tensor *table = oo_small_constant(value, LARGEST_TABLE);
    if (!table || !table->count)
        return ANYTHING;
    for (int64_t i = 0; i < table->count; i++)
        if (!(oo_tensor_double(table, i) >= 0 && oo_tensor_double(table, i) <= 1))
            return ANYTHING;
    for (int axis = 0; axis < table->rank; axis++)
        if (adds_up_to_one(table, axis))
            return SHARES;
    return table->count == 1 || table->dtype == OO_BOOL ? SHARES : FRACTIONS;
}

static bool fills_with_fraction(const oo_node *node)
{
    const oo_attr *attr = oo_find_attr(node, "value");
    if (!attr)
        return true;
    oo_ctx *ctx = oo_node_ctx(node);
    if (attr->kind != OO_ATTR_TENSOR || !attr->tensor || attr->tensor->count != 1 ||
        !oo_dtype_is_float(attr->tensor->dtype) || !oo_tensor_available(ctx, attr->tensor))
        return false;
    double number = oo_tensor_double(oo_tensor_load(ctx->arena, attr->tensor), 0);
    return number >= 0 && number <= 1;
}

/* Narrower integers are quantised values. */
static bool is_mask_or_count(const oo_value *value)
{
    const oo_node *node = value->producer;
    oo_dtype dtype = oo_dtype_of(value);
    if (!dtype && node && node->schema) /* a function's body has no types */
        dtype = oo_formal_fixed_dtype(oo_schema_output(node->schema, value->index));
    if (value->input && (dtype == OO_INT32 || (value->name && strstr(value->name, "mask"))))
        return true;
    return dtype == OO_BOOL || dtype == OO_INT64 || op_of(node) == OO_OP_OneHot;
}

/* Neither a stripped parameter, nor a linear layer's matrix in an export without weights. */
static bool is_data_input(const oo_value *value)
{
    if (!value || !value->input || value->graph != value->graph->model->graph ||
        value->input->role == OO_ROLE_PARAMETER)
        return false;
    const oo_use *use = oo_final_use(value);
    return !use || use != &use->node->inputs[1] || oo_role_of_use(use) != OO_OPERAND_WEIGHT ||
           oo_static_count(value) < 0 || oo_rank(value) != 2;
}

/* Nothing in a file tells a float mask from features, but a model's only data are its features.
 * Some channel of those may still be a mask. */
static bool may_be_mask(const oo_value *value)
{
    if (!oo_dtype_is_float(oo_dtype_of(value)))
        return false;
    const oo_node *node = value->producer;
    if (node)
        return oo_repeats_first_operand(oo_named_operator(node)) &&
               !(oo_named_operator(node)->traits & OO_ONLY_RESHAPES) &&
               is_data_input(oo_input(node, 0)) && !oo_same_shape(value, oo_input(node, 0));
    for (int i = 0; is_data_input(value) && i < value->graph->inputs.count; i++) {
        const oo_value *other = value->graph->inputs.items[i];
        if (other != value && !other->initializer && is_data_input(other))
            return true;
    }
    return false;
}

static finding better(finding a, finding b)
{
    return b.holds > a.holds ? b : a;
}

/* For a node that sets its operands side by side. */
static finding examine_any(const oo_node *node, int first, place at)
{
    finding found = {ANYTHING, NULL};
    bool all_weigh = true;
    for (int i = first; !found.source && i < node->input_count; i++) {
        finding operand = examine(oo_input(node, i), at);
        all_weigh &= operand.holds != ANYTHING;
        found = better(found, operand);
    }
    return found.source || all_weigh ? found : (finding){ANYTHING, NULL};
}

/* For a node that combines its operands, each of which must hold `least` or more. */
static finding examine_all(const oo_node *node, contents least, place at)
{
    finding found = {ANYTHING, NULL};
    contents weakest = PROBABILITIES;
    for (int i = 0; i < node->input_count; i++) {
        if (!oo_input(node, i))
            continue;
        finding operand = examine(oo_input(node, i), at);
        if (operand.holds < least)
            return (finding){ANYTHING, NULL};
        weakest = operand.holds < weakest ? operand.holds : weakest;
        found = better(found, operand);
    }
    return found.source ? found : (finding){weakest, NULL};
}

static finding examine_quotient(const oo_node *node, place at)
{
    double divisor = 0;
    if (oo_constant_number(oo_input(node, 1), &divisor))
        return divisor >= 1 ? examine(oo_input(node, 0), at) : (finding){ANYTHING, NULL};
    return examine_all(node, FRACTIONS, at);
}

static finding examine_output(const oo_graph *graph, int index, place at)
{
    return examine(
        graph && index < graph->outputs.count ? graph->outputs.items[index]->use.value : NULL, at);
}

static finding examine_argument(const oo_value *value, place at)
{
    const oo_node *call = at.frame->call, *scan = value->graph->owner;
    const oo_values inputs = value->graph->inputs;
    for (int i = 1; op_of(scan) == OO_OP_Scan && i <= inputs.count; i++)
        if (inputs.items[inputs.count - i] == value && i <= scan->input_count &&
            i <= oo_get_int(scan, "num_scan_inputs", 0))
            return examine(oo_input(scan, scan->input_count - i), at);
    for (int i = 0; call && value->graph->function && i < inputs.count; i++)
        if (inputs.items[i] == value)
            return examine(oo_input(call, i), (place){at.frame->outer, at.depth});
    return (finding){ANYTHING, NULL};
}

static finding examine_call(const oo_node *call, int index, place at)
{
    frame inner = {call,
                   at.frame,
                   {.arena = at.frame->findings.arena},
                   at.frame->budget,
                   at.frame->doubts_inputs};
    return examine_output(oo_callee(call)->body, index, (place){&inner, at.depth});
}

static finding examine_by_traits(const oo_node *node, place at)
{
    oo_traits traits = oo_named_operator(node)->traits;
    if (traits & OO_BLENDS_PROBABILITIES)
        return examine_all(node, FRACTIONS, at);
    if (traits & OO_MULTIPLIES_MATRICES) /* a layer's weights may be fractions, but are no shares */
        return examine_all(node, SHARES, at);
    if (traits & OO_SCATTERS) {
        finding updates = examine(oo_input(node, 2), at);
        return updates.source ? updates : examine(oo_input(node, 0), at);
    }
    if ((traits & OO_PASSES_PROBABILITIES) || oo_repeats_first_operand(oo_named_operator(node)))
        return examine(oo_input(node, 0), at);
    return (finding){ANYTHING, NULL};
}

static finding examine_result(const oo_node *node, int index, place at)
{
    finding found = {ANYTHING, NULL};
    if (oo_callee(node))
        return examine_call(node, index, at);
    if (is_final_activation(node))
        return (finding){PROBABILITIES, node};
    switch (op_of(node)) {
    case OO_OP_If:
        OO_FOR_EACH_SUBGRAPH (branch, node)
            found = better(found, examine_output(branch, index, at));
        return found;
    case OO_OP_Loop:
    case OO_OP_Scan:
        return examine_output(oo_get_graph(node, "body"), index + (op_of(node) == OO_OP_Loop), at);
    case OO_OP_Concat:
    case OO_OP_SequenceConstruct:
    case OO_OP_SequenceInsert:
        return examine_any(node, 0, at);
    case OO_OP_Where:
        return examine_any(node, 1, at);
    case OO_OP_Div:
        return examine_quotient(node, at);
    case OO_OP_ConstantOfShape:
        return fills_with_fraction(node) ? (finding){SHARES, NULL} : found;
    case OO_OP_DequantizeLinear:
    case OO_OP_Exp:
    case OO_OP_Log:
    case OO_OP_QuantizeLinear:
        found = examine(oo_input(node, 0), at);
        return found.source ? found : (finding){ANYTHING, NULL};
    default:
        return examine_by_traits(node, at);
    }
}

static finding examine(const oo_value *value, place at)
{
    const finding *known = value ? oo_map_get_pointer(&at.frame->findings, value) : NULL;
    if (known)
        return *known;
    if (!value || --*at.frame->budget < 0 || ++at.depth > LONGEST_PATH)
        return (finding){ANYTHING, NULL};
    finding found = value->producer ? examine_result(value->producer, value->index, at)
                                    : examine_argument(value, at);
    if (!found.source && oo_constant(value))
        found.holds = contents_of_constant(value);
    else if (!found.source &&
             (is_mask_or_count(value) || (at.frame->doubts_inputs && may_be_mask(value))))
        found = (finding){SHARES, NULL};
    *oo_map_pointer_slot(&at.frame->findings, value) =
        oo_memdup(at.frame->findings.arena, &found, sizeof found);
    return found;
}

static const oo_node *find_source(oo_arena *scratch, const oo_value *value, bool doubts_inputs)
{
    int budget = MOST_NODES_VISITED;
    frame top = {.findings = {.arena = scratch}, .budget = &budget, .doubts_inputs = doubts_inputs};
    return examine(value, (place){&top, 0}).source;
}

const oo_node *oo_source_of_probabilities(oo_arena *scratch, const oo_value *value)
{
    return find_source(scratch, value, false);
}

const oo_node *oo_possible_source_of_probabilities(oo_arena *scratch, const oo_value *value)
{
    return find_source(scratch, value, true);
}
