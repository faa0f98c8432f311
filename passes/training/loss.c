/* Appends a loss, with PyTorch's definitions, in operators that every runtime has. Its float
 * constants all have rank 0, so `joint` takes none for a parameter. */
#include "base/strings.h"
#include "ir/build/channel_layout.h"
#include "ir/build/widening.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/signature.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/analysis/interface.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/training/graph_ports.h"
#include "passes/training/input_guard.h"
#include "passes/training/logits.h"

#include <float.h>
#include <inttypes.h>

enum {
    DEFAULT_IGNORED_CLASS = -100,
    FIRST_OPSET_WITH_ALLOWZERO = 14,
};

typedef struct {
    oo_run *run;
    oo_builder *b;
    oo_map taken;
    const char *name;    /* of the prediction */
    const oo_type *type; /* its type, with the declared rank where none was inferred */
    oo_value *wide;      /* the prediction, or its logits, in the type of the computation */
    bool takes_probabilities;
} loss_site;

static const oo_output *choose_prediction(const oo_run *run)
{
    const oo_graph *graph = run->model->graph;
    const oo_argument *given = oo_argument_at(run, "output", 0);
    if (given)
        return graph->outputs
            .items[oo_select_one(run, given, "output", oo_output_values(run->scratch, graph))];
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        const oo_type *declared = output->info.type;
        oo_dtype dtype = oo_dtype_of(output->use.value);
        if (!dtype && declared && declared->kind == OO_TYPE_TENSOR)
            dtype = declared->dtype;
        if (!oo_is_mutation_output(output) && oo_dtype_is_differentiable(dtype))
            return output;
    }
    oo_refuse_training(run, "the model has no float output", NULL);
}

static const oo_type *prediction_type(const oo_run *run, const oo_output *output)
{
    const oo_value *value = output->use.value;
    const oo_type *type = oo_rank(value) < 0 && output->info.type ? output->info.type : value->type;
    if (!type || type->kind != OO_TYPE_TENSOR || !oo_dtype_is_differentiable(type->dtype))
        oo_refuse_training(run,
                           oo_format(run->scratch, "the output %s is %s, not a float tensor",
                                     oo_quoted(run->scratch, value->name),
                                     oo_type_text(run->scratch, type)),
                           "choose another with output=");
    return type;
}

static bool follows_user_inputs(const oo_value *input)
{
    return input->input->role == OO_ROLE_SEED || input->input->role == OO_ROLE_OPTIMIZER_STATE;
}

static oo_value *add_target(loss_site *site, const oo_type *type)
{
    oo_graph *graph = site->b->graph;
    oo_value *target = oo_add_input(graph, NULL, oo_declarable_type(site->b->ctx, type));
    target->name = oo_claim_name(&site->taken, "target", target);
    oo_infer_source(target);
    oo_value **inputs = graph->inputs.items;
    for (int i = graph->inputs.count - 1; i > 0 && follows_user_inputs(inputs[i - 1]); i--) {
        inputs[i] = inputs[i - 1];
        inputs[i - 1] = target;
    }
    return target;
}

static oo_value *add_float_target(loss_site *site)
{
    oo_builder *b = site->b;
    oo_value *target = oo_build_widened(b, add_target(site, site->type));
    oo_value *shape = oo_build_shape(b, site->wide);
    oo_value *guard = oo_build_shape_guard(b, target, shape);
    if (!guard)
        return target;
    target = OO_EMIT(b, Div, target, oo_build_cast_like(b, guard, target));
    /* The Reshape changes nothing, but tells the backward pass that nothing is broadcast. */
    if (oo_builder_opset(b) < FIRST_OPSET_WITH_ALLOWZERO)
        return oo_build_reshape_like(b, target, site->wide);
    return OO_EMIT_WITH(b, Reshape, OO_ATTRS(oo_attr_int("allowzero", 1)), target, shape);
}

static oo_value *reduced(oo_builder *b, oo_op op, oo_value *x)
{
    return oo_rank(x) == 0 ? x : oo_build_value(b, op, OO_ATTRS(oo_attr_int("keepdims", 0)), &x, 1);
}

