/* Cast and CastLike. Conversions that the standard leaves undefined are declined. */
#include "ir/eval/kernels.h"
#include "ir/eval/strides.h"

#include <math.h>
#include <string.h>

static bool integer_to_integer(oo_eval *eval)
{
    void *out = oo_eval_begin(eval);
    oo_dtype to = eval->outputs[0]->dtype;
    for (int64_t i = 0; out && i < eval->outputs[0]->count; i++) {
        int64_t value = oo_tensor_int(eval->inputs[0], i);
        oo_store_int(to, out, i, to == OO_BOOL ? value != 0 : value);
    }
    return true;
}

static bool float_to_bool(oo_eval *eval)
{
    void *out = oo_eval_begin(eval);
    for (int64_t i = 0; out && i < eval->outputs[0]->count; i++)
        oo_store_int(OO_BOOL, out, i, oo_tensor_double(eval->inputs[0], i) != 0);
    return true;
}

static bool float_to_integer(oo_eval *eval)
{
    oo_dtype to = eval->outputs[0]->dtype;
    bool is_signed = oo_dtype_is_signed(to);
    double end = ldexp(1, oo_dtype_bits(to) - is_signed), first = is_signed ? -end : 0;
    void *out = oo_eval_attempt(eval);
    for (int64_t i = 0; out && i < eval->outputs[0]->count; i++) {
        double value = oo_tensor_double(eval->inputs[0], i), whole = trunc(value);
        /* To the packed types, some runtimes round and others truncate. */
        if (!(whole >= first && whole < end) || (oo_dtype_bits(to) < 8 && whole != value))
            return false;
        oo_store_int(to, out, i, is_signed ? (int64_t)whole : (int64_t)(uint64_t)whole);
    }
    return out != NULL;
}

static bool float_to_wide_float(oo_eval *eval)
{
    void *out = oo_eval_begin(eval);
    const oo_tensor *input = eval->inputs[0];
    double run[OO_RUN];
    for (oo_walk walk = oo_walk_start(oo_extent_of(input), NULL, 0); out && oo_walk_next(&walk);) {
        oo_load_reals(input, walk.done, 1, walk.length, run);
        oo_store_reals(eval->outputs[0]->dtype, out, walk.done, walk.length, run);
    }
    return true;
}

static bool float_to_half(oo_eval *eval)
{
    void *out = oo_eval_begin(eval);
    if (out)
        oo_halve_floats(eval->outputs[0]->dtype, out, eval->inputs[0]->data,
                        eval->inputs[0]->count);
    return true;
}

/* An element as a float, rounded once: a double would round the largest integers first. */
static float element_as_float(const oo_tensor *tensor, int64_t index)
{
    if (tensor->dtype == OO_UINT64)
        return (float)(uint64_t)oo_tensor_int(tensor, index);
    if (tensor->dtype == OO_INT64)
        return (float)oo_tensor_int(tensor, index);
    return (float)oo_tensor_double(tensor, index);
}

static bool integer_to_wide_float(oo_eval *eval)
{
    void *out = oo_eval_begin(eval);
    const oo_tensor *input = eval->inputs[0];
    oo_dtype to = eval->outputs[0]->dtype;
    for (int64_t i = 0; out && i < input->count; i++)
        oo_store_double(to, out, i,
                        to == OO_FLOAT ? element_as_float(input, i) : oo_tensor_double(input, i));
    return true;
}

static bool encode_power_of_two(const oo_node *node, double value, uint64_t *bits)
{
    const char *mode = oo_get_string(node, "round_mode", "up");
    if (!(value >= 0x1p-126 && value <= 0x1p127))
        return false;
    *bits = oo_float_encode(OO_FLOAT8E8M0, value, true);
    double nearest = oo_float_decode(OO_FLOAT8E8M0, *bits);
    if (strcmp(mode, "up") == 0 && nearest < value)
        ++*bits;
    if (strcmp(mode, "down") == 0 && nearest > value)
        --*bits;
    return true;
}

static bool encode(const oo_node *node, oo_dtype to, bool saturate, double value, uint64_t *bits)
{
    if (to == OO_FLOAT8E8M0)
        return encode_power_of_two(node, value, bits);
    /* Opset 24 changed what these infinities become, and runtimes follow either text. */
    if (isinf(value) && saturate && (to == OO_FLOAT8E4M3FNUZ || to == OO_FLOAT8E5M2FNUZ))
        return false;
    if (isnan(value) && oo_dtype_bits(to) < 8) /* these have no NaN */
        return false;
    *bits = oo_float_encode(to, isnan(value) ? NAN : value, saturate);
    return true;
}

/* Runtimes that convert by way of float round twice; where that shows, they disagree. */
static bool to_narrow_float(oo_eval *eval)
{
    void *out = oo_eval_attempt(eval);
    const oo_tensor *input = eval->inputs[0];
    oo_dtype to = eval->outputs[0]->dtype;
    bool saturate = oo_get_int(eval->node, "saturate", 1);
    for (int64_t i = 0; out && i < input->count; i++) {
        uint64_t direct, through_float;
        if (!encode(eval->node, to, saturate, oo_tensor_double(input, i), &direct) ||
            !encode(eval->node, to, saturate, element_as_float(input, i), &through_float) ||
            direct != through_float)
            return false;
        oo_store_bits(to, out, i, direct);
    }
    return out != NULL;
}

static bool to_same_type(oo_eval *eval)
{
    void *out = oo_eval_begin(eval);
    if (out)
        oo_copy_elements(eval->inputs[0]->dtype, out, 0, eval->inputs[0]->data, 0,
                         eval->inputs[0]->count);
    return true;
}

bool oo_kernel_cast(oo_eval *eval)
{
    oo_dtype from = eval->inputs[0]->dtype, to = eval->outputs[0]->dtype;
    eval->input_count = 1; /* CastLike's second operand is not read */
    if (eval->inputs[0]->count != eval->outputs[0]->count)
        return false;
    /* Runtimes disagree on whether a Cast to the same type saturates its infinities. */
    if (from == to && to == OO_FLOAT8E5M2 && oo_get_int(eval->node, "saturate", 1))
        return false;
    if (from == to)
        return to_same_type(eval);
    if (!oo_is_real(from) || !oo_is_real(to))
        return false;
    if (!oo_dtype_is_float(to)) {
        if (!oo_dtype_is_float(from))
            return integer_to_integer(eval);
        return to == OO_BOOL ? float_to_bool(eval) : float_to_integer(eval);
    }
    if (from == OO_FLOAT && oo_dtype_bits(to) == 16)
        return float_to_half(eval);
    if (oo_dtype_bits(to) < 16 || (oo_dtype_bits(to) == 16 && oo_dtype_bits(from) > 16))
        return to_narrow_float(eval);
    return oo_dtype_is_float(from) ? float_to_wide_float(eval) : integer_to_wide_float(eval);
}
