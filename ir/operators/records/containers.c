/* Sequences and optionals. A sequence's `element` is what all its items have in common. */
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"

typedef struct {
    const oo_type *type;
    const oo_tensor *known;
} sequence_item;

typedef struct {
    int count;
    sequence_item at[OO_SMALL_TENSOR + 1];
} item_list;

static sequence_item input_item(const oo_site *site, int index)
{
    const oo_value *value = oo_input(site->node, index);
    return value ? (sequence_item){value->type, value->known} : (sequence_item){0};
}

const oo_type *oo_sequence_type(oo_ctx *ctx, const oo_type *element, const oo_dim *length)
{
    oo_type type = {
        .kind = OO_TYPE_SEQUENCE, .rank = OO_UNRANKED, .element = element, .length = length};
    return oo_memdup(ctx->arena, &type, sizeof type);
}

/* `element` describes the items of an empty list. */
static void yield_items(oo_site *site, const item_list *items, const oo_type *element)
{
    oo_ctx *ctx = site->ctx;
    for (int i = 0; i < items->count; i++)
        element = i ? oo_common_type(ctx, element, items->at[i].type) : items->at[0].type;
    oo_type type = *oo_sequence_type(ctx, element, oo_dim_constant(ctx, items->count));
    if (items->count > 0 && items->count <= OO_SMALL_TENSOR) {
        const oo_type **types = OO_NEW_ARRAY(ctx->arena, const oo_type *, items->count);
        const oo_tensor **values = OO_NEW_ARRAY(ctx->arena, const oo_tensor *, items->count);
        for (int i = 0; i < items->count; i++) {
            types[i] = items->at[i].type;
            values[i] = items->at[i].known;
        }
        type.items = types;
        type.item_values = values;
    }
    oo_yield_type(site, 0, oo_memdup(ctx->arena, &type, sizeof type));
}

/* The first input's type; one that says nothing if it is not known to be a sequence. */
static const oo_type *input_sequence(const oo_site *site)
{
    static const oo_type any = {.kind = OO_TYPE_SEQUENCE, .rank = OO_UNRANKED};
    const oo_type *type = oo_input_type(site, 0);
    return type && type->kind == OO_TYPE_SEQUENCE ? type : &any;
}

/* False unless the length is a small constant. */
static bool list_items(const oo_type *sequence, item_list *items)
{
    int64_t length;
    if (!oo_dim_is_constant(sequence->length, &length) || length < 0 || length > OO_SMALL_TENSOR)
        return false;
    items->count = (int)length;
    for (int i = 0; i < items->count; i++)
        items->at[i] = sequence->items
                           ? (sequence_item){sequence->items[i], sequence->item_values[i]}
                           : (sequence_item){sequence->element, NULL};
    return true;
}

/* The position that input `index` gives, in [0, last]; or -1. Omitted, it is `last`. */
static int position_of(const oo_site *site, int index, int count, int last)
{
    int64_t position = last;
    if (oo_input(site->node, index) && !oo_dim_is_constant(oo_operand_dim(site, index), &position))
        return -1;
    position += position < 0 ? count : 0;
    return position >= 0 && position <= last ? (int)position : -1;
}

static void sequence_empty(oo_site *site)
{
    int64_t dtype = oo_get_int(site->node, "dtype", OO_FLOAT);
    if (dtype > 0 && dtype < OO_DTYPE_COUNT)
        yield_items(site, &(item_list){0}, oo_tensor_type(site->ctx, dtype, OO_UNRANKED, NULL));
}

static void sequence_construct(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    item_list items = {.count = site->node->input_count};
    if (items.count <= OO_SMALL_TENSOR) {
        for (int i = 0; i < items.count; i++)
            items.at[i] = input_item(site, i);
        yield_items(site, &items, NULL);
        return;
    }
    const oo_type *element = oo_input_type(site, 0);
    for (int i = 1; i < items.count; i++)
        element = oo_common_type(ctx, element, oo_input_type(site, i));
    oo_yield_type(site, 0, oo_sequence_type(ctx, element, oo_dim_constant(ctx, items.count)));
}

static void sequence_insert(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    const oo_type *sequence = input_sequence(site), *item = oo_input_type(site, 1);
    item_list items;
    int at = list_items(sequence, &items) ? position_of(site, 2, items.count, items.count) : -1;
    if (at >= 0) {
        for (int i = items.count++; i > at; i--)
            items.at[i] = items.at[i - 1];
        items.at[at] = input_item(site, 1);
        yield_items(site, &items, NULL);
        return;
    }
    const oo_type *element =
        oo_dim_is(sequence->length, 0) ? item : oo_common_type(ctx, sequence->element, item);
    oo_yield_type(site, 0,
                  oo_sequence_type(ctx, element, oo_dim_affine(ctx, sequence->length, 1, 1)));
}

