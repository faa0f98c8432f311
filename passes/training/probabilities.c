#include "passes/training/probabilities.h"

#include "ir/facts.h"
#include "ir/operand.h"

enum {
    MOST_NODES_VISITED = 512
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
    oo_op op = op_of(node);
    if (oo_find_attr(node, "post_transform")) /* of ai.onnx.ml */
        return !oo_attr_is(node, "post_transform", "NONE");
    return op == OO_OP_Sigmoid || op == OO_OP_HardSigmoid || op == OO_OP_Softmax ||
           op == OO_OP_LogSoftmax || oo_spelled_sigmoid(node) || oo_spelled_softmax(node, &sum);
}

/* The calls that led into a function's body. */
typedef struct call_stack {
    const oo_node *call;
    const struct call_stack *outer;
} call_stack;

static const oo_node *source_of(const oo_value *value, const call_stack *calls, int *budget);

static const oo_node *source_of_any(const oo_node *node, int first, const call_stack *calls,
                                    int *budget)
{
    const oo_node *found = NULL;
    for (int i = first; !found && i < node->input_count; i++)
        found = source_of(oo_input(node, i), calls, budget);
    return found;
}

/* A constant of this kind keeps probabilities between 0 and 1. */
static bool keeps_range(const oo_node *node, int index)
{
    double number = 0;
    if (!oo_constant_number(oo_input(node, index), &number))
        return false;
    return op_of(node) == OO_OP_Div ? index == 1 && number >= 1 : number >= 0 && number <= 1;
}

static const oo_node *source_of_all(const oo_node *node, const call_stack *calls, int *budget)
{
    const oo_node *found = NULL;
    for (int i = 0; i < node->input_count; i++) {
        if (keeps_range(node, i))
            continue;
        found = source_of(oo_input(node, i), calls, budget);
        if (!found)
            break;
    }
    return found;
}

static const oo_node *source_in_graph(const oo_graph *graph, int output, const call_stack *calls,
                                      int *budget)
{
    return output < graph->outputs.count
               ? source_of(graph->outputs.items[output]->use.value, calls, budget)
               : NULL;
}

static const oo_node *source_of_argument(const oo_value *value, const call_stack *calls,
                                         int *budget)
{
    for (int i = 0; calls && value->graph->function && i < value->graph->inputs.count; i++)
        if (value->graph->inputs.items[i] == value)
            return source_of(oo_input(calls->call, i), calls->outer, budget);
    return NULL;
}

static const oo_node *source_of(const oo_value *value, const call_stack *calls, int *budget)
{
    if (!value || --*budget < 0)
        return NULL;
    const oo_node *node = value->producer, *found = NULL;
    if (!node)
        return source_of_argument(value, calls, budget);
    if (oo_callee(node))
        return source_in_graph(oo_callee(node)->body, value->index, &(call_stack){node, calls},
                               budget);
    if (is_final_activation(node))
        return node;
    switch (op_of(node)) {
    case OO_OP_If:
        OO_FOR_EACH_SUBGRAPH (branch, node)
            found = found ? found : source_in_graph(branch, value->index, calls, budget);
        return found;
    case OO_OP_Concat:
        return source_of_any(node, 0, calls, budget);
    case OO_OP_Where:
        return source_of_any(node, 1, calls, budget);
    case OO_OP_Add:
    case OO_OP_Div:
    case OO_OP_Max:
    case OO_OP_Mean:
    case OO_OP_Min:
    case OO_OP_Mul:
    case OO_OP_Sub:
    case OO_OP_Sum:
        return source_of_all(node, calls, budget);
    case OO_OP_AveragePool:
    case OO_OP_Clip:
    case OO_OP_DequantizeLinear:
    case OO_OP_Dropout:
    case OO_OP_Exp:
    case OO_OP_GlobalAveragePool:
    case OO_OP_GlobalMaxPool:
    case OO_OP_Log:
    case OO_OP_MaxPool:
    case OO_OP_Pad:
    case OO_OP_QuantizeLinear:
    case OO_OP_ReduceMax:
    case OO_OP_ReduceMean:
    case OO_OP_Resize:
    case OO_OP_Upsample:
        return source_of(oo_input(node, 0), calls, budget);
    default:
        return oo_copies_first_operand(op_of(node)) ? source_of(oo_input(node, 0), calls, budget)
                                                    : NULL;
    }
}

const oo_node *oo_source_of_probabilities(const oo_value *value)
{
    int budget = MOST_NODES_VISITED;
    return source_of(value, NULL, &budget);
}

bool oo_copies_first_operand(oo_op op)
{
    return oo_op_only_reshapes(op) || op == OO_OP_Identity || op == OO_OP_Cast ||
           op == OO_OP_CastLike || op == OO_OP_Transpose || op == OO_OP_Slice ||
           op == OO_OP_Split || op == OO_OP_Gather || op == OO_OP_GatherElements ||
           op == OO_OP_GatherND || op == OO_OP_Expand || op == OO_OP_Tile ||
           op == OO_OP_DepthToSpace || op == OO_OP_SpaceToDepth;
}
