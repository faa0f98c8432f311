/* The operators that ONNX once had as experimental ones, and that old models still hold. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

static void crop(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    oo_dims border = oo_dims_of_ints(site->ctx, oo_get_ints(site->node, "border"));
    oo_dims size = oo_dims_of_ints(site->ctx, oo_get_ints(site->node, "scale"));
    if (shape.count != 4 || border.count != 4 || (size.count != 0 && size.count != 2))
        return;
    for (int i = 0; i < 2; i++) {
        const oo_dim *margins = oo_dim_add(site->ctx, border.at[1 - i], border.at[3 - i]);
        shape.at[2 + i] = size.count ? size.at[i] : oo_dim_sub(site->ctx, shape.at[2 + i], margins);
    }
    oo_yield(site, 0, &shape);
}

static void dynamic_slice(oo_site *site)
{
    oo_standard_operators[OO_OP_Slice]->infer(site);
}

static void yield_filled_shape(oo_site *site)
{
    const oo_node *node = site->node;
    oo_dims shape = oo_dims_of_ints(site->ctx, oo_get_ints(node, "shape"));
    oo_dims extra = oo_dims_of_ints(site->ctx, oo_get_ints(node, "extra_shape"));
    if (oo_input(node, 0)) {
        shape = oo_get_int(node, "input_as_shape", 0) ? oo_operand_dims(site, 0)
                                                      : oo_input_shape(site, 0);
        oo_dims_append(&shape, &extra, 0, extra.count);
    }
    if (extra.count >= 0)
        oo_yield(site, 0, &shape);
}

static void constant_fill(oo_site *site)
{
    oo_yield_dtype(site, 0, oo_get_int(site->node, "dtype", OO_FLOAT));
    yield_filled_shape(site);
}

static void given_tensor_fill(oo_site *site)
{
    if (!oo_dtype_is_float(site->results[0].dtype))
        oo_yield_dtype(site, 0, OO_FLOAT);
    yield_filled_shape(site);
}

/* These two have no generated schema: the runtime has dropped one, and the other shares its name
 * with a standard operator of opset 9. */
enum {
    FLOATS = 1 << OO_FLOAT16 | 1 << OO_FLOAT | 1 << OO_DOUBLE,
    FILLED = FLOATS | 1 << OO_INT32 | 1 << OO_INT64 | 1 << OO_BOOL
};

static const oo_attr_spec constant_fill_attrs[] = {
    {.value = {.name = "dtype", .kind = OO_ATTR_INT}},
    {.value = {.name = "extra_shape", .kind = OO_ATTR_INTS}},
    {.value = {.name = "input_as_shape", .kind = OO_ATTR_INT}},
    {.value = {.name = "shape", .kind = OO_ATTR_INTS}},
    {.value = {.name = "value", .kind = OO_ATTR_FLOAT}},
};

static const oo_attr_spec mean_variance_attrs[] = {
    {.value = {.name = "across_channels", .kind = OO_ATTR_INT}},
    {.value = {.name = "normalize_variance", .kind = OO_ATTR_INT}},
};

#define ONE_TO_ONE(list)                                                                           \
    .since = 1, .max_inputs = 1, .min_outputs = 1, .max_outputs = 1, .input_count = 1,             \
    .output_count = 1, .attr_count = OO_COUNT(list), .attrs = (list)

static const oo_schema constant_fill_schema = {
    ONE_TO_ONE(constant_fill_attrs),
    .inputs = &(const oo_formal){"input", OO_OPTIONAL, 0, FILLED, 0, 0},
    .outputs = &(const oo_formal){"output", OO_SINGLE, 1, FILLED, 0, 0},
};

static const oo_schema mean_variance_schema = {
    ONE_TO_ONE(mean_variance_attrs),
    .min_inputs = 1,
    .inputs = &(const oo_formal){"input", OO_SINGLE, 0, FLOATS, 0, 0},
    .outputs = &(const oo_formal){"output", OO_SINGLE, 0, FLOATS, 0, 0},
};

#define WRITTEN_OUT(op_type, schema)                                                               \
    .domain = "", .name = (op_type), .versions = &(schema), .version_count = 1,                    \
    .newest_opset = OO_NEWEST_OPSET
#define EXPERIMENTAL(name) OO_UNOFFICIAL(name), .history.retired_in = 10

const oo_operator oo_operators_experimental[] = {
    {EXPERIMENTAL(Affine), .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape},
    {WRITTEN_OUT("ConstantFill", constant_fill_schema), .history.retired_in = 9,
     .roles = {[0] = OO_OPERAND_SETTING}, .infer = constant_fill},
    {EXPERIMENTAL(Crop), .cost = OO_COST_CHEAP, .roles = {[0] = OO_OPERAND_MOVED}, .infer = crop},
    {EXPERIMENTAL(DynamicSlice), .cost = OO_COST_CHEAP, .roles = {[0] = OO_OPERAND_MOVED},
     .infer = dynamic_slice},
    {EXPERIMENTAL(GRUUnit),
     .roles = {[0] = OO_OPERAND_STATE, [2] = OO_OPERAND_INDEX, [3] = OO_OPERAND_INDEX},
     .infer = oo_infer_same_shape},
    {EXPERIMENTAL(GivenTensorFill), .roles = {[0] = OO_OPERAND_SETTING},
     .infer = given_tensor_fill},
    {EXPERIMENTAL(ImageScaler), .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape},
    {WRITTEN_OUT("MeanVarianceNormalization", mean_variance_schema), .history.retired_in = 9,
     .cost = OO_COST_MODERATE, .infer = oo_infer_same_shape},
    {EXPERIMENTAL(ParametricSoftplus), .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape},
    {EXPERIMENTAL(Scale), .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape},
    {EXPERIMENTAL(ScaledTanh), .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape},
    {0},
};