static void sequence_erase(oo_site *site)
{
    const oo_type *sequence = input_sequence(site);
    item_list items;
    int at = list_items(sequence, &items) ? position_of(site, 1, items.count, items.count - 1) : -1;
    if (at < 0) {
        const oo_dim *length = oo_dim_affine(site->ctx, sequence->length, 1, -1);
        oo_yield_type(site, 0, oo_sequence_type(site->ctx, sequence->element, length));
        return;
    }
    items.count--;
    for (int i = at; i < items.count; i++)
        items.at[i] = items.at[i + 1];
    yield_items(site, &items, sequence->element);
}

static void sequence_at(oo_site *site)
{
    const oo_type *sequence = input_sequence(site);
    item_list items;
    int at = list_items(sequence, &items) ? position_of(site, 1, items.count, items.count - 1) : -1;
    oo_yield_type(site, 0, at >= 0 ? items.at[at].type : sequence->element);
    site->results[0].known = at >= 0 ? items.at[at].known : NULL;
}

static void sequence_length(oo_site *site)
{
    oo_yield_scalar(site, 0);
    oo_yield_contents(site, 0, OO_DIMS(input_sequence(site)->length));
}

static const oo_type *piece_type(const oo_site *site, int64_t axis, const oo_dim *size)
{
    oo_dims shape = oo_input_shape(site, 0);
    shape.at[axis] = size;
    return oo_tensor_type(site->ctx, oo_dtype_of(oo_input(site->node, 0)), shape.count, shape.at);
}

static void yield_pieces(oo_site *site, int64_t axis, const oo_dims *sizes, const oo_dim *count)
{
    const oo_type *any = piece_type(site, axis, NULL);
    item_list items = {.count = sizes->count};
    for (int i = 0; i < items.count; i++)
        items.at[i].type = piece_type(site, axis, sizes->at[i]);
    if (items.count >= 0)
        yield_items(site, &items, any);
    else
        oo_yield_type(site, 0, oo_sequence_type(site->ctx, any, count));
}

/* Pieces of one size, but for the last. */
static void split_in_chunks(oo_site *site, int64_t axis, const oo_dim *total)
{
    oo_ctx *ctx = site->ctx;
    const oo_dim *chunk = oo_operand_dim(site, 1), *count = oo_dim_ceil_div(ctx, total, chunk);
    if (oo_dim_equal(oo_dim_mul(ctx, count, chunk), total)) {
        oo_yield_type(site, 0, oo_sequence_type(ctx, piece_type(site, axis, chunk), count));
        return;
    }
    int64_t pieces;
    oo_dims sizes = oo_dims_unknown(oo_dim_is_constant(count, &pieces) ? pieces : OO_UNRANKED);
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] =
            i + 1 < sizes.count ? chunk : oo_dim_sub(ctx, total, oo_dim_affine(ctx, chunk, i, 0));
    yield_pieces(site, axis, &sizes, count);
}

static void split_to_sequence(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    const oo_value *split = oo_input(site->node, 1);
    oo_dims input = oo_input_shape(site, 0);
    int64_t axis;
    /* The standard ignores keepdims beside a chunk size, and some runtimes do not. */
    bool disputed = split && oo_rank(split) == 0 && !oo_get_int(site->node, "keepdims", 1);
    if (disputed || !oo_axis_attr(site, 0, input.count, &axis)) {
        const oo_type *element = oo_shapeless_type(ctx, oo_input_type(site, 0));
        oo_yield_type(site, 0, oo_sequence_type(ctx, element, NULL));
    } else if (!split) {
        oo_dims item = {0};
        oo_dims_append(&item, &input, 0, (int)axis);
        if (oo_get_int(site->node, "keepdims", 1))
            oo_dims_push(&item, oo_dim_constant(ctx, 1));
        oo_dims_append(&item, &input, (int)axis + 1, input.count);
        oo_dtype dtype = oo_dtype_of(oo_input(site->node, 0));
        const oo_type *element = oo_tensor_type(ctx, dtype, item.count, item.at);
        oo_yield_type(site, 0, oo_sequence_type(ctx, element, input.at[axis]));
    } else if (oo_rank(split) == 0) {
        split_in_chunks(site, axis, input.at[axis]);
    } else {
        oo_dims sizes = oo_operand_dims(site, 1);
        yield_pieces(site, axis, &sizes, oo_dim_of(split, 0));
    }
}

/* The items' elements end to end, if all are known and they are few. */
static const oo_tensor *joined_values(const oo_site *site, const oo_type *sequence)
{
    oo_buffer payload = {.arena = site->scratch};
    oo_dtype dtype = site->results[0].dtype;
    int64_t count = 0;
    for (int i = 0; sequence->item_values && i < oo_item_count(sequence); i++) {
        const oo_tensor *item = sequence->item_values[i];
        if (!item || item->dtype != dtype || oo_dtype_bits(dtype) < 8)
            return NULL;
        oo_append(&payload, item->data, item->size);
        count += item->count;
    }
    if (count == 0 || count > OO_SMALL_TENSOR)
        return NULL;
    oo_tensor *joined = oo_tensor_header(site->scratch, dtype, OO_INTS(count));
    joined->data = payload.data;
    return joined;
}

