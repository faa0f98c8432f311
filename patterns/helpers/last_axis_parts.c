/* Helpers about parts of a value's last axis, which rotary embeddings cut up and repeat. */
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/term.h"

#include <string.h>

enum {
    MOST_STEPS = 8,
    LARGEST_COMPARED = 1 << 24,
};

static bool is_last_axis(int64_t axis, const oo_value *value)
{
    return oo_normalize_axis(&axis, oo_rank(value)) && axis == oo_rank(value) - 1;
}

static bool slice_start(const oo_node *slice, int64_t size, int64_t *start)
{
    oo_ints starts;
    oo_ints axes;
    oo_ints steps = OO_INTS(1);
    if (!oo_operand_ints(slice, 1, &starts) || !oo_operand_ints(slice, 3, &axes) ||
        (oo_has_operand(slice, 4) && !oo_operand_ints(slice, 4, &steps)) || starts.count != 1 ||
        axes.count != 1 || steps.count != 1)
        return false;
    *start = starts.items[0] < 0 ? starts.items[0] + size : starts.items[0];
    return *start >= 0 && steps.items[0] == 1 && is_last_axis(axes.items[0], oo_input(slice, 0));
}

static bool split_start(const oo_value *part, int64_t *start)
{
    const oo_node *split = part->producer;
    *start = 0;
    for (int i = 0; i < part->index; i++) {
        if (oo_static_dim(split->outputs[i], -1) < 0)
            return false;
        *start += oo_static_dim(split->outputs[i], -1);
    }
    return is_last_axis(oo_get_int(split, "axis", 0), part);
}

/* [x, start, end], if the value is x[..., start:end]. */
static OO_HELPER(last_axis_part)
{
    const oo_value *part = args[0].value;
    if (!part->producer)
        return oo_decline("a value is no part of another");
    oo_value *whole = oo_input(part->producer, 0);
    int64_t size = oo_static_dim(whole, -1);
    int64_t length = oo_static_dim(part, -1);
    int64_t start = 0;
    bool is_part =
        (oo_produced_by(part, OO_OP_Slice) && slice_start(part->producer, size, &start)) ||
        (oo_produced_by(part, OO_OP_Split) && split_start(part, &start));
    if (!is_part || size < 0 || length <= 0 || start > size - length)
        return oo_decline("a value is no known part of another's last axis");
    const oo_term items[] = {oo_term_value(whole), oo_term_int(start), oo_term_int(start + length)};
    return oo_term_list(oo_memdup(b->scratch, items, sizeof items), OO_COUNT(items));
}

static bool has_equal_halves(oo_ctx *ctx, const oo_tensor *tensor)
{
    if (tensor->dtype != OO_FLOAT || tensor->rank == 0 || tensor->count == 0 ||
        tensor->dims[tensor->rank - 1] % 2 || tensor->size > LARGEST_COMPARED ||
        !oo_tensor_available(ctx, tensor))
        return false;
    oo_arena *scratch = oo_arena_open(ctx);
    const char *bytes = oo_tensor_load(scratch, tensor)->data;
    size_t half = (size_t)tensor->dims[tensor->rank - 1] / 2 * sizeof(float);
    bool equal = true;
    for (size_t row = 0; equal && row < tensor->size; row += 2 * half)
        equal = memcmp(bytes + row, bytes + row + half, half) == 0;
    oo_arena_close(scratch);
    return equal;
}

/* It treats every place of its first input's last axis alike, and leaves that axis last. */
static bool maps_last_axis(const oo_node *node)
{
    const oo_value *input = oo_input(node, 0);
    double number = 0;
    oo_ints axes = {0};
    switch (node->op) {
    case OO_OP_Cos:
    case OO_OP_Sin:
    case OO_OP_Cast:
        return true;
    case OO_OP_Mul:
        return oo_constant_number(oo_input(node, 1), &number);
    case OO_OP_Gather:
        return oo_rank(input) >= 2 && oo_get_int(node, "axis", 0) == 0;
    case OO_OP_Slice:
        return oo_operand_ints(node, 3, &axes) && axes.count == 1 && oo_rank(input) >= 2 &&
               !is_last_axis(axes.items[0], input);
    case OO_OP_Unsqueeze:
        return oo_static_dim(node->outputs[0], -1) > 1;
    default:
        return false;
    }
}

static oo_value *build_half(oo_builder *b, oo_value *value, int steps)
{
    if (oo_constant(value))
        return has_equal_halves(b->ctx, oo_constant(value))
                   ? oo_build_slice(b, value, -1, 0, oo_static_dim(value, -1) / 2)
                   : NULL;
    const oo_node *node = value ? value->producer : NULL;
    if (!node || steps == MOST_STEPS)
        return NULL;
    if (node->op == OO_OP_Concat && node->input_count == 2 &&
        oo_input(node, 0) == oo_input(node, 1) && is_last_axis(oo_get_int(node, "axis", 0), value))
        return oo_input(node, 0);
    oo_value *half = maps_last_axis(node) ? build_half(b, oo_input(node, 0), steps + 1) : NULL;
    if (!half)
        return NULL;
    oo_value **inputs = OO_NEW_ARRAY(b->scratch, oo_value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = i == 0 ? half : oo_input(node, i);
    return oo_build_value(b, node->op, (oo_attrs){node->attrs, node->attr_count}, inputs,
                          node->input_count);
}

/* h, if the value is Concat(h, h) on its last axis. */
static OO_HELPER(repeated_half)
{
    oo_value *half = build_half(b, args[0].value, 0);
    return half ? oo_term_value(half) : oo_decline("a value's halves are not known to be equal");
}

const oo_helper oo_helpers_halves[] = {
    {"last_axis_part", "v", last_axis_part},
    {"repeated_half", "v", repeated_half},
    {0},
};
