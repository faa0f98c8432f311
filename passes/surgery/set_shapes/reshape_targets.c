/* Finds the axes of a Reshape's result that the changed sizes belong to, and respells its target.
 *
 * A factor keeps its stride in the order of the elements, which says where it goes. Only one of
 * size 1 can lie on the border between axes, and leave a choice. */
#include "ir/infer/infer.h"
#include "passes/surgery/set_shapes/factors.h"

typedef struct {
    oo_freer *f;
    oo_node *node;
    oo_value *x, *y;
    int rank;
    const oo_dim **strides; /* of the old result */
    int free_axis;          /* where the target has -1; else -1 */
    oo_factors *axes;
} reshaping;

static const oo_dim *old_stride(oo_freer *f, const oo_value *value, int axis)
{
    const oo_dim *stride = oo_dim_constant(f->ctx, 1);
    while (++axis < oo_trace_of(f, value)->old->rank)
        stride = oo_dim_mul(f->ctx, stride, oo_old_dim(f, value, axis));
    return stride;
}

/* NULL unless it is proven to leave no remainder. */
static const oo_dim *quotient(oo_ctx *ctx, const oo_dim *whole, const oo_dim *part)
{
    const oo_dim *result = oo_dim_floor_div(ctx, whole, part);
    return oo_dim_equal(oo_dim_mul(ctx, result, part), whole) ? result : NULL;
}

/* The neighbouring axes of size 1 that have this stride. */
typedef struct {
    int first, count;
} units;

static units find_units(oo_freer *f, const oo_value *value, const oo_dim *stride)
{
    units found = {0};
    for (int axis = oo_trace_of(f, value)->old->rank - 1; axis >= 0; axis--)
        if (oo_old_size(f, value, axis) == 1 && oo_dim_equal(old_stride(f, value, axis), stride))
            found = (units){axis, found.count + 1};
    return found;
}

/* -1 if the result has no axis of size 1 there. */
static int choose_unit(const reshaping *r, int from, const oo_dim *stride, oo_factor *factor)
{
    units before = find_units(r->f, r->x, stride), after = find_units(r->f, r->y, stride);
    int place = oo_old_size(r->f, r->x, from) == 1 ? from - before.first : -1;
    if (after.count == 0)
        return -1;
    if (place >= 0 && before.count == after.count)
        return after.first + place;
    factor->guess = after.count == 1 ? NULL : r->node;
    if (r->free_axis >= after.first && r->free_axis < after.first + after.count && place != 0)
        return r->free_axis;
    return place > 0 && place == before.count - 1 ? after.first + after.count - 1 : after.first;
}

static bool can_hold(const reshaping *r, int axis, const oo_dim *stride, const oo_dim *size)
{
    oo_ctx *ctx = r->f->ctx;
    const oo_dim *inner = quotient(ctx, stride, r->strides[axis]);
    return oo_old_size(r->f, r->y, axis) != 1 &&
           quotient(ctx, oo_old_dim(r->f, r->y, axis), oo_dim_mul(ctx, inner, size));
}

/* On a border it joins the axis that the target leaves open, else the inner one as in
 * batch * heads, unless that is the last: features stay what they are. */
static int choose_host(const reshaping *r, const oo_dim *stride, const oo_dim *size)
{
    int chosen = -1;
    for (int axis = 0; axis < r->rank; axis++)
        if (can_hold(r, axis, stride, size) &&
            (chosen < 0 || (axis < r->rank - 1 && chosen != r->free_axis)))
            chosen = axis;
    return chosen;
}

static bool place_factor(reshaping *r, int from, oo_factor factor)
{
    oo_ctx *ctx = r->f->ctx;
    const oo_dim *stride = oo_dim_mul(ctx, factor.stride, old_stride(r->f, r->x, from));
    bool is_unit = oo_dim_is(factor.size, 1);
    int axis = is_unit ? choose_unit(r, from, stride, &factor) : -1;
    if (axis < 0) {
        axis = choose_host(r, stride, factor.size);
        factor.guess = is_unit && !factor.guess ? r->node : factor.guess;
    }
    if (axis < 0)
        return false;
    factor.stride = quotient(ctx, stride, r->strides[axis]);
    OO_PUSH(r->f->scratch, &r->axes[axis], factor);
    return true;
}

