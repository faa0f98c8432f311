#include "passes/training/pooling.h"

#include "base/strings.h"
#include "ir/build/channel_layout.h"
#include "ir/build/widening.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/named_values.h"
#include "passes/training/graph_ports.h"

#include <string.h>

#define MASK_HINT                                                                                  \
    "name the mask, which is not zero at the positions to keep, with mask=; or say mask=none"

/* Finding the mask. */

static const char *length_name(oo_ctx *ctx, const oo_value *input)
{
    return oo_dim_text(ctx, oo_dim_of(input, 1));
}

/* Such as an encoder's mask beside a decoder's states, or that of the samples of a sound. */
static bool masks_another_sequence(oo_ctx *ctx, const oo_value *mask, const oo_dim *length)
{
    if (oo_dim_is_constant(length, NULL) && oo_static_dim(mask, 1) >= 0)
        return !oo_dim_is(length, oo_static_dim(mask, 1));
    const char *own = length_name(ctx, mask), *wanted = oo_dim_text(ctx, length);
    if (!own || !wanted || oo_same_text(own, wanted))
        return false;
    const oo_values inputs = mask->graph->inputs;
    for (int i = 0; i < inputs.count; i++)
        if (inputs.items[i] != mask && oo_same_text(length_name(ctx, inputs.items[i]), own))
            return true;
    return false;
}

/* Other masks may mark the padding instead, as PyTorch's key_padding_mask does. */
static bool marks_tokens(const char *name)
{
    if (oo_glob_matches("encoder_*", name)) /* a decoder's input, for another sequence */
        return false;
    return oo_glob_matches("*attention_mask*", name) || oo_glob_matches("*input_mask*", name) ||
           oo_same_text(name, "mask");
}

static bool has_cache(const oo_graph *graph)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        if (oo_rank(input) >= 3 && (strstr(input->name, "past") || strstr(input->name, "cache")))
            return true;
    }
    return false;
}

static oo_value *find_mask(const oo_run *run, const oo_dim *length)
{
    const oo_graph *graph = run->model->graph;
    oo_value *found = NULL, *doubtful = NULL;
    int count = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        if (input->initializer || !strstr(input->name, "mask"))
            continue;
        doubtful = input;
        bool covers_cache = has_cache(graph) && oo_static_dim(input, 1) >= 0;
        if (oo_rank(input) == 2 && marks_tokens(input->name) &&
            (covers_cache || !masks_another_sequence(run->ctx, input, length))) {
            found = input;
            count++;
        }
    }
    if (doubtful && count != 1)
        oo_refuse_training(run,
                           oo_format(run->scratch,
                                     "cannot tell whether the input %s marks the positions to pool",
                                     oo_quoted(run->scratch, doubtful->name)),
                           MASK_HINT);
    return found;
}

static oo_value *choose_mask(const oo_run *run, const oo_dim *length)
{
    const oo_argument *given = oo_argument_at(run, "mask", 0);
    if (!given)
        return find_mask(run, length);
    if (!given->quoted && oo_same_text(given->text, "none"))
        return NULL;
    oo_value *mask = oo_select_value(run, given);
    const oo_type *type = oo_described_type(mask);
    if (!type || type->kind != OO_TYPE_TENSOR || type->rank != 2 || type->dtype == OO_STRING ||
        oo_dim_at_most(run->ctx, oo_dim_affine(run->ctx, type->dims[1], 1, 1), length))
        oo_refuse_training(run,
                           oo_format(run->scratch, "the mask %s is %s, not [batch, sequence]",
                                     oo_quoted(run->scratch, mask->name),
                                     oo_type_text(run->scratch, type)),
                           MASK_HINT);
    return mask;
}

/* Pooling. */

