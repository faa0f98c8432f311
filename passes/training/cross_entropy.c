#include "passes/training/cross_entropy.h"

#include "base/strings.h"
#include "ir/build/channel_layout.h"
#include "ir/graph/operand.h"
#include "ir/graph/signature.h"
#include "ir/graph/value_queries.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/training/graph_ports.h"
#include "passes/training/input_guard.h"

#include <inttypes.h>

enum {
    DEFAULT_IGNORED_CLASS = -100
};

int oo_class_axis(const oo_loss_site *site)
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
static oo_value *with_classes_last(const oo_loss_site *site, oo_value *x, int axis)
{
    oo_builder *b = site->b;
    oo_ints others = oo_joined(b, oo_ints_range(b->scratch, 0, axis),
                               oo_ints_range(b->scratch, axis + 1, site->type->rank));
    return oo_build_transpose(b, x, oo_joined(b, others, OO_INTS(axis)));
}

static int64_t ignored_class(const oo_loss_site *site)
{
    return oo_option_int(site->run, "ignore-index", DEFAULT_IGNORED_CLASS);
}

static double smoothing(const oo_loss_site *site)
{
    double share = oo_option_number(site->run, "smoothing", 0);
    if (!(share >= 0 && share <= 1))
        oo_fail(site->run->ctx, OO_ERROR_USAGE, "loss: smoothing= must be from 0 to 1");
    return share;
}

static void describe_labels(const oo_loss_site *site, oo_info *target, int axis, const char *kind)
{
    oo_ctx *ctx = site->b->ctx;
    target->notes = oo_notes_with(ctx, target->notes, OO_LABELS_KEY, kind);
    int64_t classes = 0;
    if (oo_dim_is_constant(site->described->dims[axis], &classes))
        target->notes = oo_notes_with(ctx, target->notes, OO_CLASSES_KEY,
                                      oo_format(ctx->arena, "%" PRId64, classes));
    target->notes = oo_notes_with(ctx, target->notes, OO_IGNORE_INDEX_KEY,
                                  oo_format(ctx->arena, "%" PRId64, ignored_class(site)));
}

