/* Moving runs of elements between payloads and the wide types that kernels compute in. The loops
 * for the types of weights have no branches, so that compilers vectorise them. */
#include "ir/eval/kernel.h"

#include <math.h>
#include <string.h>

bool oo_is_real(oo_dtype dtype)
{
    return dtype == OO_BOOL || oo_dtype_is_float(dtype) || oo_dtype_is_integer(dtype);
}

size_t oo_element_size(oo_dtype dtype)
{
    return dtype == OO_STRING ? sizeof(oo_bytes) : (size_t)oo_dtype_bits(dtype) / 8;
}

void oo_copy_elements(oo_dtype dtype, void *to, int64_t to_index, const void *from,
                      int64_t from_index, int64_t count)
{
    size_t size = oo_element_size(dtype);
    if (size && count)
        memcpy((char *)to + ((size_t)to_index * size),
               (const char *)from + ((size_t)from_index * size), (size_t)count * size);
    for (int64_t i = 0; !size && i < count; i++)
        oo_store_bits(dtype, to, to_index + i, oo_load_bits(dtype, from, from_index + i));
}

/* Payloads may be unaligned. */
static inline float load_float(const char *payload, int64_t index)
{
    float value;
    memcpy(&value, payload + (index * 4), sizeof value);
    return value;
}

static inline uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t choose(bool condition, uint32_t yes, uint32_t no)
{
    uint32_t mask = 0U - condition;
    return (yes & mask) | (no & ~mask);
}

/* These two give what oo_float_encode gives, with one NaN for all. */
static inline uint32_t to_bfloat16(uint32_t bits)
{
    return choose((bits & 0x7fffffff) > 0x7f800000, 0x7fc0,
                  (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

static inline uint32_t to_float16(uint32_t bits)
{
    uint32_t size = bits & 0x7fffffff;
    uint32_t normal = (size - bits_of(0x1p-15F) + 0xfff + ((size >> 13) & 1)) >> 13;
    /* The last place of a float near 1/2 is float16's smallest step, so the sum does the rounding.
     */
    uint32_t subnormal = bits_of(float_of(size) + 0.5F) - bits_of(0.5F);
    uint32_t half = choose(size < bits_of(0x1p-14F), subnormal, normal);
    half = choose(size >= bits_of(0x1p16F), 0x7c00, half) | ((bits >> 16) & 0x8000);
    return choose(size > 0x7f800000, 0x7e00, half);
}

void oo_halve_floats(oo_dtype dtype, void *restrict to, const void *restrict from, int64_t count)
{
    for (int64_t i = 0; dtype == OO_FLOAT16 && i < count; i++) {
        uint16_t half = (uint16_t)to_float16(bits_of(load_float(from, i)));
        memcpy((char *)to + (i * 2), &half, sizeof half);
    }
    for (int64_t i = 0; dtype == OO_BFLOAT16 && i < count; i++) {
        uint16_t half = (uint16_t)to_bfloat16(bits_of(load_float(from, i)));
        memcpy((char *)to + (i * 2), &half, sizeof half);
    }
}

void oo_load_reals(const oo_tensor *tensor, int64_t first, int64_t step, int count, double *out)
{
    if (step == 0) {
        double value = oo_tensor_double(tensor, first);
        for (int i = 0; i < count; i++)
            out[i] = value;
    } else if (step == 1 && tensor->dtype == OO_FLOAT) {
        const char *payload = tensor->data;
        for (int i = 0; i < count; i++)
            out[i] = load_float(payload, first + i);
    } else {
        for (int i = 0; i < count; i++)
            out[i] = oo_tensor_double(tensor, first + i * step);
    }
}

void oo_load_ints(const oo_tensor *tensor, int64_t first, int64_t step, int count, int64_t *out)
{
    for (int i = 0; i < count; i++)
        out[i] = oo_tensor_int(tensor, first + i * step);
}

/* Processors disagree on the bits of the NaNs that they make, so one NaN stands for all. */
void oo_store_reals(oo_dtype dtype, void *payload, int64_t first, int count, const double *values)
{
    if (dtype == OO_FLOAT) {
        char *to = (char *)payload + (first * 4);
        for (int64_t i = 0; i < count; i++) {
            float value = (float)values[i];
            value = isnan(value) ? NAN : value;
            memcpy(to + (i * 4), &value, sizeof value);
        }
        return;
    }
    for (int i = 0; i < count; i++)
        oo_store_double(dtype, payload, first + i, isnan(values[i]) ? NAN : values[i]);
}

void oo_store_ints(oo_dtype dtype, void *payload, int64_t first, int count, const int64_t *values)
{
    for (int i = 0; i < count; i++)
        oo_store_int(dtype, payload, first + i, values[i]);
}
