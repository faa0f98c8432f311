/* Operators that make a tensor from attributes, sizes or chance. */
#include "ir/eval/kernels.h"
#include "ir/infer/shape_rule.h"

#include <math.h>

static void constant(oo_site *site)
{
    const oo_tensor *tensor = oo_constant_node_tensor(site->node);
    const oo_attr *sparse = oo_find_attr(site->node, "sparse_value");
    if (sparse && sparse->sparse && sparse->sparse->values)
        oo_yield_type(
            site, 0,
            oo_static_type(site->ctx, sparse->sparse->values->dtype, sparse->sparse->dims));
    if (!tensor)
        return;
    oo_dims shape = oo_dims_of_ints(site->ctx, oo_tensor_dims(tensor));
    oo_yield_dtype(site, 0, tensor->dtype);
    oo_yield(site, 0, &shape);
    if (tensor->count <= OO_SMALL_TENSOR && oo_dtype_bits(tensor->dtype) > 0 &&
        oo_tensor_available(site->ctx, tensor))
        site->results[0].known = oo_tensor_load(site->scratch, tensor);
}

static void constant_of_shape(oo_site *site)
{
    const oo_attr *value = oo_find_attr(site->node, "value");
    oo_dims shape = oo_operand_dims(site, 0);
    oo_yield_dtype(site, 0, value && value->tensor ? value->tensor->dtype : OO_FLOAT);
    oo_yield(site, 0, &shape);
}

static int clamped_axis(int64_t axis, int rank)
{
    if (axis < 0)
        return axis < -rank ? 0 : (int)axis + rank;
    return axis > rank ? rank : (int)axis;
}

static void shape_of(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0), part = {0};
    if (shape.count < 0) {
        oo_yield(site, 0, OO_DIMS(NULL));
        return;
    }
    oo_dims_append(&part, &shape, clamped_axis(oo_get_int(site->node, "start", 0), shape.count),
                   clamped_axis(oo_get_int(site->node, "end", shape.count), shape.count));
    oo_yield(site, 0, OO_DIMS(oo_dim_constant(site->ctx, part.count)));
    oo_yield_contents(site, 0, &part);
}

static void size_of(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    oo_yield_scalar(site, 0);
    oo_yield_contents(site, 0, OO_DIMS(oo_dims_product(site->ctx, &shape, 0, shape.count)));
}

/* 16-bit types are counted in `stash_type`. */
static int64_t counting_dtype(const oo_site *site)
{
    oo_dtype dtype = site->results[0].dtype;
    return oo_dtype_bits(dtype) == 16 ? oo_get_int(site->node, "stash_type", OO_FLOAT) : dtype;
}

/* Implementations divide in float or in double, so only a length that both give is certain. */
static const oo_dim *real_range_length(const oo_site *site)
{
    double start, limit, delta;
    if (!oo_operand_number(site->node, 0, &start) || !oo_operand_number(site->node, 1, &limit) ||
        !oo_operand_number(site->node, 2, &delta) || delta == 0)
        return NULL;
    double length = ceil((limit - start) / delta);
    int64_t dtype = counting_dtype(site);
    if (!(fabs(length) < 0x1p52) || (dtype != OO_FLOAT && dtype != OO_DOUBLE))
        return NULL;
    if (dtype == OO_FLOAT && ceilf(((float)limit - (float)start) / (float)delta) != length)
        return NULL;
    return oo_dim_constant(site->ctx, length > 0 ? (int64_t)length : 0);
}

static const oo_dim *integer_range_length(const oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    const oo_dim *start = oo_operand_dim(site, 0), *limit = oo_operand_dim(site, 1);
    const oo_dim *delta = oo_operand_dim(site, 2);
    const oo_dim *length = oo_dim_ceil_div(ctx, oo_dim_sub(ctx, limit, start), delta);
    if (oo_dim_is(start, 0) && oo_dim_at_least(ctx, delta, 0) && !oo_dim_is_constant(limit, NULL) &&
        oo_holds_sizes(oo_input(site->node, 1)))
        return length;
    return oo_dim_max(ctx, length, oo_dim_constant(ctx, 0));
}

static void range(oo_site *site)
{
    const oo_dim *length = oo_dtype_is_float(site->results[0].dtype) ? real_range_length(site)
                                                                     : integer_range_length(site);
    oo_yield(site, 0, OO_DIMS(length));
}

static void like_input(oo_site *site)
{
    oo_dtype own = oo_dtype_of(oo_input(site->node, 0));
    oo_yield_dtype(site, 0, oo_get_int(site->node, "dtype", own));
    oo_infer_same_shape(site);
}