/* bool[batch, sequence]. A decoder's mask covers its cache too, which comes first. */
static oo_value *kept_positions(oo_builder *b, oo_value *mask, oo_value *x, const char *pool)
{
    oo_value *second_axis = oo_build_ints(b, OO_INTS(1));
    if (has_cache(b->graph)) {
        oo_value *total = oo_build_dims(b, mask, OO_INTS(1));
        oo_value *start = OO_EMIT(b, Sub, total, oo_build_dims(b, x, OO_INTS(1)));
        mask = OO_EMIT(b, Slice, mask, start, total, second_axis);
    }
    oo_value *kept = oo_build_cast(b, mask, OO_BOOL);
    if (oo_same_text(pool, "mean"))
        return kept;
    oo_value *seen =
        OO_EMIT_WITH(b, CumSum, OO_ATTRS(oo_attr_int("reverse", oo_same_text(pool, "last"))),
                     oo_build_cast(b, kept, OO_INT64), oo_build_int(b, 1));
    return OO_EMIT(b, And, kept, OO_EMIT(b, Equal, seen, oo_build_int(b, 1)));
}

/* Padding may hold NaN, so it is replaced and not multiplied. A sample without tokens gives 0. */
static oo_value *mean_of_kept(oo_builder *b, oo_value *x, oo_value *kept)
{
    kept = oo_build_unsqueeze(b, kept, OO_INTS(2));
    oo_value *tokens = OO_EMIT(b, Where, kept, x, oo_build_scalar_like(b, 0, x));
    oo_value *total = oo_build_sum(b, tokens, OO_INTS(1), false);
    oo_value *count = oo_build_sum(b, oo_build_cast_like(b, kept, x), OO_INTS(1), false);
    return OO_EMIT(b, Div, total, OO_EMIT(b, Max, count, oo_build_scalar_like(b, 1, x)));
}

static oo_value *mean_over(oo_builder *b, oo_value *x, oo_ints axes)
{
    return OO_EMIT_WITH(b, ReduceMean, OO_ATTRS(oo_attr_int("keepdims", 0)), x,
                        oo_build_ints(b, axes));
}

static oo_value *pool_sequence(oo_builder *b, oo_value *x, oo_value *mask, const char *pool)
{
    if (mask)
        return mean_of_kept(b, x, kept_positions(b, mask, x, pool));
    if (oo_same_text(pool, "mean"))
        return mean_over(b, x, OO_INTS(1));
    return oo_build_gather(b, x, 1, oo_build_int(b, oo_same_text(pool, "last") ? -1 : 0));
}

oo_pooled oo_build_pooled(oo_run *run, oo_builder *b, oo_value *value, const oo_type *type,
                          int axis)
{
    oo_arena *arena = run->scratch;
    const char *pool = oo_option_text(run, "pool", type->rank > 2 ? "mean" : "none");
    bool pools = !oo_same_text(pool, "none"), is_mean = oo_same_text(pool, "mean");
    const char *name = oo_quoted(arena, value->name);
    if (pools && (axis == 0 || type->rank < 3 || (type->rank > 3 && !is_mean)))
        oo_refuse_training(run,
                           oo_format(arena, "pool=%s needs a batch of sequences%s, but %s is %s",
                                     pool, is_mean ? " or images" : "", name,
                                     oo_type_text(arena, type)),
                           NULL);
    if (oo_argument_at(run, "mask", 0) && !(pools && type->rank == 3))
        oo_fail(run->ctx, OO_ERROR_USAGE, "head: mask= applies only where a sequence is pooled");
    oo_ints after = oo_ints_range(arena, axis + 1, type->rank);
    oo_ints others = oo_joined(b, oo_ints_range(arena, 0, axis), after);
    if (pools && type->rank > 3) {
        oo_ints spatial = {others.items + 1, others.count - 1};
        oo_value *mean = mean_over(b, oo_build_widened(b, value), spatial);
        return (oo_pooled){oo_build_cast(b, mean, type->dtype), 2,
                           oo_format(arena, "the spatial mean of %s", name)};
    }
    oo_value *x = oo_build_transpose(b, value, oo_joined(b, others, OO_INTS(axis)));
    if (!pools)
        return (oo_pooled){x, type->rank, name};
    oo_value *mask = choose_mask(run, type->dims[others.items[1]]);
    const char *kept = mask ? oo_format(arena, " that %s keeps", oo_quoted(arena, mask->name)) : "";
    x = pool_sequence(b, oo_build_widened(b, x), mask, pool);
    return (oo_pooled){oo_build_cast(b, x, type->dtype), 2,
                       oo_format(arena, "the %s of the positions of %s%s", pool, name, kept)};
}
