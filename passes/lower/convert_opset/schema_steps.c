/* The changes between versions that the schemas alone describe. */
#include "ir/build/older_opsets.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "passes/lower/convert_opset/steps.h"

#include <math.h>
#include <string.h>

enum {
    NEGATIVE_AXES_OPSET = 11
};

const char oo_negative_axis_of_unknown_rank[] =
    "before opset 11 axes cannot be negative, and the rank is not known";

void oo_rename_operator(oo_node *node, oo_op op, int64_t opset)
{
    node->op = op;
    node->op_type = oo_op_name(op);
    node->schema = oo_schema_at(op, opset);
}

void oo_swap_input(oo_node *node, int index, oo_value *value)
{
    oo_value *old = oo_input(node, index);
    oo_set_input(node, index, value);
    oo_node_trim(node);
    if (old)
        oo_prune_value(old);
}

void oo_replace_by_value(oo_node *node, oo_value *value)
{
    oo_replace_node(node, &value, 1);
}

oo_node *oo_build_twin(oo_conversion *c, oo_value *const *inputs)
{
    const oo_node *node = c->node;
    oo_node *twin = oo_node_new(node->graph, node->domain, node->op_type, node->input_count,
                                node->output_count);
    for (int i = 0; i < node->input_count; i++)
        oo_set_input(twin, i, inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            oo_ensure_output(twin, i);
    for (int i = 0; i < node->attr_count; i++)
        oo_set_attr(twin, node->attrs[i]);
    twin->op = node->op;
    twin->schema = node->schema;
    twin->name = node->name;
    twin->notes = node->notes;
    oo_node_insert(node->graph, twin, c->node);
    OO_PUSH(c->b->scratch, &c->b->built, twin);
    oo_infer_node(twin);
    return twin;
}

oo_value *oo_build_for_all_axes(oo_builder *b, oo_value *listed, oo_ints axes, oo_value *others,
                                int count)
{
    int64_t *sources = oo_memdup(b->scratch, oo_ints_range(b->scratch, 0, count).items,
                                 (size_t)count * sizeof *sources);
    for (int i = 0; i < axes.count; i++)
        sources[axes.items[i]] = count + i;
    return OO_EMIT(b, Gather, oo_build_concat(b, 0, OO_OPERANDS(others, listed)),
                   oo_build_ints(b, (oo_ints){sources, count}));
}

bool oo_drop_outputs(oo_node *node, int first)
{
    for (int i = first; i < node->output_count; i++)
        if (node->outputs[i] && (node->outputs[i]->uses || node->outputs[i]->pinned))
            return false;
    for (int i = first; i < node->output_count; i++)
        oo_set_output(node, i, NULL);
    oo_node_trim(node);
    return true;
}

bool oo_string_attr_is(const oo_node *node, const char *name, const char *value)
{
    return strcmp(oo_get_string(node, name, ""), value) == 0;
}

/* Operands that moved between an attribute and an input. */

static const oo_moved_operand *moved_between(const oo_schema *older, const oo_schema *newer,
                                             int index)
{
    const oo_moved_operand *moved = oo_operand_in_attr(older, index);
    return moved && moved->since == newer->since ? moved : NULL;
}

static oo_value *attr_as_value(oo_conversion *c, const oo_attr *attr)
{
    oo_op op = c->node->schema->op;
    if (attr->kind == OO_ATTR_INTS)
        return oo_build_ints(c->b, (oo_ints){attr->ints, attr->count});
    if (attr->kind == OO_ATTR_INT)
        return op == OO_OP_TopK ? oo_build_ints(c->b, OO_INTS(attr->i))
                                : oo_build_int(c->b, attr->i);
    if (attr->kind == OO_ATTR_FLOAT)
        return op == OO_OP_Dropout ? oo_build_scalar(c->b, OO_FLOAT, attr->f)
                                   : oo_build_scalar_like(c->b, attr->f, oo_input(c->node, 0));
    void *payload = NULL;
    const oo_tensor *list =
        oo_tensor_new(c->b->ctx->arena, OO_FLOAT, OO_INTS(attr->count), &payload);
    for (int i = 0; i < attr->count; i++)
        oo_store_double(OO_FLOAT, payload, i, attr->floats[i]);
    return oo_build_constant(c->b, list);
}

static void move_to_inputs(oo_conversion *c, const oo_schema *newer)
{
    for (int i = 0; i < newer->input_count; i++) {
        const oo_moved_operand *moved = moved_between(c->node->schema, newer, i);
        const oo_attr *attr = moved ? oo_find_attr(c->node, moved->attr) : NULL;
        if (!attr)
            continue;
        bool empty = attr->kind == OO_ATTR_INTS && attr->count == 0;
        if (!empty || newer->inputs[i].arity != OO_OPTIONAL)
            oo_set_input(c->node, i, attr_as_value(c, attr));
        oo_remove_attr(c->node, moved->attr);
    }
}

/* Fills in `attr`, which has its name and kind. False unless it can hold the value exactly. */
static bool value_as_attr(oo_arena *arena, const oo_value *value, oo_attr *attr)
{
    oo_ints ints = {0};
    double number = 0;
    const oo_tensor *list = NULL;
    float *floats = NULL;
    switch (attr->kind) {
    case OO_ATTR_INTS:
        if (!oo_constant_ints(value, &ints) && oo_static_count(value) != 0)
            return false;
        *attr = oo_attr_ints(attr->name, ints);
        return true;
    case OO_ATTR_INT:
        if (!oo_constant_ints(value, &ints) || ints.count != 1)
            return false;
        attr->i = ints.items[0];
        return true;
    case OO_ATTR_FLOAT:
        if (!oo_constant_number(value, &number))
            return false;
        attr->f = (float)number;
        return attr->f == number || isnan(number);
    default:
        list = oo_small_constant(value, OO_SMALL_TENSOR);
        if (!list)
            return false;
        floats = OO_NEW_ARRAY(arena, float, list->count);
        for (int i = 0; i < list->count; i++)
            floats[i] = (float)oo_tensor_double(list, i);
        *attr = oo_attr_floats(attr->name, floats, (int)list->count);
        return true;
    }
}

/* Lists the attributes that stand for inputs in the older version, without editing the node. */
static const char *plan_attrs(oo_conversion *c, const oo_schema *older, oo_attr *attrs)
{
    const oo_schema *newer = c->node->schema;
    for (int i = 0; i < c->node->input_count; i++) {
        const oo_value *value = oo_input(c->node, i);
        const oo_moved_operand *moved = value ? moved_between(older, newer, i) : NULL;
        const char *name = oo_schema_input(newer, i)->name;
        if (value && !moved && i >= older->max_inputs)
            return oo_format(c->b->scratch, "its input %s came in opset %d", name, newer->since);
        if (!moved)
            continue;
        attrs[i] =
            (oo_attr){.name = moved->attr, .kind = oo_schema_attr(older, moved->attr)->value.kind};
        if (!value_as_attr(c->b->scratch, value, &attrs[i]))
            return oo_format(
                c->b->scratch,
                "before opset %d its input %s must be a constant that fits an attribute",
                newer->since, name);
    }
    return NULL;
}

static void move_to_attrs(oo_node *node, const oo_schema *older, const oo_attr *attrs)
{
    for (int i = node->input_count - 1; i >= 0; i--) {
        if (!attrs[i].name)
            continue;
        bool empty = attrs[i].kind == OO_ATTR_INTS && attrs[i].count == 0;
        if (!empty || oo_schema_attr(older, attrs[i].name)->required)
            oo_set_attr(node, attrs[i]);
        oo_swap_input(node, i, NULL);
    }
}

/* Attributes that the next version lacks. */

static bool changes_nothing(const oo_node *node, const oo_attr *attr)
{
    /* Hints, and settings for an output or an element type that the node does not have. */
    static const char *const idle[] = {"consumed_inputs", "is_test", "output_sequence", "sorted"};
    oo_dtype made = oo_dtype_of(oo_result(node, 0));
    if (strcmp(attr->name, "storage_order") == 0 && !(oo_result(node, 1) && node->outputs[1]->uses))
        return true;
    if ((strcmp(attr->name, "saturate") == 0 || strcmp(attr->name, "round_mode") == 0) &&
        !(oo_dtype_is_float(made) && oo_dtype_bits(made) == 8))
        return true;
    for (int i = 0; i < OO_COUNT(idle); i++)
        if (strcmp(attr->name, idle[i]) == 0)
            return true;
    if (attr->reference)
        return false;
    if (strcmp(attr->name, "dilations") == 0) {
        for (int i = 0; i < attr->count; i++)
            if (attr->ints[i] != 1)
                return false;
        return true;
    }
    const oo_attr_spec *spec = oo_schema_attr(node->schema, attr->name);
    return spec && spec->has_default && oo_attr_equal(oo_node_ctx(node), attr, &spec->value);
}

static bool becomes_input(const oo_node *node, const oo_schema *next, const oo_attr *attr)
{
    for (int i = 0; i < next->input_count; i++) {
        const oo_moved_operand *moved = moved_between(node->schema, next, i);
        if (moved && strcmp(moved->attr, attr->name) == 0)
            return !attr->reference;
    }
    return false;
}

static const char *drop_attrs(oo_conversion *c, const oo_schema *next)
{
    oo_node *node = c->node;
    for (int i = node->attr_count - 1; i >= 0; i--) {
        const oo_attr *attr = &node->attrs[i];
        if (oo_schema_attr(next, attr->name) || becomes_input(node, next, attr))
            continue;
        if (changes_nothing(node, attr))
            oo_remove_attr(node, attr->name);
        else if (next->since < node->schema->since)
            return oo_format(c->b->scratch, "its attribute %s came in opset %d", attr->name,
                             node->schema->since);
        else
            return oo_format(c->b->scratch, "its attribute %s went in opset %d", attr->name,
                             next->since);
    }
    return NULL;
}

/* Negative axes. */

static int rank_for_axes(const oo_node *node)
{
    int rank = oo_rank(oo_input(node, 0));
    if (rank == OO_UNRANKED)
        return rank;
    if (node->schema->op == OO_OP_Unsqueeze)
        return rank + oo_get_ints(node, "axes").count;
    return rank + (node->schema->op == OO_OP_OneHot);
}

static const char *count_axes_from_front(oo_conversion *c, const oo_schema *older)
{
    oo_node *node = c->node;
    const char *name = oo_find_attr(node, "axis") ? "axis" : "axes";
    const oo_attr *attr = oo_find_attr(node, name);
    if (!attr || attr->reference || older->op == OO_OP_Gather)
        return NULL;
    const oo_attr_spec *spec = oo_schema_attr(older, name);
    if (spec && spec->has_default && oo_attr_equal(c->b->ctx, attr, &spec->value))
        return NULL;
    bool single = attr->kind == OO_ATTR_INT;
    int count = single ? 1 : attr->count;
    int64_t *axes = OO_NEW_ARRAY(c->b->scratch, int64_t, count);
    for (int i = 0; i < count; i++) {
        axes[i] = single ? attr->i : attr->ints[i];
        if (axes[i] < 0 && !oo_normalize_axis(&axes[i], rank_for_axes(node)))
            return oo_negative_axis_of_unknown_rank;
    }
    if (single)
        oo_set_attr(node, oo_attr_int(name, axes[0]));
    else
        oo_set_old_axes(node, axes, count);
    return NULL;
}

static const char *adapt_down(oo_conversion *c, const oo_schema *older)
{
    oo_node *node = c->node;
    if (!oo_drop_outputs(node, older->max_outputs))
        return oo_format(c->b->scratch, "its output %s came in opset %d",
                         oo_schema_output(node->schema, older->max_outputs)->name,
                         node->schema->since);
    oo_attr *attrs = OO_NEW_ARRAY(c->b->scratch, oo_attr, node->input_count);
    const char *why = plan_attrs(c, older, attrs);
    if (!why && node->schema->since == NEGATIVE_AXES_OPSET)
        why = count_axes_from_front(c, older);
    if (!why)
        move_to_attrs(node, older, attrs);
    return why;
}

const char *oo_adapt_signature(oo_conversion *c, const oo_schema *next)
{
    const char *why = drop_attrs(c, next);
    if (why)
        return why;
    if (next->since < c->node->schema->since)
        return adapt_down(c, next);
    move_to_inputs(c, next);
    return NULL;
}
