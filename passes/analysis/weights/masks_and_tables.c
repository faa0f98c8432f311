#include "passes/analysis/weights/masks_and_tables.h"

#include <math.h>

enum {
    WINDOW = 256, /* elements read at once */
    SAMPLED_WINDOWS = 64,
    SMALLEST_MASK = 8, /* fewer elements take two values by chance */
};
static const double mask_floor = -9900; /* -10000, as bfloat16 rounds it */
static const double rotation_tolerance = 0.03;

typedef struct {
    double at[WINDOW];
    int count;
} window;

bool oo_can_peek(oo_ctx *ctx, const oo_tensor *tensor)
{
    return tensor->count > 0 && oo_dtype_is_differentiable(tensor->dtype) &&
           (tensor->data || !tensor->source->computed) && oo_tensor_available(ctx, tensor);
}

/* At most `wanted` elements from `first` on. */
static void read_window(oo_ctx *ctx, const oo_tensor *tensor, int64_t first, int64_t wanted,
                        window *out)
{
    uint64_t payload[WINDOW];
    size_t width = oo_payload_size(tensor->dtype, 1);
    out->count = (int)(wanted < WINDOW ? wanted : WINDOW);
    oo_tensor_read(ctx, tensor, (uint64_t)first * width, (size_t)out->count * width, payload);
    for (int i = 0; i < out->count; i++)
        out->at[i] = oo_float_decode(tensor->dtype, oo_load_bits(tensor->dtype, payload, i));
}

double oo_peek_element(oo_ctx *ctx, const oo_tensor *tensor, int64_t index)
{
    window one;
    read_window(ctx, tensor, index, 1, &one);
    return one.at[0];
}

typedef struct {
    double values[3];
    int count; /* 3 stands for more, and 0 for unknown */
} palette;

static palette distinct_values(oo_ctx *ctx, const oo_tensor *tensor)
{
    palette seen = {0};
    if (!oo_can_peek(ctx, tensor))
        return seen;
    window part;
    for (int64_t first = 0; first < tensor->count; first += WINDOW) {
        read_window(ctx, tensor, first, tensor->count - first, &part);
        for (int i = 0; i < part.count; i++) {
            int k = 0;
            while (k < seen.count && seen.values[k] != part.at[i])
                k++;
            if (k == seen.count)
                seen.values[seen.count++] = part.at[i];
            if (seen.count == OO_COUNT(seen.values))
                return seen;
        }
    }
    return seen;
}

bool oo_is_uniform(oo_ctx *ctx, const oo_tensor *tensor)
{
    return distinct_values(ctx, tensor).count == 1;
}

bool oo_sample_has_zero(oo_ctx *ctx, const oo_tensor *tensor)
{
    if (!oo_can_peek(ctx, tensor))
        return false;
    /* The step is uneven, so that the windows fall on different columns. */
    int64_t step = tensor->count / SAMPLED_WINDOWS;
    step = step > WINDOW ? (step + WINDOW) | 1 : WINDOW;
    window part;
    for (int64_t first = 0; first < tensor->count; first += step) {
        read_window(ctx, tensor, first, tensor->count - first, &part);
        for (int i = 0; i < part.count; i++)
            if (part.at[i] == 0)
                return true;
    }
    return false;
}

bool oo_holds_mask(oo_ctx *ctx, const oo_tensor *tensor)
{
    palette seen = distinct_values(ctx, tensor);
    for (int i = 0; i < seen.count; i++)
        if (seen.values[i] == -INFINITY || (seen.values[i] <= mask_floor && seen.count <= 2))
            return true;
    return seen.count == 2 && tensor->count >= SMALLEST_MASK &&
           (seen.values[0] == 0 || seen.values[1] == 0);
}

static bool is_near(double a, double b)
{
    return fabs(a - b) <= rotation_tolerance;
}

/* The formulas for a doubled angle give the third row from the second. */
bool oo_holds_rotations(oo_ctx *ctx, const oo_tensor *tensor)
{
    int axis = tensor->rank - 1;
    while (axis > 0 && tensor->dims[axis] == 1)
        axis--;
    if (axis < 1 || !oo_can_peek(ctx, tensor) || tensor->count < 3 * tensor->dims[axis])
        return false;
    window rows[3];
    for (int p = 0; p < 3; p++)
        read_window(ctx, tensor, p * tensor->dims[axis], tensor->dims[axis], &rows[p]);
    bool turns = false, alternates = rows[0].at[0] != rows[0].at[1];
    for (int i = 0; i < rows[0].count; i++) {
        bool are_cosines = (rows[0].at[0] == 1) != (alternates && i % 2);
        double once = rows[1].at[i], twice = rows[2].at[i];
        bool fits = are_cosines ? is_near(twice, 2 * once * once - 1)
                                : is_near(twice * twice, 4 * once * once * (1 - once * once));
        if (!fits || rows[0].at[i] != (are_cosines ? 1 : 0))
            return false;
        turns = turns || fabs(once - rows[0].at[i]) > 0.25;
    }
    return turns;
}

bool oo_holds_frequencies(oo_ctx *ctx, const oo_tensor *tensor)
{
    if (tensor->count < 4 || !oo_can_peek(ctx, tensor))
        return false;
    window start;
    read_window(ctx, tensor, 0, tensor->count, &start);
    for (int i = 1; i < start.count; i++)
        if (!(start.at[i] > 0 && start.at[i] < start.at[i - 1]))
            return false;
    return start.at[0] == 1;
}

bool oo_holds_distances(oo_ctx *ctx, const oo_tensor *tensor)
{
    int64_t length = tensor->rank > 1 ? tensor->dims[tensor->rank - 1] : 0;
    if (length < 4 || !oo_can_peek(ctx, tensor))
        return false;
    window row;
    int64_t wanted = length < SMALLEST_MASK ? length : SMALLEST_MASK;
    read_window(ctx, tensor, tensor->count - wanted, wanted, &row);
    double step = row.at[1] - row.at[0];
    for (int i = 2; i < row.count; i++)
        if (!(fabs(row.at[i] - row.at[i - 1] - step) <= rotation_tolerance * fabs(step)))
            return false;
    return step != 0;
}
