/* Operators that make a tensor from a few numbers. */
#include "ir/eval/kernels.h"
#include "ir/eval/strides.h"

#include <math.h>

bool oo_kernel_constant_of_shape(oo_eval *eval)
{
    const oo_tensor *result = eval->outputs[0];
    const oo_attr *attr = oo_find_attr(eval->node, "value");
    const oo_tensor *value =
        attr ? attr->tensor : oo_tensor_filled(eval->scratch, OO_FLOAT, (oo_ints){0}, 0);
    if (!value || value->count != 1 || value->dtype != result->dtype ||
        !oo_tensor_available(oo_arena_ctx(eval->scratch), value))
        return false;
    void *out = oo_eval_begin(eval);
    if (out)
        oo_copy_view(oo_tensor_load(eval->scratch, value), oo_extent_of(result), (oo_view){0}, out);
    return true;
}

bool oo_kernel_range(oo_eval *eval)
{
    oo_dtype dtype = eval->outputs[0]->dtype;
    for (int i = 0; i < 3; i++)
        if (eval->inputs[i]->count != 1 || eval->inputs[i]->dtype != dtype || !oo_is_real(dtype))
            return false;
    void *out = oo_eval_begin(eval);
    const oo_tensor *start = eval->inputs[0], *delta = eval->inputs[2];
    for (int64_t i = 0; out && i < eval->outputs[0]->count; i++)
        if (oo_dtype_is_float(dtype))
            oo_store_double(dtype, out, i,
                            oo_tensor_double(start, 0) + (double)i * oo_tensor_double(delta, 0));
        else
            oo_store_int(dtype, out, i,
                         (int64_t)((uint64_t)oo_tensor_int(start, 0) +
                                   (uint64_t)i * (uint64_t)oo_tensor_int(delta, 0)));
    return true;
}

bool oo_kernel_eye_like(oo_eval *eval)
{
    const oo_tensor *result = eval->outputs[0];
    if (result->rank != 2 || !oo_is_real(result->dtype))
        return false;
    eval->input_count = 0; /* only its shape matters */
    void *out = oo_eval_begin(eval);
    int64_t k = oo_get_int(eval->node, "k", 0);
    for (int64_t i = 0; out && i < result->count; i++)
        oo_store_double(result->dtype, out, i, i % result->dims[1] - i / result->dims[1] == k);
    return true;
}

bool oo_kernel_one_hot(oo_eval *eval)
{
    const oo_tensor *result = eval->outputs[0], *indices = oo_eval_load(eval, 0);
    int axis;
    if (!indices || !oo_is_real(indices->dtype) || eval->inputs[2]->count != 2 ||
        eval->inputs[2]->dtype != result->dtype || !oo_eval_axis(eval, -1, result->rank, &axis))
        return false;
    int64_t depth = result->dims[axis], inner = oo_span(result, axis + 1, result->rank);
    if (oo_span(result, 0, axis) * inner != indices->count)
        return false;
    /* Negative indices count from the end only from opset 11. */
    for (int64_t i = 0; i < indices->count; i++) {
        double index = oo_tensor_double(indices, i);
        if (index != trunc(index) || (index < 0 && eval->node->schema->since < 11))
            return false;
    }
    void *out = oo_eval_begin(eval);
    for (int64_t i = 0; out && i < result->count; i++) {
        double index = oo_tensor_double(indices, i / inner / depth * inner + i % inner);
        int64_t place = i / inner % depth;
        bool hot = index == (double)place || index == (double)(place - depth);
        oo_copy_elements(result->dtype, out, i, eval->inputs[2]->data, hot, 1);
    }
    return true;
}