static oo_value *build_sum(loss_site *site)
{
    return reduced(site->b, OO_OP_ReduceSum, site->wide);
}

static oo_value *build_mean(loss_site *site)
{
    return reduced(site->b, OO_OP_ReduceMean, site->wide);
}

static oo_value *build_mse(loss_site *site)
{
    oo_value *error = OO_EMIT(site->b, Sub, site->wide, add_float_target(site));
    return reduced(site->b, OO_OP_ReduceMean, OO_EMIT(site->b, Mul, error, error));
}

static oo_value *build_l1(loss_site *site)
{
    oo_value *error = OO_EMIT(site->b, Sub, site->wide, add_float_target(site));
    return reduced(site->b, OO_OP_ReduceMean, OO_EMIT(site->b, Abs, error));
}

/* It stays finite where a probability has underflowed. */
static oo_value *log_of_probability(oo_builder *b, oo_value *p)
{
    return OO_EMIT(b, Log, OO_EMIT(b, Max, p, oo_build_scalar_like(b, FLT_MIN, p)));
}

static oo_value *bce_of_probabilities(loss_site *site)
{
    oo_builder *b = site->b;
    oo_value *target = add_float_target(site);
    oo_value *one = oo_build_scalar_like(b, 1, target);
    oo_value *yes = log_of_probability(b, site->wide);
    oo_value *no = log_of_probability(b, OO_EMIT(b, Sub, one, site->wide));
    oo_value *each = OO_EMIT(b, Add, OO_EMIT(b, Mul, yes, target),
                             OO_EMIT(b, Mul, no, OO_EMIT(b, Sub, one, target)));
    return OO_EMIT(b, Neg, reduced(b, OO_OP_ReduceMean, each));
}

/* max(x, 0) - x*target + log(1 + exp(-|x|)), which cannot overflow. One comparison decides both
 * kinks, so that they cancel and the gradient is right at zero too. */
static oo_value *build_bce(loss_site *site)
{
    if (site->takes_probabilities)
        return bce_of_probabilities(site);
    oo_builder *b = site->b;
    oo_value *x = site->wide;
    oo_value *target = add_float_target(site);
    oo_value *zero = oo_build_scalar_like(b, 0, x);
    oo_value *one = oo_build_scalar_like(b, 1, x);
    oo_value *positive = oo_build_cast_like(b, OO_EMIT(b, Greater, x, zero), x);
    oo_value *linear = OO_EMIT(b, Mul, x, OO_EMIT(b, Sub, positive, target));
    oo_value *flip = OO_EMIT(b, Sub, one, OO_EMIT(b, Add, positive, positive));
    oo_value *tail = OO_EMIT(b, Exp, OO_EMIT(b, Mul, x, flip));
    oo_value *each = OO_EMIT(b, Add, linear, OO_EMIT(b, Log, OO_EMIT(b, Add, one, tail)));
    return reduced(b, OO_OP_ReduceMean, each);
}

static int class_axis(const loss_site *site)
{
    const oo_run *run = site->run;
    int64_t given = oo_option_int(run, "axis", -1);
    int64_t axis = given;
    if (!oo_normalize_axis(&axis, site->type->rank))
        oo_refuse_training(run,
                           oo_format(run->scratch,
                                     "the output %s is %s, which has no axis %" PRId64,
                                     oo_quoted(run->scratch, site->name),
                                     oo_type_text(run->scratch, site->type), given),
                           "axis= is the axis of the classes");
    return (int)axis;
}

/* Before opset 13, LogSoftmax works on one axis alone only if that is the last. */
static oo_value *with_classes_last(const loss_site *site, oo_value *x, int axis)
{
    oo_builder *b = site->b;
    oo_ints others = oo_joined(b, oo_ints_range(b->scratch, 0, axis),
                               oo_ints_range(b->scratch, axis + 1, site->type->rank));
    return oo_build_transpose(b, x, oo_joined(b, others, OO_INTS(axis)));
}

