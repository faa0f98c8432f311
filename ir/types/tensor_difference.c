#include "ir/types/tensor_difference.h"

#include "base/number.h"
#include "ir/types/type.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    PIECE = 1 << 15 /* elements; a whole number of bytes in every type */
};

static void compare_floats(oo_difference *total, double actual, double expected,
                           oo_tolerance tolerance)
{
    if (actual == expected || (isnan(actual) && isnan(expected)))
        return;
    if (!isfinite(actual) || !isfinite(expected)) {
        total->max_absolute = total->max_relative = total->passing_atol = INFINITY;
        total->failures++;
        return;
    }
    double error = fabs(actual - expected);
    double excess = error - tolerance.rtol * fabs(expected);
    total->max_absolute = fmax(total->max_absolute, error);
    if (expected != 0)
        total->max_relative = fmax(total->max_relative, error / fabs(expected));
    total->passing_atol = fmax(total->passing_atol, excess);
    total->failures += excess > tolerance.atol;
}

static void compare_integers(oo_difference *total, const oo_tensor *actual,
                             const oo_tensor *expected, int64_t at)
{
    if (oo_tensor_int(actual, at) == oo_tensor_int(expected, at))
        return;
    double wanted = oo_tensor_double(expected, at);
    double error = fmax(1, fabs(oo_tensor_double(actual, at) - wanted));
    total->max_absolute = fmax(total->max_absolute, error);
    if (wanted != 0)
        total->max_relative = fmax(total->max_relative, error / fabs(wanted));
    total->passing_atol = INFINITY;
    total->failures++;
}

static void compare_strings(oo_difference *total, const oo_bytes *actual, const oo_bytes *expected)
{
    for (int64_t i = 0; i < total->count; i++)
        total->failures += actual[i].size != expected[i].size ||
                           memcmp(actual[i].data, expected[i].data, actual[i].size) != 0;
    if (total->failures)
        total->passing_atol = INFINITY;
}

/* A flat tensor of real numbers that is cheap to read in pieces. */
static oo_tensor real_view(oo_arena *arena, const oo_tensor *tensor)
{
    if (!tensor->data && tensor->source && tensor->source->computed)
        tensor = oo_tensor_load(arena, tensor);
    oo_tensor view = *tensor;
    if (view.dtype == OO_COMPLEX64 || view.dtype == OO_COMPLEX128) {
        view.dtype = view.dtype == OO_COMPLEX64 ? OO_FLOAT : OO_DOUBLE;
        view.count *= 2;
    }
    return view;
}

static void compare_numbers(oo_ctx *ctx, oo_difference *total, const oo_tensor *actual_tensor,
                            const oo_tensor *expected_tensor, oo_tolerance tolerance)
{
    oo_arena *arena = oo_arena_open(ctx);
    oo_tensor actual = real_view(arena, actual_tensor);
    oo_tensor expected = real_view(arena, expected_tensor);
    oo_dtype dtype = actual.dtype;
    oo_ints piece_dims = OO_INTS(actual.count < PIECE ? actual.count : PIECE);
    void *actual_bytes = NULL;
    void *expected_bytes = NULL;
    const oo_tensor *a = oo_tensor_new(arena, dtype, piece_dims, &actual_bytes);
    const oo_tensor *b = oo_tensor_new(arena, dtype, piece_dims, &expected_bytes);
    bool floats = oo_dtype_is_float(dtype);
    total->count = actual.count;
    for (int64_t start = 0; start < actual.count; start += PIECE) {
        int64_t count = actual.count - start < PIECE ? actual.count - start : PIECE;
        size_t offset = oo_payload_size(dtype, start);
        size_t size = oo_payload_size(dtype, count);
        oo_tensor_read(ctx, &actual, offset, size, actual_bytes);
        oo_tensor_read(ctx, &expected, offset, size, expected_bytes);
        if (memcmp(actual_bytes, expected_bytes, size) == 0)
            continue;
        for (int64_t i = 0; i < count; i++) {
            if (floats)
                compare_floats(total, oo_tensor_double(a, i), oo_tensor_double(b, i), tolerance);
            else
                compare_integers(total, a, b, i);
        }
    }
    oo_arena_close(arena);
}

static const char *type_text(oo_arena *arena, const oo_tensor *tensor)
{
    return oo_type_text(arena, oo_type_of_tensor(oo_arena_ctx(arena), tensor));
}

oo_difference oo_compare_tensors(oo_arena *arena, const oo_tensor *actual,
                                 const oo_tensor *expected, oo_tolerance tolerance)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    oo_difference total = {.count = expected->count};
    if (actual->dtype != expected->dtype ||
        !oo_ints_equal(oo_tensor_dims(actual), oo_tensor_dims(expected)))
        total.incomparable =
            oo_format(arena, "%s became %s", type_text(arena, expected), type_text(arena, actual));
    else if (!oo_tensor_available(ctx, actual) || !oo_tensor_available(ctx, expected))
        total.incomparable = "its external data is absent";
    else if (actual->dtype == OO_STRING)
        compare_strings(&total, actual->data, expected->data);
    else if (oo_dtype_bits(actual->dtype))
        compare_numbers(ctx, &total, actual, expected, tolerance);
    else if (!oo_tensor_equal(ctx, actual, expected))
        total.incomparable = "its elements, of an unknown type, differ";
    return total;
}

bool oo_difference_passes(const oo_difference *difference)
{
    return !difference->incomparable && difference->failures == 0;
}

/* Three significant digits, rounded up so that a quoted tolerance does pass. */
static const char *rounded_up(oo_arena *arena, double value)
{
    oo_buffer text = {.arena = arena};
    if (value > 1e-300 && value < 1e300) {
        int exponent = (int)floor(log10(value)) - 2;
        int digits = (int)floor(value / pow(10, exponent));
        double rounded = 0;
        while (rounded < value)
            oo_parse_double(oo_format(arena, "%de%d", digits++, exponent), NULL, &rounded);
        value = rounded;
    }
    oo_append_double(&text, value);
    return oo_buffer_text(&text);
}

const char *oo_difference_text(oo_arena *arena, const oo_difference *difference)
{
    if (difference->incomparable)
        return difference->incomparable;
    oo_buffer text = {.arena = arena};
    if (difference->failures)
        oo_appendf(&text, "%" PRId64 " of %" PRId64 " elements differ", difference->failures,
                   difference->count);
    else
        oo_append_text(&text, difference->max_absolute > 0 ? "within tolerance" : "equal");
    if (difference->max_absolute > 0)
        oo_appendf(&text, "; largest error %s absolute, %s relative",
                   rounded_up(arena, difference->max_absolute),
                   rounded_up(arena, difference->max_relative));
    if (difference->failures && isfinite(difference->passing_atol))
        oo_appendf(&text, "; passes with --atol %s", rounded_up(arena, difference->passing_atol));
    return oo_buffer_text(&text);
}

void oo_difference_to_json(oo_json *json, oo_json_value *object, const oo_difference *difference)
{
    oo_json_add_bool(json, object, "passes", oo_difference_passes(difference));
    if (difference->incomparable) {
        oo_json_add_string(json, object, "incomparable", difference->incomparable);
        return;
    }
    oo_json_add_int(json, object, "elements", difference->count);
    oo_json_add_int(json, object, "differing", difference->failures);
    oo_json_add_number(json, object, "max_absolute_error", difference->max_absolute);
    oo_json_add_number(json, object, "max_relative_error", difference->max_relative);
    oo_json_add_number(json, object, "passing_atol", difference->passing_atol);
}
