#include "patterns/helpers/float_range.h"

#include "ir/eval/kernel.h"
#include "ir/graph/traits.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    PIECE = 1 << 14 /* elements */
};

/* Beside an element of this size, what another loses to underflow is less than its own rounding. */
static double safe_magnitude(oo_dtype dtype)
{
    return dtype == OO_FLOAT16 ? 0x1p-10 : dtype == OO_DOUBLE ? 0x1p-1018 : 0x1p-122;
}

/* The bits of a float's magnitude are ordered as it is, and compilers vectorise their maximum. */
static double largest_float(const oo_tensor *floats)
{
    int32_t largest = 0;
    for (int64_t i = 0; i < floats->count; i++) {
        int32_t bits;
        memcpy(&bits, (const char *)floats->data + i * 4, sizeof bits);
        largest = (bits & INT32_MAX) > largest ? bits & INT32_MAX : largest;
    }
    return oo_float_decode(OO_FLOAT, (uint64_t)largest);
}

static double larger(double a, double b)
{
    return isnan(b) ? INFINITY : fmax(a, fabs(b));
}

/* Infinite if an element is NaN. A tensor in a file is read a piece at a time. */
static double largest_magnitude(oo_ctx *ctx, const oo_tensor *tensor)
{
    oo_arena *scratch = oo_arena_open(ctx);
    if (!tensor->data && tensor->source && tensor->source->computed)
        tensor = oo_tensor_load(scratch, tensor);
    void *room = oo_alloc_raw(scratch, oo_payload_size(tensor->dtype, PIECE));
    oo_tensor piece = {.dtype = tensor->dtype, .data = room};
    double largest = 0;
    for (int64_t first = 0; first < tensor->count; first += PIECE) {
        piece.count = tensor->count - first < PIECE ? tensor->count - first : PIECE;
        oo_tensor_read(ctx, tensor, oo_payload_size(piece.dtype, first),
                       oo_payload_size(piece.dtype, piece.count), room);
        if (piece.dtype == OO_FLOAT)
            largest = larger(largest, largest_float(&piece));
        for (int64_t i = 0; piece.dtype != OO_FLOAT && i < piece.count; i++)
            largest = larger(largest, oo_tensor_double(&piece, i));
    }
    oo_arena_close(scratch);
    return largest;
}

bool oo_all_finite(oo_ctx *ctx, const oo_tensor *tensor)
{
    return oo_dtype_is_float(tensor->dtype) && oo_tensor_available(ctx, tensor) &&
           isfinite(largest_magnitude(ctx, tensor));
}

/* Whether the elements at one position of an axis include one of a safe size. */
static bool has_safe_element(const oo_tensor *tensor, int axis, int64_t position)
{
    int64_t inner = oo_span(tensor, axis + 1, tensor->rank), period = inner * tensor->dims[axis];
    for (int64_t first = position * inner; first < tensor->count; first += period)
        for (int64_t i = first; i < first + inner; i++)
            if (fabs(oo_tensor_double(tensor, i)) >= safe_magnitude(tensor->dtype))
                return true;
    return false;
}

/* A trained matrix always has a few weights near zero. One may lose digits where its row and its
 * column, or whatever else a channel is, each have a weight that outweighs the loss. `found` has a
 * flag for each position of each axis. */
static bool is_outweighed(const oo_tensor *tensor, int64_t index, bool *found)
{
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        int64_t size = tensor->dims[axis], position = index % size;
        found[position] = found[position] || has_safe_element(tensor, axis, position);
        if (!found[position])
            return false;
        found += size;
        index /= size;
    }
    return tensor->rank > 0;
}

/* Without the `exact` elements, every one below the normal range counts as damaged. */
static bool halves_keep_digits(oo_ctx *ctx, const oo_tensor *halves, const oo_tensor *exact)
{
    oo_arena *scratch = oo_arena_open(ctx);
    halves = oo_tensor_load(scratch, halves);
    exact = exact ? oo_tensor_load(scratch, exact) : NULL;
    size_t positions = 0;
    for (int axis = 0; axis < halves->rank; axis++)
        positions += (size_t)halves->dims[axis];
    bool *found = OO_NEW_ARRAY(scratch, bool, positions);
    bool kept = true;
    for (int64_t i = 0; kept && i < halves->count; i++) {
        double half = oo_tensor_double(halves, i);
        bool damaged = fabs(half) < 0x1p-14 &&
                       (!exact || fabs(half - oo_tensor_double(exact, i)) > 0x1p-11 * fabs(half));
        kept = isfinite(half) && (!damaged || is_outweighed(halves, i, found));
    }
    oo_arena_close(scratch);
    return kept;
}

static bool has_zeros_for_operand(const oo_node *node, const oo_tensor *const *inputs)
{
    for (int i = 0; i < node->input_count; i++)
        if (inputs[i] && largest_magnitude(oo_node_ctx(node), inputs[i]) == 0)
            return true;
    return false;
}

/* The usual case, a float weight times a few ordinary factors, shows without their product. */
static bool is_ordinary_scaling(const oo_node *node, const oo_tensor *const *inputs)
{
    if (node->op != OO_OP_Mul || inputs[0]->dtype != OO_FLOAT || inputs[1]->count > PIECE)
        return false;
    oo_ctx *ctx = oo_node_ctx(node);
    oo_arena *scratch = oo_arena_open(ctx);
    const oo_tensor *factors = oo_tensor_load(scratch, inputs[1]);
    double largest = largest_magnitude(ctx, inputs[0]);
    bool ordinary = true;
    for (int64_t i = 0; ordinary && i < factors->count; i++) {
        double product = largest * fabs(oo_tensor_double(factors, i));
        ordinary = product >= safe_magnitude(OO_FLOAT) && product <= FLT_MAX;
    }
    oo_arena_close(scratch);
    return ordinary;
}

bool oo_stays_in_range(const oo_node *node, const oo_tensor *const *inputs, const oo_tensor *result)
{
    oo_ctx *ctx = oo_node_ctx(node);
    bool is_cast = oo_has_trait(node, OO_CONVERTS);
    bool may_underflow = is_cast || oo_has_trait(node, OO_MAY_UNDERFLOW);
    if (!oo_dtype_is_differentiable(result->dtype) || oo_has_trait(node, OO_ONLY_RESHAPES) ||
        (is_cast && oo_dtype_bits(inputs[0]->dtype) < oo_dtype_bits(result->dtype)))
        return true;
    /* Such a model can be printed but not saved, and only in float16 is the range a likely limit.
     */
    if (!oo_tensor_available(ctx, result))
        return result->dtype != OO_FLOAT16;
    if (result->dtype == OO_FLOAT16 && may_underflow)
        return halves_keep_digits(ctx, result, is_cast ? inputs[0] : NULL);
    if (is_ordinary_scaling(node, inputs))
        return true;
    /* The wider types are judged as a whole, since published models have dead channels that
     * underflow harmlessly: it takes an input near the type's limit to notice them. */
    double largest = largest_magnitude(ctx, result);
    return isfinite(largest) && (!may_underflow || largest >= safe_magnitude(result->dtype) ||
                                 has_zeros_for_operand(node, inputs));
}
