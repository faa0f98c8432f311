/* Operators that rearrange elements, whatever their type. */
#include "ir/eval/kernels.h"
#include "ir/eval/strides.h"

#include <string.h>

static oo_view view_of(const oo_tensor *tensor)
{
    oo_extent extent = oo_extent_of(tensor);
    return oo_dense_view(&extent);
}

/* Loads what a view of `count` elements covers, and makes the view one of that part. */
static void load_viewed(oo_eval *eval, const oo_extent *extent, oo_view *view, int64_t count)
{
    int64_t first = view->at, last = view->at;
    for (int axis = 0; axis < extent->rank; axis++)
        *(view->strides[axis] < 0 ? &first : &last) +=
            (extent->dims[axis] - 1) * view->strides[axis];
    if (count > 0 && count < eval->inputs[0]->count)
        view->at -= oo_eval_load_part(eval, first, last + 1, count);
}

/* The result is the first input, seen through a view that stays within it. */
static bool copy_view(oo_eval *eval, oo_extent extent, oo_view view)
{
    int64_t count;
    if (!oo_element_count((oo_ints){extent.dims, extent.rank}, &count) ||
        count != eval->outputs[0]->count || eval->inputs[0]->dtype != eval->outputs[0]->dtype)
        return false;
    load_viewed(eval, &extent, &view, count);
    void *out = oo_eval_begin(eval);
    if (out && count)
        oo_copy_view(eval->inputs[0], extent, view, out);
    return true;
}

/* Reads the input as having the dimensions `from`, and reorders those. */
static bool permute(oo_eval *eval, oo_extent from, oo_ints order)
{
    oo_view dense = oo_dense_view(&from), view = {0};
    oo_extent extent = {.rank = from.rank};
    if (order.count != from.rank)
        return false;
    for (int axis = 0; axis < from.rank; axis++) {
        if (!oo_ints_contain(order, axis) || order.items[axis] < 0 ||
            order.items[axis] >= from.rank)
            return false;
        extent.dims[axis] = from.dims[order.items[axis]];
        view.strides[axis] = dense.strides[order.items[axis]];
    }
    return copy_view(eval, extent, view);
}

static bool is_stored_matrix(const oo_tensor *tensor)
{
    return tensor->rank == 2 && tensor->count > 0 && !tensor->data && !tensor->source->computed &&
           oo_element_size(tensor->dtype);
}

static bool transpose_stored(oo_eval *eval)
{
    const oo_tensor *matrix = eval->inputs[0];
    if (matrix->dtype != eval->outputs[0]->dtype || matrix->count != eval->outputs[0]->count)
        return false;
    eval->input_count = 0; /* it is read piecemeal */
    void *out = oo_eval_begin(eval);
    if (out)
        oo_transpose_stored(eval->scratch, matrix, out);
    return true;
}

bool oo_kernel_transpose(oo_eval *eval)
{
    oo_extent from = oo_extent_of(eval->inputs[0]);
    int64_t reversed[OO_EVAL_MAX_RANK];
    for (int axis = 0; axis < from.rank; axis++)
        reversed[axis] = from.rank - 1 - axis;
    oo_ints order = oo_get_ints(eval->node, "perm");
    if (is_stored_matrix(eval->inputs[0]) && (!order.count || oo_ints_equal(order, OO_INTS(1, 0))))
        return transpose_stored(eval);
    return permute(eval, from, order.count ? order : (oo_ints){reversed, from.rank});
}

bool oo_kernel_move_blocks(oo_eval *eval)
{
    const int64_t *dims = eval->inputs[0]->dims;
    int64_t block = oo_get_int(eval->node, "blocksize", 0);
    if (eval->inputs[0]->rank != 4 || block < 1 || block > INT16_MAX)
        return false;
    bool depth_first = oo_attr_is(eval->node, "mode", "DCR");
    if (!depth_first && !oo_attr_is(eval->node, "mode", "CRD"))
        return false;
    if (eval->node->op == OO_OP_SpaceToDepth) {
        oo_extent from = {6, {dims[0], dims[1], dims[2] / block, block, dims[3] / block, block}};
        return dims[2] % block == 0 && dims[3] % block == 0 &&
               permute(eval, from,
                       depth_first ? OO_INTS(0, 3, 5, 1, 2, 4) : OO_INTS(0, 1, 3, 5, 2, 4));
    }
    int64_t channels = dims[1] / (block * block);
    if (channels * block * block != dims[1])
        return false;
    if (depth_first)
        return permute(eval, (oo_extent){6, {dims[0], block, block, channels, dims[2], dims[3]}},
                       OO_INTS(0, 3, 4, 1, 5, 2));
    return permute(eval, (oo_extent){6, {dims[0], channels, block, block, dims[2], dims[3]}},
                   OO_INTS(0, 1, 4, 2, 5, 3));
}