static bool place_factors(reshaping *r)
{
    for (int axis = 0; axis < r->rank; axis++)
        r->strides[axis] = old_stride(r->f, r->y, axis);
    for (int axis = 0; axis < oo_rank(r->x); axis++) {
        const oo_factors *factors = oo_factors_on(r->f, r->x, axis);
        for (int i = 0; factors && i < factors->count; i++)
            if (!place_factor(r, axis, factors->items[i]))
                return false;
    }
    return r->rank > 0;
}

/* What is left of an axis of the result without its factors. */
static const oo_dim *fixed_part(const reshaping *r, int axis)
{
    const oo_dim *size = oo_old_dim(r->f, r->y, axis);
    for (int i = 0; i < r->axes[axis].count; i++)
        size = quotient(r->f->ctx, size, r->axes[axis].items[i].size);
    return size;
}

static const oo_dim *new_size(const reshaping *r, int axis)
{
    const oo_dim *size = fixed_part(r, axis);
    for (int i = 0; i < r->axes[axis].count; i++) {
        const oo_factor *factor = &r->axes[axis].items[i];
        size = oo_dim_mul(r->f->ctx, size, oo_dim_of(factor->origin, factor->axis));
    }
    return size;
}

static oo_value *build_size(const reshaping *r, int axis)
{
    oo_builder *b = r->f->b;
    int64_t fixed = 1;
    if (!oo_dim_is_constant(fixed_part(r, axis), &fixed))
        oo_refuse_to_free(
            r->f, r->node,
            "it merges a changed size with a dynamic one, and needs its -1 elsewhere");
    oo_value *size = fixed == 1 ? NULL : oo_build_ints(b, OO_INTS(fixed));
    for (int i = 0; i < r->axes[axis].count; i++) {
        const oo_factor *factor = &r->axes[axis].items[i];
        oo_value *part = oo_build_dims(b, factor->origin, OO_INTS(factor->axis));
        size = size ? OO_EMIT(b, Mul, size, part) : part;
    }
    return size;
}

/* A constant, as far as 0 and -1 can stand for the sizes. */
static void respell_target(const reshaping *r)
{
    oo_builder *b = r->f->b;
    oo_value *target = oo_input(r->node, 1);
    oo_value **sizes = OO_NEW_ARRAY(r->f->scratch, oo_value *, r->rank);
    bool has_free_axis = r->free_axis >= 0 && !oo_dim_is_constant(new_size(r, r->free_axis), NULL);
    bool copies = false;
    for (int axis = 0; axis < r->rank; axis++) {
        int64_t size = 0;
        if (oo_dim_is_constant(new_size(r, axis), &size)) {
            sizes[axis] = oo_build_ints(b, OO_INTS(size));
        } else if (axis == r->free_axis || (!has_free_axis && r->axes[axis].count)) {
            sizes[axis] = oo_build_ints(b, OO_INTS(-1));
            has_free_axis = true;
        } else if (oo_dim_equal(new_size(r, axis), oo_dim_of(r->x, axis))) {
            sizes[axis] = oo_build_ints(b, OO_INTS(0));
            copies = true;
        } else if (r->axes[axis].count) {
            sizes[axis] = build_size(r, axis);
        } else {
            sizes[axis] = oo_build_slice(b, target, 0, axis, axis + 1);
        }
    }
    if (copies)
        oo_remove_attr(r->node, "allowzero");
    oo_free_input(r->node, 1, oo_build_concat(b, 0, sizes, r->rank));
}

static const oo_dim *element_count(oo_ctx *ctx, const oo_value *value)
{
    const oo_dim *count = oo_rank(value) < 0 ? NULL : oo_dim_constant(ctx, 1);
    for (int axis = 0; axis < oo_rank(value); axis++)
        count = oo_dim_mul(ctx, count, oo_dim_of(value, axis));
    return count;
}

/* A target that is computed from the changed sizes knows better than a guess where they go. */
static bool target_knows_better(const reshaping *r)
{
    return oo_trace_of(r->f, oo_input(r->node, 1))->follows &&
           oo_dim_equal(element_count(r->f->ctx, r->x), element_count(r->f->ctx, r->y)) &&
           (r->free_axis < 0 ||
            oo_dim_equal(oo_dim_of(r->y, r->free_axis), oo_old_dim(r->f, r->y, r->free_axis)));
}

