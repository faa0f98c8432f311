/* Follows the changed sizes from a node's inputs to its results. */
#include "passes/surgery/set_shapes/factors.h"

#include "ir/graph/traits.h"
#include "ir/graph/verify.h"

oo_trace *oo_trace_of(oo_freer *f, const oo_value *value)
{
    void **slot = oo_map_pointer_slot(&f->traces, value);
    if (!*slot) {
        oo_trace trace = {.old = value ? value->type : NULL,
                          .old_contents = value ? value->contents : NULL};
        *slot = oo_memdup(f->scratch, &trace, sizeof trace);
    }
    return *slot;
}

const oo_dim *oo_old_dim(oo_freer *f, const oo_value *value, int64_t axis)
{
    const oo_type *old = oo_trace_of(f, value)->old;
    return old && oo_normalize_axis(&axis, old->rank) ? old->dims[axis] : NULL;
}

int64_t oo_old_size(oo_freer *f, const oo_value *value, int64_t axis)
{
    int64_t size = 0;
    return oo_dim_is_constant(oo_old_dim(f, value, axis), &size) ? size : -1;
}

const oo_factors *oo_factors_on(oo_freer *f, const oo_value *value, int64_t axis)
{
    const oo_trace *trace = oo_trace_of(f, value);
    if (!trace->axes || !oo_normalize_axis(&axis, trace->old->rank) || !trace->axes[axis].count)
        return NULL;
    return &trace->axes[axis];
}

bool oo_is_plain_axis(oo_freer *f, const oo_value *value, int64_t axis)
{
    const oo_factors *factors = oo_factors_on(f, value, axis);
    return factors && factors->count == 1 && !factors->items[0].guess &&
           factors->items[0].size == oo_old_dim(f, value, axis) &&
           !oo_dim_is(factors->items[0].size, 1);
}

_Noreturn void oo_refuse_to_free(oo_freer *f, const oo_node *node, const char *why)
{
    oo_raise(f->ctx, (oo_diagnostic){
                         .status = OO_ERROR_PASS,
                         .message = oo_format(f->scratch, "cannot carry the new sizes through %s",
                                              oo_node_label(f->scratch, node)),
                         .place = oo_graph_place(f->scratch, node->graph),
                         .why = why,
                         .hint = "export the model again with these sizes, or with dynamic axes",
                     });
}

static bool is_same_axis(oo_freer *f, const oo_value *a, int a_axis, const oo_value *b, int b_axis)
{
    return oo_dim_equal(oo_old_dim(f, a, a_axis), oo_old_dim(f, b, b_axis)) &&
           oo_dim_equal(oo_dim_of(a, a_axis), oo_dim_of(b, b_axis));
}

/* The factors of an input's axis that went through the node unchanged, wherever it moved. */
static const oo_factors *find_source(oo_freer *f, const oo_node *node, const oo_value *value,
                                     int axis)
{
    int back = axis - oo_rank(value);
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        if (oo_factors_on(f, input, back) &&
            (oo_has_trait(node, OO_ELEMENTWISE)
                 ? oo_old_dim(f, input, back) == oo_old_dim(f, value, back)
                 : is_same_axis(f, input, back, value, axis)))
            return oo_factors_on(f, input, back);
    }
    for (int i = 0; i < node->input_count; i++)
        for (int other = 0; other < oo_rank(oo_input(node, i)); other++)
            if (oo_factors_on(f, oo_input(node, i), other) &&
                is_same_axis(f, oo_input(node, i), other, value, axis))
                return oo_factors_on(f, oo_input(node, i), other);
    return NULL;
}

/* Such an axis holds several batches side by side, and passes for a single size from here on. */
static bool joins_batches(oo_freer *f, const oo_node *node, int axis)
{
    if (!node || (node->op != OO_OP_Concat && node->op != OO_OP_Tile))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (oo_factors_on(f, oo_input(node, i), axis) &&
            !oo_is_plain_axis(f, oo_input(node, i), axis))
            return true;
    return false;
}

