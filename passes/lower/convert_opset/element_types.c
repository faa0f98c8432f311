/* Element types that an older version of an operator does not take. */
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/infer/infer.h"
#include "passes/lower/convert_opset/steps.h"
#include "passes/simplify/eliminate_casts/lossless_types.h"

enum {
    MAX_TYPE_GROUPS = 16
};

static const char *type_mismatch(oo_arena *arena, const oo_formal *formal, const oo_value *value,
                                 oo_dtype groups[MAX_TYPE_GROUPS])
{
    if (!value)
        return NULL;
    oo_dtype dtype = oo_dtype_of(value);
    bool fits = oo_formal_allows(formal, value->type);
    if (dtype != OO_UNDEFINED && formal->group >= 0 && formal->group < MAX_TYPE_GROUPS) {
        fits = fits && (groups[formal->group] == OO_UNDEFINED || groups[formal->group] == dtype);
        groups[formal->group] = dtype;
    }
    return fits ? NULL
                : oo_format(arena, "there its %s cannot be %s", formal->name,
                            oo_type_text(arena, value->type));
}

const char *oo_misfit(oo_arena *arena, const oo_node *node)
{
    oo_dtype groups[MAX_TYPE_GROUPS] = {OO_UNDEFINED};
    const char *why = oo_schema_mismatch(arena, node, node->schema);
    for (int i = 0; !why && i < node->input_count; i++)
        why = type_mismatch(arena, oo_schema_input(node->schema, i), oo_input(node, i), groups);
    for (int i = 0; !why && i < node->output_count; i++)
        why = type_mismatch(arena, oo_schema_output(node->schema, i), node->outputs[i], groups);
    return why;
}

/* A float result is then rounded once, and an integer loses the bits that it would have lost. The
 * levels of a quantiser are different, as their type sets the range. */
static oo_dtype wider_type(const oo_node *node, int index)
{
    static const oo_dtype candidates[] = {OO_INT32, OO_INT64, OO_FLOAT, OO_DOUBLE};
    const oo_formal *formal = oo_schema_input(node->schema, index);
    const oo_schema *cast = oo_schema_at(OO_OP_Cast, oo_graph_opset(node->graph));
    oo_dtype own = oo_dtype_of(oo_input(node, index));
    if (!own || !oo_formal_allows(cast->inputs, oo_input(node, index)->type) ||
        (oo_operator_of(node)->zero_points && !oo_dtype_is_differentiable(own)))
        return OO_UNDEFINED;
    for (int i = 0; i < OO_COUNT(candidates); i++)
        if ((formal->tensors >> candidates[i] & 1) && oo_dtype_holds(candidates[i], own))
            return candidates[i];
    return OO_UNDEFINED;
}

/* Saturation would turn an infinity of float8 into a number. */
static oo_value *narrowed(oo_builder *b, oo_value *x, oo_dtype dtype)
{
    if (oo_dtype_of(x) == dtype || !oo_dtype_is_float(dtype) || oo_dtype_bits(dtype) != 8)
        return oo_build_cast(b, x, dtype);
    return OO_EMIT_WITH(b, Cast, OO_ATTRS(oo_attr_int("to", dtype), oo_attr_int("saturate", 0)), x);
}

bool oo_compute_in_wider_types(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    if (!node->op || node->has_subgraphs || oo_has_trait(node, OO_CONVERTS))
        return false;
    oo_builder_mark mark = oo_builder_now(b);
    oo_value **inputs = OO_NEW_ARRAY(b->scratch, oo_value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = oo_input(node, i);
        if (inputs[i] && !oo_formal_allows(oo_schema_input(node->schema, i), inputs[i]->type) &&
            wider_type(node, i))
            inputs[i] = oo_build_cast(b, inputs[i], wider_type(node, i));
    }
    oo_node *twin = oo_build_twin(c, inputs);
    if (oo_get_int(node, "dtype", OO_UNDEFINED) == OO_BFLOAT16) { /* of a generator */
        oo_set_attr(twin, oo_attr_int("dtype", OO_FLOAT));
        oo_infer_node(twin);
    }
    bool serves = !oo_misfit(b->scratch, twin);
    oo_value **results = OO_NEW_ARRAY(b->scratch, oo_value *, node->output_count);
    for (int i = 0; serves && i < node->output_count; i++) {
        oo_dtype dtype = oo_dtype_of(node->outputs[i]);
        results[i] = dtype ? narrowed(b, twin->outputs[i], dtype) : NULL;
        serves = dtype || !node->outputs[i];
    }
    if (serves)
        oo_replace_node(node, results, node->output_count);
    else
        oo_builder_discard(b, mark);
    return serves;
}
