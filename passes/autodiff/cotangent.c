/* Zero and addition for gradients. That of a sequence has as many items, and that of an optional is
 * present exactly when the optional is. */
#include "passes/autodiff/cotangent.h"

#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "passes/analysis/activity.h"
#include "passes/autodiff/quantized_levels.h"

enum {
    LONGEST_UNROLLED = 8
};

/* The zero of `left` if there is no `right`, and else their sum. */
static oo_value *combine(oo_builder *b, oo_value *left, oo_value *right);

static oo_value *combine_at(oo_builder *b, oo_value *left, oo_value *right, oo_value *position)
{
    oo_value *item = OO_EMIT(b, SequenceAt, left, position);
    return combine(b, item, right ? OO_EMIT(b, SequenceAt, right, position) : NULL);
}

static oo_value *combine_sequences(oo_builder *b, oo_value *left, oo_value *right)
{
    int64_t length = 0;
    if (oo_dim_is_constant(left->type->length, &length) && length > 0 &&
        length <= LONGEST_UNROLLED) {
        oo_value *items[LONGEST_UNROLLED];
        for (int i = 0; i < length; i++)
            items[i] = combine_at(b, left, right, oo_build_int(b, i));
        return oo_build_value(b, OO_OP_SequenceConstruct, OO_NO_ATTRS, items, (int)length);
    }
    oo_value *empty = oo_build_empty_sequence(b, oo_innermost_dtype(left));
    if (oo_dim_is(left->type->length, 0))
        return empty;
    oo_counted_loop loop = oo_loop_begin(b, right ? "add_items" : "zero_items");
    oo_value *done = oo_loop_carry_sequence(&loop, empty);
    oo_value *item = combine_at(&loop.body, left, right, loop.index);
    oo_build_output(&loop.body, OO_EMIT(&loop.body, SequenceInsert, done, item));
    return oo_loop_end(&loop, OO_EMIT(b, SequenceLength, left))->outputs[0];
}

oo_value *oo_build_present_gradient(oo_builder *b, oo_value *gradient, oo_value *optional)
{
    /* What depends on the run is no constant. */
    if (!oo_is_sequence(gradient) && oo_target_has(b->ctx, OO_QUIRK_optional_refuses_constant))
        gradient = OO_EMIT(b, Where, OO_EMIT(b, OptionalHasElement, optional), gradient,
                           oo_build_scalar_like(b, 0, gradient));
    return OO_EMIT(b, Optional, gradient);
}

static oo_value *combine_optionals(oo_builder *b, oo_value *left, oo_value *right)
{
    oo_choice choice = oo_if_begin(b);
    oo_builder *yes = &choice.yes;
    oo_value *content = OO_EMIT(yes, OptionalGetElement, left);
    content = combine(yes, content, right ? OO_EMIT(yes, OptionalGetElement, right) : NULL);
    oo_build_output(yes, right ? OO_EMIT(yes, Optional, content)
                               : oo_build_present_gradient(yes, content, left));
    oo_build_output(&choice.no, left);
    return oo_if_end(&choice, OO_EMIT(b, OptionalHasElement, left))->outputs[0];
}

static oo_value *combine(oo_builder *b, oo_value *left, oo_value *right)
{
    if (oo_is_sequence(left))
        return combine_sequences(b, left, right);
    if (oo_is_optional(left))
        return combine_optionals(b, left, right);
    return right ? OO_EMIT(b, Add, left, right) : oo_build_filled_like(b, 0, left);
}

oo_value *oo_build_zero_gradient(oo_builder *b, oo_value *value)
{
    if (!oo_has_level_type(value) || !oo_dtype_of(value))
        return combine(b, value, NULL);
    oo_value *shape = oo_build_shape(b, value);
    oo_value *zeros = oo_build_filled(b, 0, oo_build_scalar(b, OO_FLOAT, 0), shape);
    oo_assume_shape(zeros, value);
    /* The gradient of one of the model's own inputs has its type, as oo_tape_gradient's has. */
    return value->input && !b->graph->owner && b->graph == value->graph &&
                   oo_carries_gradient(value)
               ? oo_build_cast_like(b, zeros, value)
               : zeros;
}

oo_value *oo_build_gradient_sum(oo_builder *b, oo_value *left, oo_value *right)
{
    return combine(b, left, right);
}

const oo_type *oo_gradient_type(oo_ctx *ctx, const oo_type *type)
{
    if (!type || !type->element)
        return type;
    oo_type bare = *type;
    bare.element = oo_gradient_type(ctx, type->element);
    if (bare.items)
        bare.item_values = OO_NEW_ARRAY(ctx->arena, const oo_tensor *, OO_SMALL_TENSOR);
    return oo_memdup(ctx->arena, &bare, sizeof bare);
}

oo_value *oo_build_item_sum(oo_builder *b, oo_value *sequence, oo_value *position, oo_value *item)
{
    /* Counted from the end, a position would mean another place in the shortened sequence. */
    double number = -1;
    if (!oo_constant_number(position, &number) || number < 0)
        position = OO_EMIT(b, Mod, oo_build_cast(b, position, OO_INT64),
                           OO_EMIT(b, SequenceLength, sequence));
    oo_value *before = OO_EMIT(b, SequenceAt, sequence, position);
    oo_assume_shape(before, item);
    return OO_EMIT(b, SequenceInsert, OO_EMIT(b, SequenceErase, sequence, position),
                   OO_EMIT(b, Add, before, item), position);
}

oo_value *oo_build_gradient_like(oo_builder *b, oo_value *gradient, const oo_value *like)
{
    if (oo_is_optional(gradient) == oo_is_optional(like))
        return gradient;
    return oo_is_optional(like) ? OO_EMIT(b, Optional, gradient)
                                : OO_EMIT(b, OptionalGetElement, gradient);
}