static oo_value *add_class_target(loss_site *site, int axis)
{
    int rank = site->type->rank - 1;
    const oo_dim **dims = OO_NEW_ARRAY(site->b->scratch, const oo_dim *, rank);
    for (int i = 0; i < rank; i++)
        dims[i] = site->type->dims[i < axis ? i : i + 1];
    return add_target(site, oo_tensor_type(site->b->ctx, OO_INT64, rank, dims));
}

/* One where the labels fit. GatherElements would take too few, and count negative ones from the
 * end; and on a GPU it checks nothing. */
static oo_value *guard_labels(oo_builder *b, oo_value *target, oo_value *class, oo_value *logs,
                              int last)
{
    oo_value *inside = OO_EMIT(b, And, OO_EMIT(b, Greater, class, oo_build_int(b, -1)),
                               OO_EMIT(b, Less, class, oo_build_dim(b, logs, last)));
    oo_value *guard = oo_build_assertion(b, OO_EMIT(b, Not, inside),
                                         "each label must be a class or the ignored index");
    oo_value *fits =
        oo_build_shape_guard(b, target, oo_build_dims(b, logs, oo_ints_range(b->scratch, 0, last)));
    return fits ? OO_EMIT(b, Mul, guard, fits) : guard;
}

/* The mean of the log-probabilities that the target picks, over the samples not ignored. */
static oo_value *mean_of_picked(loss_site *site, oo_value *logs, int axis)
{
    oo_builder *b = site->b;
    int last = site->type->rank - 1;
    oo_value *target = add_class_target(site, axis);
    oo_value *labels = oo_build_unsqueeze(b, target, OO_INTS(last));
    int64_t ignored_class = oo_option_int(site->run, "ignore-index", DEFAULT_IGNORED_CLASS);
    oo_value *ignored = OO_EMIT(b, Equal, labels, oo_build_int(b, ignored_class));
    oo_value *class = OO_EMIT(b, Where, ignored, oo_build_int(b, 0), labels);
    oo_value *guard = guard_labels(b, target, class, logs, last);
    oo_value *picked = OO_EMIT_WITH(b, GatherElements, OO_ATTRS(oo_attr_int("axis", last)), logs,
                                    OO_EMIT(b, Mul, class, guard));
    oo_value *each = OO_EMIT(b, Where, ignored, oo_build_scalar_like(b, 0, logs), picked);
    oo_value *total = reduced(b, OO_OP_ReduceSum, each);
    oo_value *counted = oo_build_cast_like(b, OO_EMIT(b, Not, ignored), logs);
    oo_value *count = reduced(b, OO_OP_ReduceSum, counted);
    return OO_EMIT(b, Div, total, OO_EMIT(b, Mul, count, oo_build_cast_like(b, guard, count)));
}

static oo_value *mean_of_weighted(loss_site *site, oo_value *logs, int axis)
{
    oo_builder *b = site->b;
    oo_value *weighted =
        OO_EMIT(b, Mul, logs, with_classes_last(site, add_float_target(site), axis));
    return reduced(b, OO_OP_ReduceMean,
                   oo_build_sum(b, weighted, OO_INTS(site->type->rank - 1), false));
}

static oo_value *build_cross_entropy(loss_site *site)
{
    oo_run *run = site->run;
    oo_builder *b = site->b;
    bool soft = oo_option_bool(run, "soft", false);
    if (soft && oo_argument_at(run, "ignore-index", 0))
        oo_fail(run->ctx, OO_ERROR_USAGE, "loss: ignore-index= does not apply with soft=true");
    int axis = class_axis(site);
    oo_value *scores = with_classes_last(site, site->wide, axis);
    oo_value *logs =
        site->takes_probabilities ? log_of_probability(b, scores) : OO_EMIT(b, LogSoftmax, scores);
    return OO_EMIT(b, Neg,
                   soft ? mean_of_weighted(site, logs, axis) : mean_of_picked(site, logs, axis));
}

