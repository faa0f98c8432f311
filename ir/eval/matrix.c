/* Small matrix products. */
#include "ir/eval/kernels.h"
#include "ir/eval/strides.h"

enum {
    MAX_MULTIPLICATIONS = 1 << 24
};

/* Each element of the result sums `depth` products, whose factors lie `steps` apart. The views say
 * where the first factors lie, and Gemm's addend. */
typedef struct {
    oo_extent extent;
    oo_view views[3];
    int64_t steps[2], depth;
} product;

static void store_sum(const oo_eval *eval, const product *plan, const int64_t *at, int64_t index)
{
    const oo_tensor *a = eval->inputs[0], *b = eval->inputs[1], *c = oo_eval_input(eval, 2);
    if (!oo_dtype_is_float(a->dtype)) {
        uint64_t sum = 0;
        for (int64_t k = 0; k < plan->depth; k++)
            sum += (uint64_t)oo_tensor_int(a, at[0] + k * plan->steps[0]) *
                   (uint64_t)oo_tensor_int(b, at[1] + k * plan->steps[1]);
        oo_store_int(a->dtype, eval->payloads[0], index, (int64_t)sum);
        return;
    }
    double sum = 0;
    for (int64_t k = 0; k < plan->depth; k++)
        sum += oo_tensor_double(a, at[0] + k * plan->steps[0]) *
               oo_tensor_double(b, at[1] + k * plan->steps[1]);
    sum *= oo_get_float(eval->node, "alpha", 1);
    double beta = c ? oo_get_float(eval->node, "beta", 1) : 0;
    if (beta != 0)
        sum += beta * oo_tensor_double(c, at[2]);
    oo_store_reals(a->dtype, eval->payloads[0], index, 1, &sum);
}

static bool multiply(oo_eval *eval, product *plan)
{
    const oo_tensor *result = eval->outputs[0];
    int64_t count;
    for (int i = 0; i < eval->input_count; i++)
        if (eval->inputs[i] && eval->inputs[i]->dtype != result->dtype)
            return false;
    if (!oo_is_real(result->dtype) ||
        !oo_element_count((oo_ints){plan->extent.dims, plan->extent.rank}, &count) ||
        count != result->count || count > MAX_MULTIPLICATIONS / (plan->depth + 1))
        return false;
    if (!oo_eval_begin(eval))
        return true;
    for (oo_walk walk = oo_walk_start(plan->extent, plan->views, 3); oo_walk_next(&walk);)
        for (int i = 0; i < walk.length; i++) {
            int64_t at[3];
            for (int k = 0; k < 3; k++)
                at[k] = plan->views[k].at + i * oo_walk_step(&walk, k);
            store_sum(eval, plan, at, walk.done + i);
        }
    return true;
}

bool oo_kernel_mat_mul(oo_eval *eval)
{
    const oo_tensor *a = eval->inputs[0], *b = eval->inputs[1];
    if (a->rank == 0 || b->rank == 0)
        return false;
    int64_t rows = a->rank > 1 ? a->dims[a->rank - 2] : 1;
    int64_t columns = b->rank > 1 ? b->dims[b->rank - 1] : 1;
    product plan = {.extent = oo_extent_of(eval->outputs[0]), .steps = {1, columns}};
    plan.depth = a->dims[a->rank - 1];
    plan.extent.rank -= (a->rank > 1) + (b->rank > 1);
    int batch_rank = plan.extent.rank;
    if (batch_rank < 0 || b->dims[b->rank > 1 ? b->rank - 2 : 0] != plan.depth)
        return false;
    for (int k = 0; k < 2; k++) {
        oo_tensor batch = *eval->inputs[k];
        batch.rank = batch.rank > 2 ? batch.rank - 2 : 0;
        if (!oo_broadcast_view(&batch, &plan.extent, &plan.views[k]))
            return false;
        for (int axis = 0; axis < batch_rank; axis++)
            plan.views[k].strides[axis] *= plan.depth * (k ? columns : rows);
    }
    plan.extent.dims[plan.extent.rank++] = rows;
    plan.extent.dims[plan.extent.rank++] = columns;
    plan.views[0].strides[batch_rank] = plan.depth;
    plan.views[1].strides[batch_rank + 1] = 1;
    return multiply(eval, &plan);
}

bool oo_kernel_gemm(oo_eval *eval)
{
    const oo_tensor *a = eval->inputs[0], *b = eval->inputs[1], *c = oo_eval_input(eval, 2);
    if (a->rank < 1 || a->rank != eval->outputs[0]->rank || b->rank != 2 ||
        !oo_dtype_is_float(a->dtype))
        return false;
    int last = a->rank - 1;
    int summed = last > 0 && oo_get_int(eval->node, "transA", 0) ? last - 1 : last;
    bool flip_b = oo_get_int(eval->node, "transB", 0);
    product plan = {.extent = oo_extent_of(a), .depth = b->dims[flip_b]};
    if (a->dims[summed] != plan.depth)
        return false;
    plan.views[0] = oo_dense_view(&plan.extent);
    plan.steps[0] = plan.views[0].strides[summed];
    plan.steps[1] = flip_b ? 1 : b->dims[1];
    /* The rows take the place of the axis that is summed over, and the columns come last. */
    plan.extent.dims[summed] = a->dims[last];
    plan.views[0].strides[summed] = 1;
    plan.extent.dims[last] = b->dims[!flip_b];
    plan.views[0].strides[last] = 0;
    plan.views[1].strides[last] = flip_b ? b->dims[1] : 1;
    return (!c || oo_broadcast_view(c, &plan.extent, &plan.views[2])) && multiply(eval, &plan);
}