void oo_derive_factors(oo_freer *f, const oo_node *node, oo_value *value)
{
    oo_trace *trace = oo_trace_of(f, value);
    int rank = oo_rank(value);
    for (int axis = 0; trace->old && trace->old->rank == rank && axis < rank; axis++) {
        if (trace->old->dims[axis] == oo_dim_of(value, axis))
            continue;
        if (!trace->axes)
            trace->axes = OO_NEW_ARRAY(f->scratch, oo_factors, rank);
        const oo_factors *source = node ? find_source(f, node, value, axis) : NULL;
        if (source)
            trace->axes[axis] = *source;
        else
            OO_PUSH(f->scratch, &trace->axes[axis],
                    (oo_factor){trace->old->dims[axis], oo_dim_constant(f->ctx, 1), value, axis,
                                joins_batches(f, node, axis) ? node : NULL});
    }
}

/* Whether an operator that keeps an axis's size still combines its places. */
static bool works_along(const oo_node *node, int axis, int rank)
{
    int64_t first = oo_get_int(node, "axis", -1);
    double along = 0;
    oo_normalize_axis(&first, rank);
    switch (oo_operator_of(node)->along) {
    case OO_ALONG_AXIS:
        return oo_has_old_meaning(node) ? axis >= first : axis == first;
    case OO_ALONG_AXES_FROM:
        return axis >= first;
    case OO_ALONG_AXIS_OPERAND:
        return !oo_operand_number(node, 1, &along) || along == axis || along == axis - rank;
    case OO_ALONG_LAST_TWO:
        return axis >= rank - 2;
    case OO_ALONG_TIME:
        return axis == oo_get_int(node, "layout", 0);
    case OO_ALONG_ALL_BUT_BATCH:
        return axis > 0;
    default:
        return false;
    }
}

static bool may_be_same(const oo_factor *a, const oo_factor *b)
{
    const oo_dim *left = oo_dim_of(a->origin, a->axis), *right = oo_dim_of(b->origin, b->axis);
    return a->size == b->size &&
           (left == right || (oo_dim_is_nameless(left) && oo_dim_is_nameless(right)));
}

/* How many axes of the node's first result have this factor. */
static int count_heirs(oo_freer *f, const oo_node *node, const oo_factor *factor)
{
    const oo_value *result = oo_result(node, 0);
    int count = 0;
    for (int axis = 0; axis < oo_rank(result); axis++) {
        const oo_factors *factors = oo_factors_on(f, result, axis);
        for (int i = 0; factors && i < factors->count; i++)
            count += may_be_same(&factors->items[i], factor);
    }
    return count;
}

/* With a batch of 1, broadcasting works whichever axes of size 1 it lines up. */
static bool pairs_samples(oo_freer *f, const oo_node *node, const oo_factor *factor)
{
    return oo_has_trait(node, OO_ELEMENTWISE) && oo_dim_is(factor->size, 1) && factor->axis == 0 &&
           !factor->origin->producer && count_heirs(f, node, factor) > 1;
}

void oo_require_samples_apart(oo_freer *f, const oo_node *node)
{
    if (node->has_subgraphs || node->op == OO_OP_UNKNOWN || oo_rank(oo_result(node, 0)) < 0)
        return;
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        for (int axis = 0; !oo_ignores_elements(node, i) && axis < oo_rank(input); axis++) {
            const oo_factors *factors = oo_factors_on(f, input, axis);
            for (int k = 0; factors && k < factors->count; k++) {
                const oo_factor *factor = &factors->items[k];
                if (pairs_samples(f, node, factor))
                    oo_refuse_to_free(
                        f, node,
                        "it would mix samples, since its inputs have the batch on different axes");
                if (factor->guess && (count_heirs(f, node, factor) != 1 ||
                                      (i == 0 && works_along(node, axis, oo_rank(input)))))
                    oo_refuse_to_free(
                        f, node,
                        oo_format(f->scratch,
                                  "it would mix samples, which %s puts on axis %d of its input %d",
                                  oo_node_label(f->scratch, factor->guess), axis, i));
            }
        }
    }
}
