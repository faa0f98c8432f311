/* The search goes back from the prediction to the activation, through nodes that only copy
 * elements. Those nodes are then repeated on the activation's operand. */
#include "passes/training/logits.h"

#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/clone.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/lower/inline.h"
#include "passes/training/graph_ports.h"
#include "passes/training/probabilities.h"

typedef struct {
    oo_run *run;
    const oo_output *prediction;
    const char *activation; /* the operator that made its probabilities */
    bool has_classes;
    oo_value *value;  /* where the search stands */
    int axis, rank;   /* of the classes there, and of `value` */
    int exponentials; /* the Exp nodes passed, less the Log nodes */
    oo_values copies; /* from the prediction back */
} search;

static _Noreturn void refuse(const search *s, const char *problem, const char *advice)
{
    oo_arena *arena = s->run->scratch;
    oo_refuse_training(
        s->run,
        oo_format(arena, "%s takes logits, but %s comes from a %s%s",
                  oo_option_text(s->run, "kind", ""),
                  oo_quoted(arena, s->prediction->use.value->name), s->activation, problem),
        oo_format(arena,
                  "%ssay from=probabilities if it holds the probabilities to train, or "
                  "from=logits to take it as it is",
                  advice));
}

/* The product of the sizes from axis `first` to before `end`. */
static const oo_dim *span(oo_ctx *ctx, const oo_value *value, int first, int end)
{
    const oo_dim *product = oo_dim_constant(ctx, 1);
    for (int i = first; i < end; i++)
        product = oo_dim_mul(ctx, product, oo_dim_of(value, i));
    return product;
}

/* The axis that a reshape leaves whole has the same number of elements after it, or before it. */
static int axis_before_reshape(const search *s, const oo_value *operand)
{
    oo_ctx *ctx = s->run->ctx;
    int rank = oo_rank(operand);
    for (int i = 0; i < rank; i++)
        if (oo_dim_equal(span(ctx, operand, i + 1, rank),
                         span(ctx, s->value, s->axis + 1, s->rank)) ||
            oo_dim_equal(span(ctx, operand, 0, i), span(ctx, s->value, 0, s->axis)))
            if (oo_dim_equal(oo_dim_of(operand, i), oo_dim_of(s->value, s->axis)))
                return i;
    return -1;
}

/* Where the classes are in the node's operand, if all of them are copied together; else -1. */
static int axis_before(const search *s, const oo_node *node)
{
    const oo_value *operand = oo_input(node, 0);
    int rank = oo_rank(operand);
    if (oo_has_trait(node, OO_ONLY_RESHAPES))
        return axis_before_reshape(s, operand);
    if (node->op == OO_OP_Transpose) {
        oo_ints perm = oo_get_ints(node, "perm");
        return perm.count == s->rank ? (int)perm.items[s->axis] : s->rank - 1 - s->axis;
    }
    if (node->op == OO_OP_Slice || node->op == OO_OP_Split)
        return oo_dim_equal(oo_dim_of(operand, s->axis), oo_dim_of(s->value, s->axis)) ? s->axis
                                                                                       : -1;
    int64_t picked = oo_get_int(node, "axis", 0);
    if (node->op != OO_OP_Gather || !oo_normalize_axis(&picked, rank))
        return -1;
    if (s->axis < picked)
        return s->axis;
    return s->axis + rank - s->rank > picked ? s->axis + rank - s->rank : -1;
}

/* At most it rounds. */
static bool keeps_elements(const oo_node *node)
{
    if (node->op == OO_OP_Dropout)
        return !oo_input(node, 2);
    return node->op == OO_OP_Identity || node->op == OO_OP_Cast || node->op == OO_OP_CastLike;
}

static void pass_node(search *s, oo_node *node)
{
    const char *problem = oo_format(s->run->scratch, " by way of %s", node->op_type);
    const oo_node *quantized = node->op == OO_OP_DequantizeLinear
                                   ? oo_produced_by(oo_input(node, 0), OO_OP_QuantizeLinear)
                                   : NULL;
    if (node->op == OO_OP_Exp || node->op == OO_OP_Log) {
        s->exponentials += node->op == OO_OP_Exp ? 1 : -1;
    } else if (!quantized && !keeps_elements(node)) {
        s->axis = s->has_classes ? axis_before(s, node) : 0;
        if (!oo_repeats_first_operand(oo_named_operator(node)) || s->axis < 0)
            refuse(s, problem, "");
        OO_PUSH(s->run->scratch, &s->copies, s->value);
        s->rank = node->op == OO_OP_Transpose ? s->rank : oo_rank(oo_input(node, 0));
    }
    s->value = oo_input(quantized ? quantized : node, 0);
    if (oo_dtype_of(s->value) && !oo_dtype_is_float(oo_dtype_of(s->value)))
        refuse(s, problem, "");
}