bool oo_kernel_expand(oo_eval *eval)
{
    oo_extent extent = oo_extent_of(eval->outputs[0]);
    oo_view view;
    return oo_broadcast_view(eval->inputs[0], &extent, &view) && copy_view(eval, extent, view);
}

bool oo_kernel_tile(oo_eval *eval)
{
    const oo_tensor *input = eval->inputs[0];
    oo_ints repeats;
    if (!oo_eval_ints(eval, 1, &repeats) || repeats.count != input->rank)
        return false;
    oo_view dense = view_of(input), view = {0};
    oo_extent extent = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        extent.dims[extent.rank++] = repeats.items[axis];
        view.strides[extent.rank] = dense.strides[axis];
        extent.dims[extent.rank++] = input->dims[axis];
    }
    return copy_view(eval, extent, view);
}

static int64_t clamp_position(int64_t position, int64_t size, int64_t low, int64_t high)
{
    position += position < 0 ? size : 0;
    position = position < low ? low : position;
    return position > high ? high : position;
}

static bool narrow_axis(int64_t *size, int64_t *stride, int64_t *at, int64_t start, int64_t end,
                        int64_t step)
{
    /* Runtimes disagree on whether the largest integers mean "to the end" when going backwards. */
    if (step == 0 || (step < 0 && (end == INT64_MAX || end == INT32_MAX || start < -*size)))
        return false;
    if (*size == 0)
        return true;
    int64_t high = step > 0 ? *size : *size - 1;
    start = clamp_position(start, *size, 0, high);
    end = clamp_position(end, *size, step > 0 ? 0 : -1, high);
    bool empty = step > 0 ? end <= start : end >= start;
    *size = empty ? 0 : (end - start + (step > 0 ? -1 : 1)) / step + 1;
    *at += start * *stride;
    *stride *= *size > 1 ? step : 1;
    return true;
}

