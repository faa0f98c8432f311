/* Adapts the operands that were made for the old sizes: masks, class tokens, states and bounds. */
#include "ir/eval/evaluate.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "passes/surgery/set_shapes/factors.h"
#include "passes/surgery/set_shapes/free_sizes.h"

#include <string.h>

enum {
    MOST_STEPS = 64,
    LARGEST_EVALUATED = 1 << 26,
};

void oo_free_input(oo_node *node, int index, oo_value *value)
{
    oo_value *old = oo_input(node, index);
    oo_set_input(node, index, value);
    oo_prune_value(old);
}

/* NULL unless the value is computed from constants alone, by at most `*steps` nodes. */
static const oo_tensor *evaluate(oo_freer *f, oo_arena *arena, const oo_value *value, int *steps)
{
    const oo_tensor *constant = oo_constant(value);
    const oo_node *node = value->producer;
    if (oo_trace_of(f, value)->follows || oo_static_count(value) > LARGEST_EVALUATED)
        return NULL;
    if (constant)
        return oo_tensor_available(f->ctx, constant) ? oo_tensor_load(arena, constant) : NULL;
    if (!node || --*steps < 0 || !oo_can_evaluate(oo_operator_of(node)))
        return NULL;
    const oo_tensor **inputs = OO_NEW_ARRAY(arena, const oo_tensor *, node->input_count);
    const oo_tensor **outputs = OO_NEW_ARRAY(arena, const oo_tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = oo_input(node, i) ? evaluate(f, arena, oo_input(node, i), steps) : NULL;
        if (oo_input(node, i) && !inputs[i])
            return NULL;
    }
    return oo_evaluate(arena, node, inputs, outputs) ? outputs[value->index] : NULL;
}

const oo_tensor *oo_evaluate_unchanged(oo_freer *f, oo_arena *arena, const oo_value *value)
{
    int steps = MOST_STEPS;
    return evaluate(f, arena, value, &steps);
}

/* Whether it is a constant that repeats along an axis after so many places. */
static bool has_period(oo_freer *f, const oo_value *value, int back, int64_t period)
{
    oo_arena *arena = oo_arena_open(f->ctx);
    const oo_tensor *tensor = oo_evaluate_unchanged(f, arena, value);
    bool equal = tensor && tensor->count > 0 && oo_dtype_bits(tensor->dtype) >= 8;
    size_t slice = equal ? oo_payload_size(tensor->dtype, 1) : 0;
    for (int axis = back + 1; equal && axis < 0; axis++)
        slice *= (size_t)tensor->dims[tensor->rank + axis];
    size_t block = equal ? slice * (size_t)tensor->dims[tensor->rank + back] : 0;
    for (size_t at = 0; equal && at < tensor->size; at += block) {
        const char *first = (const char *)tensor->data + at;
        equal = memcmp(first, first + slice * (size_t)period, block - slice * (size_t)period) == 0;
    }
    oo_arena_close(arena);
    return equal;
}

/* Proven to be the same all along an axis, which is counted from the end. */
static bool is_uniform(oo_freer *f, const oo_value *value, int back, int *steps)
{
    if (oo_rank(value) < 0 || --*steps < 0)
        return false;
    if (oo_rank(value) < -back || oo_static_dim(value, back) == 1 ||
        oo_produced_by(value, OO_OP_ConstantOfShape))
        return true;
    const oo_node *node = value->producer;
    if (node && node->op == OO_OP_Expand)
        return is_uniform(f, oo_input(node, 0), back, steps);
    if (!node || !oo_has_trait(node, OO_ELEMENTWISE) || oo_node_is_random(node))
        return has_period(f, value, back, 1);
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i) && !is_uniform(f, oo_input(node, i), back, steps))
            return false;
    return true;
}

/* An axis of a value, counted from the end. */
typedef struct {
    oo_value *value;
    int back;
} axis_of;

static _Noreturn void refuse_operand(oo_freer *f, const oo_node *node, int index, int back)
{
    const oo_value *operand = oo_input(node, index);
    oo_require_no_conflict(f->scratch, node);
    oo_refuse_to_free(f, node,
                      oo_format(f->scratch, "its input %d is %s, made for the old size on axis %d",
                                index, oo_type_text(f->scratch, operand->type),
                                oo_rank(operand) + back));
}