static oo_value *add_class_target(oo_loss_site *site, int axis, const char *kind)
{
    int rank = site->type->rank - 1;
    const oo_dim **dims = OO_NEW_ARRAY(site->b->scratch, const oo_dim *, rank);
    for (int i = 0; i < rank; i++)
        dims[i] = site->type->dims[i < axis ? i : i + 1];
    oo_value *target = oo_add_loss_target(site, oo_tensor_type(site->b->ctx, OO_INT64, rank, dims));
    describe_labels(site, target->input, axis, kind);
    return target;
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

static oo_value *scaled(oo_builder *b, double factor, oo_value *x)
{
    return OO_EMIT(b, Mul, x, oo_build_scalar_like(b, factor, x));
}

/* The mean of the log-probabilities that `labels` pick, over the samples not ignored. The labels
 * are the input `target`, or made from it in its shape. */
static oo_value *mean_of_picked(const oo_loss_site *site, oo_value *logs, oo_value *target,
                                oo_value *labels)
{
    oo_builder *b = site->b;
    int last = site->type->rank - 1;
    labels = oo_build_unsqueeze(b, labels, OO_INTS(last));
    oo_value *ignored = OO_EMIT(b, Equal, labels, oo_build_int(b, ignored_class(site)));
    oo_value *class = OO_EMIT(b, Where, ignored, oo_build_int(b, 0), labels);
    oo_value *guard = guard_labels(b, target, class, logs, last);
    oo_value *picked = OO_EMIT_WITH(b, GatherElements, OO_ATTRS(oo_attr_int("axis", last)), logs,
                                    OO_EMIT(b, Mul, class, guard));
    double share = smoothing(site);
    if (share > 0) {
        oo_value *mean = OO_EMIT(b, ReduceMean, logs, oo_build_ints(b, OO_INTS(last)));
        /* This changes nothing, but tells the backward pass that nothing is broadcast. */
        mean = oo_build_reshape_like(b, mean, picked);
        picked = OO_EMIT(b, Add, scaled(b, 1 - share, picked), scaled(b, share, mean));
    }
    oo_value *each = OO_EMIT(b, Where, ignored, oo_build_scalar_like(b, 0, logs), picked);
    oo_value *total = oo_build_reduced(b, OO_OP_ReduceSum, each);
    oo_value *counted = oo_build_cast_like(b, OO_EMIT(b, Not, ignored), logs);
    oo_value *count = oo_build_reduced(b, OO_OP_ReduceSum, counted);
    return OO_EMIT(b, Div, total, OO_EMIT(b, Mul, count, oo_build_cast_like(b, guard, count)));
}

static oo_value *mean_of_weighted(oo_loss_site *site, oo_value *logs, int axis)
{
    oo_builder *b = site->b;
    oo_ints last = OO_INTS(site->type->rank - 1);
    oo_value *weights = with_classes_last(site, oo_add_float_target(site), axis);
    double share = smoothing(site);
    if (share > 0) {
        oo_value *even =
            OO_EMIT(b, Div, oo_build_scalar_like(b, share, logs), oo_build_count(b, logs, last));
        weights = OO_EMIT(b, Add, scaled(b, 1 - share, weights), even);
    }
    return oo_build_reduced(b, OO_OP_ReduceMean,
                            oo_build_sum(b, OO_EMIT(b, Mul, logs, weights), last, false));
}

static oo_value *log_probabilities(const oo_loss_site *site, int axis)
{
    oo_value *scores = with_classes_last(site, site->wide, axis);
    return site->takes_probabilities ? oo_build_log_of_probability(site->b, scores)
                                     : OO_EMIT(site->b, LogSoftmax, scores);
}

oo_value *oo_build_cross_entropy(oo_loss_site *site)
{
    oo_run *run = site->run;
    bool soft = oo_option_bool(run, "soft", false);
    if (soft && oo_argument_at(run, "ignore-index", 0))
        oo_fail(run->ctx, OO_ERROR_USAGE, "loss: ignore-index= does not apply with soft=true");
    int axis = oo_class_axis(site);
    oo_value *logs = log_probabilities(site, axis);
    if (soft)
        return OO_EMIT(site->b, Neg, mean_of_weighted(site, logs, axis));
    oo_value *target = add_class_target(site, axis, "classes");
    return OO_EMIT(site->b, Neg, mean_of_picked(site, logs, target, target));
}

static void require_every_position(const oo_loss_site *site, int axis)
{
    oo_run *run = site->run;
    const oo_type *type = site->described;
    int sequence = type->rank - (axis == type->rank - 1 ? 2 : 1);
    if (type->rank >= 3 &&
        !oo_dim_at_most(run->ctx, type->dims[sequence], oo_dim_constant(run->ctx, 1)))
        return;
    oo_refuse_training(
        run,
        oo_format(run->scratch,
                  "next-token needs the logits of every position, [batch, sequence, vocabulary], "
                  "but %s is %s",
                  oo_quoted(run->scratch, site->name), oo_type_text(run->scratch, type)),
        "if the model keeps only the last position, export it without prune_lm_head or "
        "logits_to_keep; else name the logits with output=");
}

/* Each position's label is the next one's token, and the last position is ignored. Shifting the
 * logits instead would copy them, and their gradient. */
static oo_value *next_tokens(const oo_loss_site *site, oo_value *target)
{
    oo_builder *b = site->b;
    int last = oo_rank(target) - 1;
    oo_value *later = oo_build_slice(b, target, last, 1, INT64_MAX);
    oo_value *end = oo_build_expand_like(b, oo_build_int(b, ignored_class(site)),
                                         oo_build_slice(b, target, last, 0, 1));
    oo_value *labels = oo_build_concat(b, last, OO_OPERANDS(later, end));
    oo_assume_shape(labels, target);
    return labels;
}

oo_value *oo_build_next_token_loss(oo_loss_site *site)
{
    int axis = oo_class_axis(site);
    require_every_position(site, axis);
    oo_value *logs = log_probabilities(site, axis);
    oo_value *target = add_class_target(site, axis, "next-token");
    return OO_EMIT(site->b, Neg, mean_of_picked(site, logs, target, next_tokens(site, target)));
}