static void random_of_shape(oo_site *site)
{
    oo_dims shape = oo_dims_of_ints(site->ctx, oo_get_ints(site->node, "shape"));
    oo_yield_dtype(site, 0, oo_get_int(site->node, "dtype", OO_FLOAT));
    oo_yield(site, 0, &shape);
}

static void multinomial(oo_site *site)
{
    oo_yield_dtype(site, 0, oo_get_int(site->node, "dtype", OO_INT32));
    oo_yield(site, 0, OO_DIMS(oo_input_dim(site, 0, 0), oo_attr_dim(site, "sample_size")));
}

static void one_hot(oo_site *site)
{
    oo_dims indices = oo_input_shape(site, 0), shape = {0};
    int64_t axis;
    if (indices.count < 0 || !oo_axis_attr(site, -1, indices.count + 1, &axis))
        return;
    const oo_dim *depth = oo_operand_dim(site, 1);
    double number;
    if (!depth && oo_operand_number(site->node, 1, &number) && fabs(number) < 0x1p52)
        depth = oo_dim_constant(site->ctx, (int64_t)number);
    oo_dims_append(&shape, &indices, 0, (int)axis);
    oo_dims_push(&shape, depth);
    oo_dims_append(&shape, &indices, (int)axis, indices.count);
    oo_yield(site, 0, &shape);
}

const oo_operator oo_operator_Bernoulli = {
    OO_STANDARD(Bernoulli),
    .traits = OO_RANDOM,
    .infer = like_input,
};

const oo_operator oo_operator_Constant = {
    OO_STANDARD(Constant),
    .traits = OO_FOLDS_WITHOUT_KERNEL,
    .cost = OO_COST_NONE,
    .infer = constant,
};

const oo_operator oo_operator_ConstantOfShape = {
    OO_STANDARD(ConstantOfShape),
    .cost = OO_COST_CHEAP,
    .infer = constant_of_shape,
    .kernel = oo_kernel_constant_of_shape,
};

const oo_operator oo_operator_EyeLike = {
    OO_STANDARD(EyeLike), .cost = OO_COST_CHEAP,        .roles = {[0] = OO_OPERAND_UNREAD},
    .infer = like_input,  .kernel = oo_kernel_eye_like,
};

const oo_operator oo_operator_Multinomial = {
    OO_STANDARD(Multinomial),
    .traits = OO_RANDOM,
    .infer = multinomial,
};

const oo_operator oo_operator_OneHot = {
    OO_STANDARD(OneHot),
    .cost = OO_COST_CHEAP,
    .roles = {[0] = OO_OPERAND_INDEX, [1] = OO_OPERAND_SETTING, [2] = OO_OPERAND_SETTING},
    .infer = one_hot,
    .kernel = oo_kernel_one_hot,
};

const oo_operator oo_operator_RandomNormal = {
    OO_STANDARD(RandomNormal),
    .traits = OO_RANDOM,
    .infer = random_of_shape,
};

const oo_operator oo_operator_RandomNormalLike = {
    OO_STANDARD(RandomNormalLike),
    .traits = OO_RANDOM,
    .roles = {[0] = OO_OPERAND_UNREAD},
    .infer = like_input,
};

const oo_operator oo_operator_RandomUniform = {
    OO_STANDARD(RandomUniform),
    .traits = OO_RANDOM,
    .infer = random_of_shape,
};

const oo_operator oo_operator_RandomUniformLike = {
    OO_STANDARD(RandomUniformLike),
    .traits = OO_RANDOM,
    .roles = {[0] = OO_OPERAND_UNREAD},
    .infer = like_input,
};

const oo_operator oo_operator_Range = {
    OO_STANDARD(Range),
    .traits = OO_CORE,
    .cost = OO_COST_CHEAP,
    .roles = {[0] = OO_OPERAND_SETTING, [1] = OO_OPERAND_SETTING, [2] = OO_OPERAND_SETTING},
    .infer = range,
    .kernel = oo_kernel_range,
};

const oo_operator oo_operator_Shape = {
    OO_STANDARD(Shape),   .traits = OO_FOLDS_WITHOUT_KERNEL,
    .cost = OO_COST_NONE, .roles = {[0] = OO_OPERAND_UNREAD},
    .infer = shape_of,
};

const oo_operator oo_operator_Size = {
    OO_STANDARD(Size),    .traits = OO_FOLDS_WITHOUT_KERNEL,
    .cost = OO_COST_NONE, .roles = {[0] = OO_OPERAND_UNREAD},
    .infer = size_of,
};