static bool lags_behind(oo_freer *f, axis_of operand, axis_of leader)
{
    return oo_factors_on(f, leader.value, leader.back) &&
           !oo_factors_on(f, operand.value, operand.back) &&
           oo_static_dim(operand.value, operand.back) >= 0 &&
           oo_dim_of(operand.value, operand.back) != oo_dim_of(leader.value, leader.back);
}

static bool lie_alike(const oo_factors *a, const oo_factors *b)
{
    for (int i = 0; a->count == b->count && i < a->count; i++)
        if (a->items[i].stride != b->items[i].stride)
            return false;
    return true;
}

/* Sets an input to a value that differs from the old one on an axis that had not changed. */
static void replace_operand(oo_freer *f, oo_node *node, int index, oo_value *value)
{
    oo_trace *trace = oo_trace_of(f, value);
    *trace = *oo_trace_of(f, oo_input(node, index));
    trace->old_contents = NULL;
    oo_free_input(node, index, value);
}

static oo_value *ones_but(oo_freer *f, int count, int place, oo_value *entry)
{
    oo_value **parts = OO_NEW_ARRAY(f->scratch, oo_value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = i == place ? entry : oo_build_ints(f->b, OO_INTS(1));
    return oo_build_concat(f->b, 0, parts, count);
}

static void keep_one_slice(oo_freer *f, oo_node *node, int index, int back)
{
    oo_value *operand = oo_input(node, index);
    int steps = MOST_STEPS;
    if (!is_uniform(f, operand, back, &steps))
        refuse_operand(f, node, index, back);
    replace_operand(f, node, index, oo_build_slice(f->b, operand, oo_rank(operand) + back, 0, 1));
}

/* For an axis such as batch * heads, along which the operand is the same for each sample. */
static bool repeat_for_samples(oo_freer *f, oo_node *node, int index, int back,
                               const oo_factors *factors)
{
    oo_value *operand = oo_input(node, index);
    const oo_factor *factor = &factors->items[0];
    int64_t size = 0, period = 0;
    if (factors->count != 1 || !oo_dim_is_constant(factor->size, &size) ||
        !oo_dim_is_constant(factor->stride, &period) || period == 1 ||
        size * period != oo_static_dim(operand, back) || !has_period(f, operand, back, period))
        return false;
    int rank = oo_rank(operand);
    oo_value *count = oo_build_dims(f->b, factor->origin, OO_INTS(factor->axis));
    oo_value *sample = oo_build_slice(f->b, operand, rank + back, 0, period);
    replace_operand(f, node, index,
                    OO_EMIT(f->b, Tile, sample, ones_but(f, rank, rank + back, count)));
    return true;
}

/* Makes an operand that the node broadcasts go with a changed axis of another value. */
static void fit_broadcast(oo_freer *f, oo_node *node, int index, int back, axis_of leader)
{
    oo_value *operand = oo_input(node, index);
    const oo_factors *own = oo_factors_on(f, operand, back);
    const oo_factors *led = oo_factors_on(f, leader.value, leader.back);
    bool was_alike = oo_old_dim(f, operand, back) == oo_old_dim(f, leader.value, leader.back);
    if (own && led && was_alike && !lie_alike(own, led))
        oo_refuse_to_free(f, node, "its inputs hold the changed sizes in different orders");
    if (!led || !lags_behind(f, (axis_of){operand, back}, leader) ||
        oo_static_dim(operand, back) == 1)
        return;
    if (!was_alike)
        refuse_operand(f, node, index, back);
    if (!repeat_for_samples(f, node, index, back, led))
        keep_one_slice(f, node, index, back);
}

/* The same for an operand that must have the very size. */
static void fit_exactly(oo_freer *f, oo_node *node, int index, int back, axis_of leader)
{
    oo_value *operand = oo_input(node, index);
    if (!lags_behind(f, (axis_of){operand, back}, leader))
        return;
    if (oo_static_dim(operand, back) == 1 && oo_trace_of(f, operand)->from_input &&
        !oo_produced_by(operand, OO_OP_Expand))
        refuse_operand(f, node, index, back);
    fit_broadcast(f, node, index, back, leader);
    oo_value *shape =
        ones_but(f, -back, 0, oo_build_dims(f->b, leader.value, OO_INTS(leader.back)));
    replace_operand(f, node, index, OO_EMIT(f->b, Expand, oo_input(node, index), shape));
}

typedef void fitter(oo_freer *f, oo_node *node, int index, int back, axis_of leader);

/* On the axes from `last` backwards, but for `skipped`. */
static void fit_all_inputs(oo_freer *f, oo_node *node, fitter *fit, int last, int skipped)
{
    for (int i = 0; i < node->input_count; i++) {
        oo_value *leader = oo_input(node, i);
        for (int back = last; back >= -oo_rank(leader); back--)
            for (int k = 0;
                 back != skipped && oo_factors_on(f, leader, back) && k < node->input_count; k++)
                if (k != i)
                    fit(f, node, k, back, (axis_of){leader, back});
    }
}

static void require_equal_inner_sizes(oo_freer *f, oo_node *node, int left_back, int right_back)
{
    axis_of sides[] = {{oo_input(node, 0), left_back}, {oo_input(node, 1), right_back}};
    for (int i = 0; i < 2; i++)
        if (lags_behind(f, sides[i], sides[1 - i]))
            refuse_operand(f, node, i, sides[i].back);
}

static void free_gemm(oo_freer *f, oo_node *node)
{
    oo_value *a = oo_input(node, 0);
    int summed = oo_summed_axis(node);
    int columns = oo_get_int(node, "transB", 0) ? -2 : -1;
    require_equal_inner_sizes(f, node, summed, -3 - columns);
    for (int back = -2; back >= -oo_rank(a); back--)
        fit_broadcast(f, node, 2, back, (axis_of){a, back == summed ? -1 : back});
    fit_broadcast(f, node, 2, -1, (axis_of){oo_input(node, 1), columns});
}

static void free_recurrence(oo_freer *f, oo_node *node)
{
    int batch = oo_get_int(node, "layout", 0) ? -3 : -2;
    oo_value *x = oo_input(node, 0);
    if (oo_factors_on(f, x, -5 - batch) && oo_constant(oo_input(node, 4)) &&
        !oo_trace_of(f, oo_input(node, 4))->follows)
        oo_refuse_to_free(f, node, "its sequence_lens are constants, made for the old length");
    fit_exactly(f, node, 4, -1, (axis_of){x, batch});
    for (int i = 5; i <= 6; i++)
        fit_exactly(f, node, i, batch, (axis_of){x, batch});
}

static void set_entry(oo_freer *f, oo_node *node, int index, int place, oo_value *entry)
{
    oo_value *list = oo_input(node, index);
    int count = (int)oo_static_count(list);
    oo_value **parts = OO_NEW_ARRAY(f->scratch, oo_value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = i == place ? oo_build_cast_like(f->b, entry, list)
                              : oo_build_slice(f->b, list, 0, i, i + 1);
    oo_free_input(node, index, oo_build_concat(f->b, 0, parts, count));
}

/* An entry of a list that was a constant, and still is the same; else -1. */
static int64_t spelled_entry(oo_freer *f, const oo_value *list, int place)
{
    const oo_dim *const *old = oo_trace_of(f, list)->old_contents;
    int64_t size = 0;
    bool is_spelled = list->contents && place < oo_static_count(list) &&
                      (!old || old[place] == list->contents[place]) &&
                      oo_dim_is_constant(list->contents[place], &size);
    return is_spelled ? size : -1;
}

static void free_expand(oo_freer *f, oo_node *node)
{
    oo_value *x = oo_input(node, 0), *shape = oo_input(node, 1);
    int count = shape->contents ? (int)oo_static_count(shape) : 0;
    for (int place = 0; place < count; place++) {
        int64_t size = spelled_entry(f, shape, place);
        const oo_dim *const *old = oo_trace_of(f, shape)->old_contents;
        if (old && old[place] != shape->contents[place] && !oo_factors_on(f, x, place - count) &&
            oo_static_dim(x, place - count) > 1)
            keep_one_slice(f, node, 0, place - count);
        if (!oo_factors_on(f, x, place - count) || size < 0 || size == 1)
            continue;
        if (size != oo_old_size(f, x, place - count))
            oo_refuse_to_free(f, node,
                              "it stretches a changed axis, which needs the old size of 1");
        set_entry(f, node, 1, place, oo_build_ints(f->b, OO_INTS(1)));
    }
}

/* A size that the node used to keep is still kept. One that it used to set is still set. */
static void free_resize(oo_freer *f, oo_node *node)
{
    oo_value *x = oo_input(node, 0), *sizes = oo_input(node, 3);
    oo_ints axes = oo_get_ints(node, "axes");
    for (int place = 0; sizes && place < (axes.count ? axes.count : oo_rank(x)); place++) {
        int64_t axis = axes.count ? axes.items[place] : place;
        int64_t size = spelled_entry(f, sizes, place);
        if (oo_factors_on(f, x, axis) && size >= 0 && size == oo_old_size(f, x, axis))
            set_entry(f, node, 3, place, oo_build_dims(f->b, x, OO_INTS(axis)));
    }
}

static void open_end(oo_freer *f, oo_node *node, int place)
{
    if (oo_input(node, 2)) {
        bool is_narrow = oo_dtype_of(oo_input(node, 2)) == OO_INT32;
        set_entry(f, node, 2, place,
                  oo_build_ints(f->b, OO_INTS(is_narrow ? INT32_MAX : INT64_MAX)));
        return;
    }
    oo_ints given = oo_get_ints(node, "ends");
    int64_t *ends = oo_memdup(f->scratch, given.items, given.count * sizeof *given.items);
    ends[place] = INT64_MAX;
    oo_set_attr(node, oo_attr_ints("ends", (oo_ints){ends, given.count}));
}

static void free_slice(oo_freer *f, oo_node *node)
{
    oo_value *x = oo_input(node, 0);
    oo_ints starts = {0}, ends = {0}, axes = {0};
    if (!oo_operand_ints(node, 1, &starts) || !oo_operand_ints(node, 2, &ends) ||
        (oo_has_operand(node, 3) && !oo_operand_ints(node, 3, &axes)) ||
        oo_trace_of(f, oo_input(node, 1))->follows || oo_trace_of(f, oo_input(node, 2))->follows)
        return;
    for (int i = 0; i < starts.count && i < ends.count; i++) {
        int64_t axis = i < axes.count ? axes.items[i] : i, size = oo_old_size(f, x, axis);
        if (!oo_factors_on(f, x, axis) || size < 0)
            continue;
        bool is_whole = starts.items[i] == 0 && ends.items[i] >= size;
        if (!is_whole && (ends.items[i] == size || !oo_is_plain_axis(f, x, axis)))
            oo_refuse_to_free(f, node, "its bounds on a changed axis were made for the old size");
        if (ends.items[i] == size)
            open_end(f, node, i);
    }
}

/* Whether constant indices take every place of the first `depth` axes from `first` on, in order. */
static bool takes_all_in_order(oo_freer *f, const oo_node *node, int first, int depth)
{
    oo_arena *arena = oo_arena_open(f->ctx);
    const oo_tensor *indices = oo_evaluate_unchanged(f, arena, oo_input(node, 1));
    bool ordered = indices && indices->rank > (node->op == OO_OP_GatherND);
    int64_t count = ordered ? indices->count / depth : 0, places = 1;
    for (int k = depth - 1; ordered && k >= 0; k--) {
        int64_t size = oo_old_size(f, oo_input(node, 0), first + k);
        ordered = size > 0 && size <= count / places;
        for (int64_t i = 0; ordered && i < count; i++)
            ordered = oo_tensor_int(indices, i * depth + k) == i / places % size;
        places *= ordered ? size : 1;
    }
    oo_arena_close(arena);
    return ordered && places == count;
}

static void become_reshape(oo_freer *f, oo_node *node, oo_ints shape)
{
    oo_remove_attr(node, "axis");
    oo_remove_attr(node, "batch_dims");
    node->op_type = oo_op_name(OO_OP_Reshape);
    oo_free_input(node, 1, oo_build_ints(f->b, shape));
    oo_node_resolve(node);
}

static bool old_static_shape(oo_freer *f, const oo_value *value, oo_ints *shape)
{
    const oo_type *old = oo_trace_of(f, value)->old;
    if (!old || old->rank < 0)
        return false;
    int64_t *sizes = OO_NEW_ARRAY(f->scratch, int64_t, old->rank);
    for (int axis = 0; axis < old->rank; axis++)
        sizes[axis] = oo_old_size(f, value, axis);
    *shape = (oo_ints){sizes, old->rank};
    return !oo_ints_contain(*shape, -1);
}

/* Exporters write x[arange(batch), ...] with constant indices. */
static void free_indexing(oo_freer *f, oo_node *node)
{
    oo_value *x = oo_input(node, 0), *indices = oo_input(node, 1);
    bool by_tuples = node->op == OO_OP_GatherND || node->op == OO_OP_ScatterND;
    int64_t first = oo_get_int(node, by_tuples ? "batch_dims" : "axis", 0);
    int64_t depth = by_tuples ? oo_static_dim(indices, -1) : 1;
    if (!oo_normalize_axis(&first, oo_rank(x)) || oo_trace_of(f, indices)->follows)
        return;
    for (int64_t axis = first; axis < first + depth && axis < oo_rank(x); axis++) {
        if (!oo_factors_on(f, x, axis))
            continue;
        oo_ints shape = {0};
        if ((node->op == OO_OP_Gather || node->op == OO_OP_GatherND) &&
            old_static_shape(f, node->outputs[0], &shape) &&
            takes_all_in_order(f, node, (int)first, (int)depth)) {
            become_reshape(f, node, shape);
            return;
        }
        bool lists_all = !oo_trace_of(f, indices)->from_input &&
                         oo_static_count(indices) / depth >= oo_old_size(f, x, axis);
        if (lists_all || !oo_is_plain_axis(f, x, axis))
            oo_refuse_to_free(f, node,
                              "its indices into a changed axis were made for the old size");
    }
}

static void require_axes_kept(oo_freer *f, oo_node *node)
{
    oo_value *x = oo_input(node, 0);
    oo_ints axes = {0};
    bool is_given = oo_operand_ints(node, 1, &axes);
    for (int axis = 0; axis < oo_rank(x); axis++)
        if (oo_factors_on(f, x, axis) && oo_old_size(f, x, axis) == 1 &&
            (!is_given || oo_ints_contain(axes, axis) || oo_ints_contain(axes, axis - oo_rank(x))))
            oo_refuse_to_free(f, node, "it removes a changed axis, which needs the old size of 1");
}

void oo_free_operands(oo_freer *f, oo_node *node)
{
    oo_value *x = oo_input(node, 0);
    int64_t axis = oo_get_int(node, "axis", 0);
    oo_ints sizes = {0};
    switch (node->op) {
    case OO_OP_Attention:
        fit_broadcast(f, node, 3, -4, (axis_of){x, -oo_rank(x)});
        break;
    case OO_OP_Concat:
        for (int i = 0; i < node->input_count && axis >= 0; i++)
            axis -= oo_rank(oo_input(node, i)) > axis ? oo_rank(oo_input(node, i)) : 0;
        fit_all_inputs(f, node, fit_exactly, -1, (int)axis);
        break;
    case OO_OP_Expand:
        free_expand(f, node);
        break;
    case OO_OP_GatherElements:
    case OO_OP_ScatterElements:
        for (int back = -oo_rank(x); back < 0; back++)
            for (int i = 1; back != axis && back + oo_rank(x) != axis && i < node->input_count; i++)
                fit_exactly(f, node, i, back, (axis_of){x, back});
        free_indexing(f, node);
        break;
    case OO_OP_Gather:
    case OO_OP_GatherND:
    case OO_OP_ScatterND:
        free_indexing(f, node);
        break;
    case OO_OP_Gemm:
        free_gemm(f, node);
        break;
    case OO_OP_GridSample:
        fit_exactly(f, node, 1, -oo_rank(x), (axis_of){x, -oo_rank(x)});
        break;
    case OO_OP_GRU:
    case OO_OP_LSTM:
    case OO_OP_RNN:
        free_recurrence(f, node);
        break;
    case OO_OP_MatMul:
        require_equal_inner_sizes(f, node, -1, oo_rank(oo_input(node, 1)) == 1 ? -1 : -2);
        fit_all_inputs(f, node, fit_broadcast, -3, 0);
        break;
    case OO_OP_Resize:
        free_resize(f, node);
        break;
    case OO_OP_RotaryEmbedding:
        for (int i = oo_input(node, 3) ? 3 : 1; i < node->input_count; i++)
            fit_exactly(f, node, i, i == 3 ? -2 : -3, (axis_of){x, -oo_rank(x)});
        break;
    case OO_OP_Slice:
        free_slice(f, node);
        break;
    case OO_OP_Split:
        if (oo_factors_on(f, x, axis) && oo_operand_ints(node, 1, &sizes) &&
            !oo_trace_of(f, oo_input(node, 1))->follows)
            oo_refuse_to_free(f, node, "the sizes of its parts add up to the old size");
        break;
    case OO_OP_Squeeze:
        require_axes_kept(f, node);
        break;
    default:
        if (oo_has_trait(node, OO_ELEMENTWISE))
            fit_all_inputs(f, node, fit_broadcast, -1, 0);
    }
}