bool oo_kernel_slice(oo_eval *eval)
{
    oo_ints starts, ends, axes, steps;
    if (!oo_eval_ints(eval, 1, &starts) || !oo_eval_ints(eval, 2, &ends) ||
        !oo_eval_ints(eval, 3, &axes) || !oo_eval_ints(eval, 4, &steps) ||
        ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        return false;
    oo_extent extent = oo_extent_of(eval->inputs[0]);
    oo_view view = oo_dense_view(&extent);
    bool seen[OO_EVAL_MAX_RANK] = {0};
    for (int i = 0; i < starts.count; i++) {
        int64_t axis = axes.count ? axes.items[i] : i;
        if (!oo_normalize_axis(&axis, extent.rank) || seen[axis] ||
            !narrow_axis(&extent.dims[axis], &view.strides[axis], &view.at, starts.items[i],
                         ends.items[i], steps.count ? steps.items[i] : 1))
            return false;
        seen[axis] = true;
    }
    return oo_has_extent(eval->outputs[0], &extent) && copy_view(eval, extent, view);
}

static bool is_piece(const oo_tensor *piece, const oo_tensor *whole, int axis)
{
    oo_extent extent = oo_extent_of(whole);
    if (!piece || piece->rank != whole->rank || piece->dtype != whole->dtype)
        return false;
    extent.dims[axis] = piece->dims[axis];
    return oo_has_extent(piece, &extent);
}

bool oo_kernel_concat(oo_eval *eval)
{
    const oo_tensor *whole = eval->outputs[0];
    int axis;
    if (!oo_eval_axis(eval, 1, whole->rank, &axis))
        return false;
    int64_t length = 0;
    for (int i = 0; i < eval->input_count; i++) {
        if (!is_piece(eval->inputs[i], whole, axis))
            return false;
        length += eval->inputs[i]->dims[axis];
    }
    if (length != whole->dims[axis])
        return false;
    void *out = oo_eval_begin(eval);
    int64_t done = 0;
    for (int64_t row = 0; out && done < whole->count; row++)
        for (int i = 0; i < eval->input_count; i++) {
            int64_t width = oo_span(eval->inputs[i], axis, whole->rank);
            oo_copy_elements(whole->dtype, out, done, eval->inputs[i]->data, row * width, width);
            done += width;
        }
    return true;
}

/* Inference has worked out the sizes of the pieces. */
bool oo_kernel_split(oo_eval *eval)
{
    int axis, rank = eval->inputs[0]->rank, count = eval->node->output_count;
    if (!oo_eval_axis(eval, 0, rank, &axis))
        return false;
    int64_t length = 0;
    for (int i = 0; i < count; i++) {
        if (!is_piece(eval->outputs[i], eval->inputs[0], axis))
            return false;
        length += eval->outputs[i]->dims[axis];
    }
    if (length != eval->inputs[0]->dims[axis])
        return false;
    oo_view view = view_of(eval->inputs[0]);
    if (!eval->wanted && !oo_eval_begin(eval))
        return true;
    for (int i = 0; i < count; i++) {
        const oo_tensor *piece = eval->outputs[i];
        oo_extent extent = oo_extent_of(piece);
        bool is_wanted = eval->wanted && piece == eval->wanted;
        if (is_wanted)
            load_viewed(eval, &extent, &view, piece->count);
        if (piece->count && (!eval->wanted || (is_wanted && oo_eval_begin(eval))))
            oo_copy_view(eval->inputs[0], extent, view, eval->payloads[i]);
        view.at += piece->dims[axis] * view.strides[axis];
    }
    return true;
}

static const oo_tensor *zero_of(const oo_eval *eval, oo_dtype dtype)
{
    void *payload;
    const oo_tensor *zero = oo_tensor_new(eval->scratch, dtype, (oo_ints){0}, &payload);
    if (dtype == OO_STRING)
        *(oo_bytes *)payload = (oo_bytes){"", 0};
    return zero;
}

typedef enum {
    PAD_CONSTANT,
    PAD_EDGE,
    PAD_REFLECT,
    PAD_WRAP,
    PAD_UNKNOWN
} pad_mode;

static pad_mode pad_mode_of(const oo_node *node)
{
    static const char *const names[] = {"constant", "edge", "reflect", "wrap"};
    for (int mode = 0; mode < OO_COUNT(names); mode++)
        if (strcmp(oo_get_string(node, "mode", "constant"), names[mode]) == 0)
            return (pad_mode)mode;
    return PAD_UNKNOWN;
}

/* One axis. Negative amounts crop first, and a mode repeats the elements that are left. */
typedef struct {
    int64_t before, first, end;
} padded_axis;

/* Runtimes disagree where a mode runs out of elements. */
static bool is_plain_padding(pad_mode mode, int64_t amount, int64_t left)
{
    if (mode == PAD_CONSTANT)
        return true;
    return amount <= 0 ? left >= 0
                       : left > 0 && (mode == PAD_EDGE || amount <= left - (mode == PAD_REFLECT));
}

static bool read_pads(oo_eval *eval, pad_mode mode, padded_axis *padded)
{
    oo_ints pads, axes;
    oo_extent extent = oo_extent_of(eval->inputs[0]);
    if (!oo_eval_ints(eval, 1, &pads) || !oo_eval_ints(eval, 3, &axes))
        return false;
    int count = oo_eval_input(eval, 3) ? axes.count : extent.rank;
    bool seen[OO_EVAL_MAX_RANK] = {0};
    for (int axis = 0; axis < extent.rank; axis++)
        padded[axis] = (padded_axis){.end = extent.dims[axis]};
    for (int i = 0; i < pads.count; i++)
        if (pads.items[i] < INT32_MIN || pads.items[i] > INT32_MAX)
            return false;
    for (int i = 0; i < count && pads.count == 2 * (int64_t)count; i++) {
        int64_t axis = axes.count ? axes.items[i] : i;
        int64_t before = pads.items[i], after = pads.items[count + i];
        if (!oo_normalize_axis(&axis, extent.rank) || seen[axis])
            return false;
        seen[axis] = true;
        padded[axis] = (padded_axis){before, before < 0 ? -before : 0,
                                     extent.dims[axis] + (after < 0 ? after : 0)};
        int64_t left = padded[axis].end - padded[axis].first;
        if (!is_plain_padding(mode, before, left) || !is_plain_padding(mode, after, left))
            return false;
        extent.dims[axis] += before + after;
    }
    return pads.count == 2 * (int64_t)count && oo_has_extent(eval->outputs[0], &extent);
}

/* The input's element for one of the result; -1 for the constant. */
static int64_t padded_source(const oo_eval *eval, pad_mode mode, const padded_axis *padded,
                             int64_t index)
{
    int64_t source = 0, stride = 1;
    for (int axis = eval->inputs[0]->rank - 1; axis >= 0; axis--) {
        int64_t first = padded[axis].first, end = padded[axis].end;
        int64_t at = index % eval->outputs[0]->dims[axis] - padded[axis].before;
        index /= eval->outputs[0]->dims[axis];
        if (at < first || at >= end) {
            if (mode == PAD_CONSTANT)
                return -1;
            int64_t edge = at < first ? first : end - 1;
            if (mode == PAD_WRAP)
                at += at < first ? end - first : first - end;
            else
                at = mode == PAD_EDGE ? edge : 2 * edge - at;
        }
        source += at * stride;
        stride *= eval->inputs[0]->dims[axis];
    }
    return source;
}

bool oo_kernel_pad(oo_eval *eval)
{
    oo_dtype dtype = eval->outputs[0]->dtype;
    pad_mode mode = pad_mode_of(eval->node);
    padded_axis padded[OO_EVAL_MAX_RANK] = {0};
    const oo_tensor *fill = oo_eval_input(eval, 2);
    if (mode == PAD_UNKNOWN || eval->inputs[0]->dtype != dtype || !read_pads(eval, mode, padded) ||
        (fill && (fill->count != 1 || fill->dtype != dtype)))
        return false;
    void *out = oo_eval_begin(eval);
    const oo_attr *value = oo_find_attr(eval->node, "value");
    if (value && oo_is_real(dtype))
        fill = oo_tensor_filled(eval->scratch, dtype, (oo_ints){0}, value->f);
    else
        fill = fill ? eval->inputs[2] : zero_of(eval, dtype);
    for (int64_t i = 0; out && i < eval->outputs[0]->count; i++) {
        int64_t source = padded_source(eval, mode, padded, i);
        oo_copy_elements(dtype, out, i, (source < 0 ? fill : eval->inputs[0])->data,
                         source < 0 ? 0 : source, 1);
    }
    return true;
}

bool oo_kernel_trilu(oo_eval *eval)
{
    const oo_tensor *result = eval->outputs[0];
    oo_extent extent = oo_extent_of(result);
    oo_ints k;
    if (extent.rank < 2 || !oo_has_extent(eval->inputs[0], &extent) ||
        eval->inputs[0]->dtype != result->dtype || !oo_eval_ints(eval, 1, &k) || k.count > 1)
        return false;
    void *out = oo_eval_begin(eval);
    const oo_tensor *zero = zero_of(eval, result->dtype);
    bool upper = oo_get_int(eval->node, "upper", 1);
    int64_t rows = extent.dims[extent.rank - 2], columns = extent.dims[extent.rank - 1];
    int64_t boundary = k.count ? k.items[0] : 0;
    for (int64_t i = 0; out && i < result->count; i++) {
        int64_t diagonal = i % columns - i / columns % rows;
        bool kept = upper ? diagonal >= boundary : diagonal <= boundary;
        oo_copy_elements(result->dtype, out, i, (kept ? eval->inputs[0] : zero)->data, kept ? i : 0,
                         1);
    }
    return true;
}