static const struct {
    const char *kind;
    oo_value *(*build)(loss_site *site);
} losses[] = {
    {"mse", build_mse}, {"l1", build_l1},   {"cross-entropy", build_cross_entropy},
    {"bce", build_bce}, {"sum", build_sum}, {"mean", build_mean},
};

/* Mutations stay ahead of it, as the signature's order has them. */
static void move_last_output_first(oo_graph *graph)
{
    oo_output **outputs = graph->outputs.items;
    oo_output *last = outputs[graph->outputs.count - 1];
    for (int i = graph->outputs.count - 1; i > 0 && !oo_is_mutation_output(outputs[i - 1]); i--) {
        outputs[i] = outputs[i - 1];
        outputs[i - 1] = last;
    }
}

static void loss(oo_run *run)
{
    int chosen = 0;
    while (!oo_same_text(losses[chosen].kind, oo_option_text(run, "kind", NULL)))
        chosen++;
    bool has_classes = losses[chosen].build == build_cross_entropy;
    bool wants_logits = has_classes || losses[chosen].build == build_bce;
    const char *from = oo_option_text(run, "from", NULL);
    oo_check_option_applies(run, "from", wants_logits);
    oo_check_option_applies(run, "axis", has_classes);
    oo_check_option_applies(run, "ignore-index", has_classes);
    oo_check_option_applies(run, "soft", has_classes);

    oo_graph *graph = run->model->graph;
    oo_leave_legacy_opset(run);
    oo_assign_names(run->model);
    oo_infer_model(run->model);
    const oo_output *output = choose_prediction(run);
    oo_value *prediction = output->use.value;
    oo_builder b = oo_builder_new(run->scratch, graph, NULL);
    loss_site site = {.run = run,
                      .b = &b,
                      .taken = oo_collect_names(run->scratch, graph),
                      .name = prediction->name,
                      .type = prediction_type(run, output),
                      .takes_probabilities = from && oo_same_text(from, "probabilities")};
    if (wants_logits && !from)
        prediction = oo_build_logits(
            run, &b, output, has_classes ? class_axis(&site) : OO_NO_CLASSES, site.type->rank);
    oo_dtype dtype = site.type->dtype;
    site.wide = oo_build_cast(&b, prediction, dtype == OO_DOUBLE ? OO_DOUBLE : OO_FLOAT);
    oo_value *result = oo_build_cast(&b, losses[chosen].build(&site), dtype);
    oo_add_named_output(&b, &site.taken, "loss", result,
                        oo_static_type(run->ctx, dtype, (oo_ints){0}));
    oo_builder_commit(&b);
    move_last_output_first(graph);
}

const oo_pass oo_pass_loss = {
    .name = "loss",
    .summary = "append a loss: a new input `target` and a new first output `loss`",
    .details =
        "The definitions are PyTorch's, averaged over the batch. cross-entropy and bce take\n"
        "the logits behind a final Softmax or Sigmoid. sum and mean reduce the output itself, and\n"
        "add no target. A target of another shape, or a label that is no class, fails the run.",
    .options =
        (const oo_option[]){
            {.name = "kind",
             .kind = OO_OPTION_TEXT,
             .choices = "mse|l1|cross-entropy|bce|sum|mean",
             .required = true,
             .summary = "the loss"},
            {.name = "output",
             .kind = OO_OPTION_NAME,
             .summary = "the prediction (default: the first float output)"},
            {.name = "from",
             .kind = OO_OPTION_TEXT,
             .choices = "logits|probabilities",
             .summary = "cross-entropy, bce: what the prediction holds (default: as it was made)"},
            {.name = "axis",
             .kind = OO_OPTION_INT,
             .summary = "cross-entropy: the axis of the classes (default: -1)"},
            {.name = "ignore-index",
             .kind = OO_OPTION_INT,
             .summary = "cross-entropy: a target that does not count (default: -100)"},
            {.name = "soft",
             .kind = OO_OPTION_BOOL,
             .summary = "cross-entropy: the target holds probabilities, not class indices"},
            {0},
        },
    .run = loss,
};