static void concat_from_sequence(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    const oo_type *sequence = input_sequence(site);
    oo_dims item = oo_type_shape(sequence->element), shape = {0};
    bool stacks = oo_get_int(site->node, "new_axis", 0);
    int64_t axis;
    oo_yield_dtype(site, 0, sequence->element ? sequence->element->dtype : OO_UNDEFINED);
    if (item.count < 0 || !oo_axis_attr(site, 0, item.count + stacks, &axis))
        return;
    if (stacks) {
        oo_dims_append(&shape, &item, 0, (int)axis);
        oo_dims_push(&shape, sequence->length);
        oo_dims_append(&shape, &item, (int)axis, item.count);
    } else if (sequence->items) {
        shape = oo_type_shape(sequence->items[0]);
        for (int i = 1; i < oo_item_count(sequence); i++) {
            item = oo_type_shape(sequence->items[i]);
            oo_concat_shapes(ctx, &shape, &item, axis);
        }
    } else {
        shape = item;
        shape.at[axis] = oo_dim_mul(ctx, item.at[axis], sequence->length);
    }
    oo_yield(site, 0, &shape);
    if (axis == 0)
        site->results[0].known = joined_values(site, sequence);
}

static void optional(oo_site *site)
{
    const oo_attr *declared = oo_find_attr(site->node, "type");
    const oo_type *element = oo_input(site->node, 0) ? oo_input_type(site, 0)
                             : declared              ? declared->type
                                                     : NULL;
    if (element)
        oo_yield_type(site, 0, oo_container_type(site->ctx, OO_TYPE_OPTIONAL, element));
}

static void optional_get_element(oo_site *site)
{
    const oo_type *type = oo_input_type(site, 0);
    oo_yield_type(site, 0, type && type->kind == OO_TYPE_OPTIONAL ? type->element : type);
}

static void optional_has_element(oo_site *site)
{
    oo_yield_scalar(site, 0);
}

const oo_operator oo_operator_ConcatFromSequence = {
    OO_STANDARD(ConcatFromSequence),
    .traits = OO_PASSES_PROBABILITIES | OO_FOLDS_WITHOUT_KERNEL,
    .cost = OO_COST_CHEAP,
    .infer = concat_from_sequence,
};

const oo_operator oo_operator_Optional = {
    OO_STANDARD(Optional),
    .cost = OO_COST_CHEAP,
    .infer = optional,
};

const oo_operator oo_operator_OptionalGetElement = {
    OO_STANDARD(OptionalGetElement),
    .cost = OO_COST_CHEAP,
    .infer = optional_get_element,
};

const oo_operator oo_operator_OptionalHasElement = {
    OO_STANDARD(OptionalHasElement),
    .cost = OO_COST_CHEAP,
    .roles = {[0] = OO_OPERAND_UNREAD},
    .infer = optional_has_element,
};

const oo_operator oo_operator_SequenceAt = {
    OO_STANDARD(SequenceAt),
    .traits = OO_PASSES_PROBABILITIES | OO_FOLDS_WITHOUT_KERNEL,
    .cost = OO_COST_CHEAP,
    .infer = sequence_at,
};

const oo_operator oo_operator_SequenceConstruct = {
    OO_STANDARD(SequenceConstruct),
    .traits = OO_FOLDS_WITHOUT_KERNEL,
    .cost = OO_COST_CHEAP,
    .infer = sequence_construct,
};

const oo_operator oo_operator_SequenceEmpty = {
    OO_STANDARD(SequenceEmpty),
    .traits = OO_FOLDS_WITHOUT_KERNEL,
    .cost = OO_COST_NONE,
    .infer = sequence_empty,
};

const oo_operator oo_operator_SequenceErase = {
    OO_STANDARD(SequenceErase),
    .traits = OO_FOLDS_WITHOUT_KERNEL,
    .cost = OO_COST_CHEAP,
    .infer = sequence_erase,
};

const oo_operator oo_operator_SequenceInsert = {
    OO_STANDARD(SequenceInsert),
    .traits = OO_FOLDS_WITHOUT_KERNEL,
    .cost = OO_COST_CHEAP,
    .infer = sequence_insert,
};

const oo_operator oo_operator_SequenceLength = {
    OO_STANDARD(SequenceLength),        .traits = OO_FOLDS_WITHOUT_KERNEL, .cost = OO_COST_NONE,
    .roles = {[0] = OO_OPERAND_UNREAD}, .infer = sequence_length,
};

const oo_operator oo_operator_SplitToSequence = {
    OO_STANDARD(SplitToSequence),
    .traits = OO_PASSES_PROBABILITIES,
    .cost = OO_COST_CHEAP,
    .infer = split_to_sequence,
};