/* For a Reshape whose factors have no single axis each. */
static void require_open_target(const reshaping *r)
{
    oo_value *target = oo_input(r->node, 1);
    const oo_dim *const *sizes = oo_static_count(target) > 0 ? target->contents : NULL;
    int count = 0;
    bool has_unit = false;
    for (int axis = 0; axis < oo_rank(r->x); axis++) {
        const oo_factors *factors = oo_factors_on(r->f, r->x, axis);
        for (int i = 0; factors && i < factors->count; i++, count++)
            has_unit |= oo_dim_is(factors->items[i].size, 1);
    }
    if (r->rank != 0 && (!sizes || target_knows_better(r)))
        return;
    bool starts_open = sizes && (!oo_dim_is_constant(sizes[0], NULL) || r->free_axis == 0);
    if (has_unit ? !starts_open : r->free_axis < 0 || count > 1)
        oo_refuse_to_free(r->f, r->node,
                          "a changed size does not go into one axis of its result, and its target "
                          "does not say how to share it out");
}

static bool has_unknown_size(const oo_value *value)
{
    for (int axis = 0; axis < oo_rank(value); axis++)
        if (oo_dim_is_nameless(oo_dim_of(value, axis)))
            return true;
    return oo_rank(value) < 0;
}

void oo_free_reshape(oo_freer *f, oo_node *node)
{
    oo_value *target = oo_input(node, 1);
    reshaping r = {f, node, oo_input(node, 0), node->outputs[0], .free_axis = -1};
    const oo_type *old = oo_trace_of(f, r.y)->old;
    r.rank = old ? old->rank : OO_UNRANKED;
    for (int i = 0; target->contents && i < oo_static_count(target); i++)
        r.free_axis = oo_dim_is(target->contents[i], -1) ? i : r.free_axis;
    oo_infer_node(node);
    if (!oo_trace_of(f, r.x)->axes) {
        if (oo_trace_of(f, r.x)->reached && has_unknown_size(r.x) && r.free_axis > 0 &&
            oo_dim_is(target->contents[0], 1))
            oo_refuse_to_free(f, node,
                              "it may spell out the batch, but its input's shape is not known");
        oo_derive_factors(f, node, r.y);
        return;
    }
    r.strides = OO_NEW_ARRAY(f->scratch, const oo_dim *, r.rank + 1);
    r.axes = OO_NEW_ARRAY(f->scratch, oo_factors, r.rank + 1);
    if (!target->contents || !place_factors(&r)) {
        require_open_target(&r);
        oo_derive_factors(f, node, r.y);
        return;
    }
    const oo_dim **sizes = OO_NEW_ARRAY(f->scratch, const oo_dim *, r.rank);
    bool fits = true;
    for (int axis = 0; axis < r.rank; axis++) {
        sizes[axis] = new_size(&r, axis);
        fits = fits && oo_dim_equal(sizes[axis], oo_dim_of(r.y, axis));
    }
    if (!fits && target_knows_better(&r)) {
        oo_derive_factors(f, node, r.y);
        return;
    }
    if (!fits) {
        respell_target(&r);
        oo_record_only_type(r.y, oo_tensor_type(f->ctx, old->dtype, r.rank, sizes));
    }
    oo_trace_of(f, r.y)->axes = r.axes;
}

void oo_free_flatten(oo_freer *f, oo_node *node)
{
    oo_value *x = oo_input(node, 0), *y = node->outputs[0];
    int64_t border = oo_get_int(node, "axis", 1);
    border += border < 0 ? oo_rank(x) : 0;
    oo_infer_node(node);
    if (!oo_trace_of(f, x)->axes || oo_rank(y) != 2 || !oo_old_dim(f, y, 1))
        return;
    oo_factors *axes = oo_trace_of(f, y)->axes = OO_NEW_ARRAY(f->scratch, oo_factors, 2);
    for (int from = 0; from < oo_rank(x); from++) {
        const oo_factors *factors = oo_factors_on(f, x, from);
        int axis = from >= border;
        for (int i = 0; factors && i < factors->count; i++) {
            oo_factor factor = factors->items[i];
            const oo_dim *stride = oo_dim_mul(f->ctx, factor.stride, old_stride(f, x, from));
            factor.stride = quotient(f->ctx, stride, old_stride(f, y, axis));
            if (!factor.guess && oo_dim_is(factor.size, 1) && oo_old_size(f, y, axis) != 1)
                factor.guess = node;
            OO_PUSH(f->scratch, &axes[axis], factor);
        }
    }
}