/* Before opset 13 a Softmax takes all axes from its own on as one. */
static bool normalizes_classes(const search *s, const oo_node *softmax)
{
    oo_ctx *ctx = s->run->ctx;
    bool merges = oo_has_old_meaning(softmax);
    int64_t axis = oo_get_int(softmax, "axis", -1);
    if (!oo_normalize_axis(&axis, s->rank))
        return false;
    if (!merges)
        return axis == s->axis;
    return axis <= s->axis && oo_dim_is(span(ctx, s->value, (int)axis, s->axis), 1) &&
           oo_dim_is(span(ctx, s->value, s->axis + 1, s->rank), 1);
}

static bool sums_classes(const search *s, const oo_node *sum)
{
    oo_ints axes = {0};
    return oo_get_int(sum, "keepdims", 1) && oo_reduced_axes(sum, &axes) && axes.count == 1 &&
           axes.items[0] == s->axis;
}

/* NULL if the search has not reached the activation yet. */
static oo_value *logits_of_node(const search *s, oo_builder *b, const oo_node *node)
{
    const oo_node *sum = NULL;
    oo_value *exponent = oo_spelled_softmax(node, &sum);
    oo_value *negated = oo_spelled_sigmoid(node);
    bool is_softmax = exponent || node->op == OO_OP_Softmax || node->op == OO_OP_LogSoftmax;
    if (!is_softmax && !negated && node->op != OO_OP_Sigmoid)
        return NULL;
    /* Cross-entropy is the same of probabilities and of their logarithms. */
    int level = s->exponentials - (node->op == OO_OP_LogSoftmax || node->op == OO_OP_Sub);
    if (is_softmax != s->has_classes || (level != 0 && !(is_softmax && level == -1)))
        refuse(s, "", "bce goes with Sigmoid and cross-entropy with Softmax; or ");
    if (is_softmax && !(exponent ? sums_classes(s, sum) : normalizes_classes(s, node)))
        refuse(s, " over another axis than that of the classes", "name that axis with axis=, or ");
    if (negated)
        return OO_EMIT(b, Neg, negated);
    return exponent ? exponent : oo_input(node, 0);
}

/* NULL after it has inlined a call, which makes what it had found stale. */
static oo_value *find_logits(search *s, oo_builder *b)
{
    for (;;) {
        oo_node *node = s->value->producer;
        if (!node)
            refuse(s, "", "");
        const oo_function *callee = oo_callee(node);
        if (callee && !oo_has_own_gradient(s->run, callee)) {
            oo_inline_call(node);
            oo_infer_model(s->run->model);
            return NULL;
        }
        oo_value *logits = logits_of_node(s, b, node);
        if (logits)
            return logits;
        pass_node(s, node);
    }
}

static oo_value *repeat_copy(oo_builder *b, const oo_value *copy, oo_value *operand)
{
    oo_cloner cloner = oo_cloner_new(b->scratch);
    oo_node *node = oo_clone_node(&cloner, copy->producer, b->graph, b->before);
    node->name = NULL;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) {
            node->outputs[i]->name = NULL;
            node->outputs[i]->info = NULL;
        }
    oo_set_input(node, 0, operand);
    oo_infer_node(node);
    return oo_result(node, copy->index);
}

oo_value *oo_build_logits(oo_run *run, oo_builder *b, const oo_output *prediction, int class_axis,
                          int rank)
{
    search s;
    oo_value *logits = NULL;
    while (!logits) {
        const oo_node *source =
            oo_possible_source_of_probabilities(run->scratch, prediction->use.value);
        const oo_node *sum = NULL;
        if (!source)
            return prediction->use.value;
        const char *spelled = oo_spelled_softmax(source, &sum) ? "Softmax" : source->op_type;
        s = (search){.run = run,
                     .prediction = prediction,
                     .activation = oo_spelled_sigmoid(source) ? "Sigmoid" : spelled,
                     .has_classes = class_axis != OO_NO_CLASSES,
                     .value = prediction->use.value,
                     .axis = class_axis,
                     .rank = rank};
        logits = find_logits(&s, b);
    }
    for (int i = s.copies.count - 1; i >= 0; i--)
        logits = repeat_copy(b, s.copies.items[i], logits);
    oo_report(run, "loss: %s comes from a %s, so %s takes the logits before that",
              oo_quoted(run->scratch, prediction->use.value->name), s.activation,
              oo_option_text(run, "kind", ""));
    return logits;
}
