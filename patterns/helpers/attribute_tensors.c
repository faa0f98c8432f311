/* Helpers that make initializers of a node's attributes, where ai.onnx.ml keeps its weights. */
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/weight_marks.h"
#include "ir/infer/infer.h"
#include "patterns/term.h"

#include <math.h>

enum {
    FIRST_WITH_NAN_KEYS = 4 /* of LabelEncoder's versions */
};

/* A last size of -1 takes what the others leave. NULL if the elements do not fill it. */
static const oo_tensor *shaped(oo_builder *b, const oo_tensor *tensor, oo_ints shape)
{
    int64_t *dims = OO_NEW_ARRAY(b->scratch, int64_t, shape.count);
    int64_t left = tensor->count;
    for (int i = 0; i < shape.count; i++) {
        dims[i] = shape.items[i] == -1 && i == shape.count - 1 ? left : shape.items[i];
        if (dims[i] <= 0 || left % dims[i])
            return NULL;
        left /= dims[i];
    }
    return left == 1 ? oo_tensor_reshaped(b->ctx->arena, tensor, (oo_ints){dims, shape.count})
                     : NULL;
}

/* It goes into the main graph, where alone `joint` finds parameters. */
static oo_term store(oo_builder *b, const oo_term *args, oo_ints shape, oo_weight_mark mark)
{
    const oo_node *node = args[0].value->producer;
    const char *name = args[1].text;
    const oo_attr *attr = node ? oo_get_attr(node, name) : NULL;
    const oo_tensor *tensor = attr ? oo_tensor_of_attr(b->ctx->arena, attr) : NULL;
    tensor = tensor ? shaped(b, tensor, shape) : NULL;
    if (!tensor)
        return oo_decline(oo_format(b->scratch, "%s is missing, or has the wrong length", name));
    if (oo_graph_function(b->graph))
        return oo_term_value(oo_build_constant(b, tensor));
    oo_model *model = b->graph->model;
    oo_raise_ir_version(model, 4); /* below it, every initializer is an input */
    const char *owner = node->name && *node->name ? node->name : node->op_type;
    oo_value *value =
        oo_add_initializer(model->graph, oo_format(b->ctx->arena, "%s.%s", owner, name), tensor);
    oo_infer_source(value);
    OO_PUSH(b->scratch, &b->constants, value);
    if (oo_dtype_is_float(tensor->dtype))
        oo_mark_weight(value, mark);
    return oo_term_value(value);
}

static OO_HELPER(attribute_parameter)
{
    return store(b, args, args[2].ints, OO_MARK_PARAMETER);
}

static OO_HELPER(attribute_table)
{
    return store(b, args, args[2].ints, OO_MARK_CONSTANT);
}

static const char *disputed_key(oo_arena *arena, const oo_tensor *keys, bool takes_nan)
{
    oo_map seen = {.arena = arena};
    for (int64_t i = 0; i < keys->count; i++) {
        void **slot = NULL;
        if (keys->dtype == OO_STRING) {
            oo_bytes text = ((const oo_bytes *)keys->data)[i];
            slot = oo_map_slot(&seen, text.size ? text.data : "", text.size);
        } else if (oo_dtype_is_float(keys->dtype)) {
            double number = oo_tensor_double(keys, i);
            if (isnan(number) && !takes_nan)
                return "a NaN";
            number = isnan(number) ? NAN : number + 0.0; /* all NaNs match, and both zeros */
            slot = oo_map_slot(&seen, &number, sizeof number);
        } else {
            int64_t number = oo_tensor_int(keys, i);
            slot = oo_map_slot(&seen, &number, sizeof number);
        }
        if (*slot)
            return "a key twice";
        *slot = &seen;
    }
    return NULL;
}

static OO_HELPER(attribute_keys)
{
    oo_term keys = store(b, args, OO_INTS(-1), OO_MARK_CONSTANT);
    if (keys.kind != OO_TERM_VALUE)
        return keys;
    const oo_tensor *tensor = oo_stored_constant(keys.value);
    bool is_real =
        tensor && (oo_dtype_is_float(tensor->dtype) || oo_dtype_is_integer(tensor->dtype));
    if (!tensor || !(is_real || tensor->dtype == OO_STRING) || !oo_tensor_available(b->ctx, tensor))
        return oo_decline(oo_format(b->scratch, "%s cannot be read", args[1].text));
    const oo_schema *schema = args[0].value->producer->schema;
    const char *flaw = disputed_key(b->scratch, oo_tensor_load(b->scratch, tensor),
                                    schema && schema->since >= FIRST_WITH_NAN_KEYS);
    return flaw ? oo_decline(oo_format(b->scratch, "%s has %s, on which runtimes disagree",
                                       args[1].text, flaw))
                : keys;
}

static OO_HELPER(total)
{
    int64_t sum = 0;
    for (int i = 0; i < args[0].ints.count; i++)
        if (__builtin_add_overflow(sum, args[0].ints.items[i], &sum))
            return oo_decline("a sum overflows");
    return oo_term_int(sum);
}

const oo_helper oo_helpers_attribute_tensors[] = {
    {"attribute_parameter", "vsL", attribute_parameter},
    {"attribute_table", "vsL", attribute_table},
    {"attribute_keys", "vs", attribute_keys},
    {"total", "L", total},
    {0},
};
