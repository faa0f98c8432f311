#include "passes/training/linear_start.h"

#include "base/random.h"

#include <math.h>

const oo_tensor *oo_linear_start(oo_arena *arena, oo_dtype dtype, oo_ints dims, int64_t inputs,
                                 int64_t seed, const char *name)
{
    uint64_t stream = oo_random_bits((uint64_t)seed, 0);
    for (const char *c = name; *c; c++)
        stream = oo_random_bits(stream, (unsigned char)*c);
    void *payload = NULL;
    const oo_tensor *tensor = oo_tensor_new(arena, dtype, dims, &payload);
    double bound = 1 / sqrt((double)inputs);
    for (int64_t i = 0; i < tensor->count; i++) {
        double unit = oo_random_unit(stream, (uint64_t)i);
        oo_store_double(dtype, payload, i, (2 * unit - 1) * bound);
    }
    return tensor;
}
