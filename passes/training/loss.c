/* Appends a loss, with PyTorch's definitions, in operators that every runtime has. Its float
 * constants all have rank 0, so `joint` takes none for a parameter. */
#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/signature.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/analysis/interface.h"
#include "passes/analysis/named_values.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/training/cross_entropy.h"
#include "passes/training/graph_ports.h"
#include "passes/training/logits.h"

/* A decoder also returns its caches and hidden states, in any order. */
static int likeness_to_logits(const oo_output *output)
{
    const oo_value *value = output->use.value;
    if (oo_is_preferred_output(output) && oo_rank(value) == 3)
        return 4;
    if (oo_same_text(value->name, "logits"))
        return 3;
    return oo_glob_matches("*logits*", value->name) ? 2 : oo_rank(value) == 3;
}

static const oo_output *choose_prediction(const oo_run *run, bool of_decoder)
{
    const oo_graph *graph = run->model->graph;
    const oo_argument *given = oo_argument_at(run, "output", 0);
    if (given)
        return graph->outputs
            .items[oo_select_one(run, given, "output", oo_output_values(run->scratch, graph))];
    oo_outputs outputs = oo_require_float_outputs(run);
    const oo_output *best = outputs.items[0];
    for (int i = 1; of_decoder && i < outputs.count; i++)
        if (likeness_to_logits(outputs.items[i]) > likeness_to_logits(best))
            best = outputs.items[i];
    return best;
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

static oo_value *build_sum(oo_loss_site *site)
{
    return oo_build_reduced(site->b, OO_OP_ReduceSum, site->wide);
}

static oo_value *build_mean(oo_loss_site *site)
{
    return oo_build_reduced(site->b, OO_OP_ReduceMean, site->wide);
}

static oo_value *build_mse(oo_loss_site *site)
{
    oo_value *error = OO_EMIT(site->b, Sub, site->wide, oo_add_float_target(site));
    return oo_build_reduced(site->b, OO_OP_ReduceMean, OO_EMIT(site->b, Mul, error, error));
}

static oo_value *build_l1(oo_loss_site *site)
{
    oo_value *error = OO_EMIT(site->b, Sub, site->wide, oo_add_float_target(site));
    return oo_build_reduced(site->b, OO_OP_ReduceMean, OO_EMIT(site->b, Abs, error));
}

static oo_value *bce_of_probabilities(oo_loss_site *site)
{
    oo_builder *b = site->b;
    oo_value *target = oo_add_float_target(site);
    oo_value *one = oo_build_scalar_like(b, 1, target);
    oo_value *yes = oo_build_log_of_probability(b, site->wide);
    oo_value *no = oo_build_log_of_probability(b, OO_EMIT(b, Sub, one, site->wide));
    oo_value *each = OO_EMIT(b, Add, OO_EMIT(b, Mul, yes, target),
                             OO_EMIT(b, Mul, no, OO_EMIT(b, Sub, one, target)));
    return OO_EMIT(b, Neg, oo_build_reduced(b, OO_OP_ReduceMean, each));
}

/* max(x, 0) - x*target + log(1 + exp(-|x|)), which cannot overflow. One comparison decides both
 * kinks, so that they cancel and the gradient is right at zero too. */
static oo_value *build_bce(oo_loss_site *site)
{
    if (site->takes_probabilities)
        return bce_of_probabilities(site);
    oo_builder *b = site->b;
    oo_value *x = site->wide;
    oo_value *target = oo_add_float_target(site);
    oo_value *zero = oo_build_scalar_like(b, 0, x);
    oo_value *one = oo_build_scalar_like(b, 1, x);
    oo_value *positive = oo_build_cast_like(b, OO_EMIT(b, Greater, x, zero), x);
    oo_value *linear = OO_EMIT(b, Mul, x, OO_EMIT(b, Sub, positive, target));
    oo_value *flip = OO_EMIT(b, Sub, one, OO_EMIT(b, Add, positive, positive));
    oo_value *tail = OO_EMIT(b, Exp, OO_EMIT(b, Mul, x, flip));
    oo_value *each = OO_EMIT(b, Add, linear, OO_EMIT(b, Log, OO_EMIT(b, Add, one, tail)));
    return oo_build_reduced(b, OO_OP_ReduceMean, each);
}

static const struct {
    const char *kind;
    oo_value *(*build)(oo_loss_site *site);
} losses[] = {
    {"mse", build_mse},
    {"l1", build_l1},
    {"cross-entropy", oo_build_cross_entropy},
    {"next-token", oo_build_next_token_loss},
    {"bce", build_bce},
    {"sum", build_sum},
    {"mean", build_mean},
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
    bool of_decoder = losses[chosen].build == oo_build_next_token_loss;
    bool has_classes = of_decoder || losses[chosen].build == oo_build_cross_entropy;
    bool wants_logits = has_classes || losses[chosen].build == build_bce;
    const char *from = oo_option_text(run, "from", NULL);
    oo_check_option_applies(run, "from", wants_logits);
    oo_check_option_applies(run, "axis", has_classes);
    oo_check_option_applies(run, "ignore-index", has_classes);
    oo_check_option_applies(run, "smoothing", has_classes);
    oo_check_option_applies(run, "soft", has_classes && !of_decoder);

    oo_graph *graph = run->model->graph;
    oo_leave_legacy_opset(run);
    oo_assign_names(run->model);
    oo_infer_model(run->model);
    const oo_output *output = choose_prediction(run, of_decoder);
    oo_value *prediction = output->use.value;
    oo_builder b = oo_builder_new(run->scratch, graph, NULL);
    oo_loss_site site = {.run = run,
                         .b = &b,
                         .taken = oo_collect_names(run->scratch, graph),
                         .name = prediction->name,
                         .type = prediction_type(run, output),
                         .described = oo_described_type(prediction),
                         .takes_probabilities = from && oo_same_text(from, "probabilities")};
    if (wants_logits && !from)
        prediction = oo_build_logits(
            run, &b, output, has_classes ? oo_class_axis(&site) : OO_NO_CLASSES, site.type->rank);
    oo_dtype dtype = site.type->dtype;
    site.wide = oo_build_cast(&b, prediction, dtype == OO_DOUBLE ? OO_DOUBLE : OO_FLOAT);
    oo_value *result = oo_build_cast(&b, losses[chosen].build(&site), dtype);
    oo_add_named_output(&b, &site.taken, "loss", result,
                        oo_static_type(run->ctx, dtype, (oo_ints){0}));
    oo_builder_commit(&b);
    move_last_output_first(graph);
    oo_prefer_outputs(graph, graph->outputs.count);
}

const oo_pass oo_pass_loss = {
    .name = "loss",
    .summary = "append a loss: a new input `target` and a new first output `loss`",
    .details =
        "The definitions are PyTorch's, averaged over the batch. cross-entropy and bce take\n"
        "the logits behind a final Softmax or Sigmoid. sum and mean reduce the output itself, and\n"
        "add no target. A target of another shape, or a label that is no class, fails the run.\n"
        "next-token is the cross-entropy of each position's logits against the next position of\n"
        "`target`, which holds the unshifted token ids.",
    .options =
        (const oo_option[]){
            {.name = "kind",
             .kind = OO_OPTION_TEXT,
             .choices = "mse|l1|cross-entropy|next-token|bce|sum|mean",
             .required = true,
             .summary = "the loss"},
            {.name = "output",
             .kind = OO_OPTION_NAME,
             .summary =
                 "the prediction (default: the first float output; for next-token the logits)"},
            {.name = "from",
             .kind = OO_OPTION_TEXT,
             .choices = "logits|probabilities",
             .summary =
                 "cross-entropies, bce: what the prediction holds (default: as it was made)"},
            {.name = "axis",
             .kind = OO_OPTION_INT,
             .summary = "cross-entropies: the axis of the classes (default: -1)"},
            {.name = "ignore-index",
             .kind = OO_OPTION_INT,
             .summary = "cross-entropies: a target that does not count (default: -100)"},
            {.name = "smoothing",
             .kind = OO_OPTION_NUMBER,
             .summary =
                 "cross-entropies: the part of a label spread over all classes (default: 0)"},
            {.name = "soft",
             .kind = OO_OPTION_BOOL,
             .summary = "cross-entropy: the target holds probabilities, not class indices"},
            {0},
        },
    .run = loss,
};
