#include "ir/build/older_opsets.h"

#include "base/number.h"
#include "ir/graph/model.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

#include <string.h>

enum {
    FIRST_NEGATIVE_AXES = 11
};

static bool is_default(oo_ctx *ctx, const oo_attr_spec *spec, const oo_attr *attr)
{
    return spec && spec->has_default && oo_attr_equal(ctx, &spec->value, attr);
}

/* Says what this version's defaults do not, and nothing that they do. */
static void respell_defaults(oo_node *node)
{
    oo_ctx *ctx = oo_node_ctx(node);
    const oo_schema *newest = oo_schema_newest(node->schema->op);
    for (int i = 0; i < newest->attr_count; i++) {
        const oo_attr_spec *now = &newest->attrs[i];
        const oo_attr_spec *then = oo_schema_attr(node->schema, now->value.name);
        const oo_attr *given = oo_find_attr(node, now->value.name);
        const oo_attr *former = oo_former_value(node->schema, now->value.name);
        if (given && (former ? oo_attr_equal(ctx, former, given)
                             : is_default(ctx, then ? then : now, given)))
            oo_remove_attr(node, now->value.name);
        else if (!given && now->has_default && then && !is_default(ctx, then, &now->value))
            oo_set_attr(node, now->value);
    }
}

static bool all_are(const oo_value *value, int64_t wanted)
{
    oo_ints items = {0};
    if (!oo_constant_ints(value, &items))
        return false;
    for (int i = 0; i < items.count; i++)
        if (items.items[i] != wanted)
            return false;
    return true;
}

/* NULL unless they are known. */
static const oo_tensor *pads_of_all_axes(oo_arena *scratch, const oo_node *node)
{
    oo_ints axes = {0};
    oo_ints pads = {0};
    int rank = oo_rank(oo_input(node, 0));
    if (rank < 0 || !oo_constant_ints(oo_input(node, 3), &axes) ||
        !oo_constant_ints(oo_input(node, 1), &pads) || pads.count != 2 * axes.count)
        return NULL;
    int64_t *all = OO_NEW_ARRAY(scratch, int64_t, 2 * (size_t)rank);
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.items[i];
        if (!oo_normalize_axis(&axis, rank))
            return NULL;
        all[axis] = pads.items[i];
        all[rank + axis] = pads.items[axes.count + i];
    }
    return oo_tensor_of_ints(oo_node_ctx(node)->arena, OO_INT64, OO_INTS(2 * (int64_t)rank), all);
}

oo_old_operands oo_ask_for_old_operands(oo_arena *scratch, oo_node *node)
{
    oo_old_operands needed = {0};
    int since = node->schema->since;
    oo_op op = node->schema->op;
    if (op == OO_OP_Gemm && since < 11 && !oo_input(node, 2))
        OO_PUSH(scratch, &needed, (oo_old_operand){2, NULL});
    const oo_tensor *pads = op == OO_OP_Pad && since < 18 ? pads_of_all_axes(scratch, node) : NULL;
    if (pads) {
        OO_PUSH(scratch, &needed, (oo_old_operand){1, pads});
        oo_set_input(node, 3, NULL);
    }
    for (int i = 1; op == OO_OP_Resize && since == 11 && i <= 2; i++)
        if (!oo_input(node, i))
            OO_PUSH(scratch, &needed,
                    (oo_old_operand){
                        i, oo_tensor_filled(oo_node_ctx(node)->arena, OO_FLOAT, OO_INTS(0), 0)});
    return needed;
}

static void spell_split(oo_node *node)
{
    if (node->schema->since >= 18) {
        if (!oo_input(node, 1))
            oo_set_attr(node, oo_attr_int("num_outputs", node->output_count));
        return;
    }
    int64_t size = oo_static_dim(oo_input(node, 0), oo_get_int(node, "axis", 0));
    if (size >= 0 && node->output_count && size % node->output_count == 0)
        oo_remove_attr(node, "num_outputs");
}

/* What an old version can do without. */
static void spell_special_cases(oo_node *node)
{
    oo_op op = node->schema->op;
    if (op == OO_OP_Slice && node->schema->since < 10 && all_are(oo_input(node, 4), 1))
        oo_set_input(node, 4, NULL);
    if (op == OO_OP_Split)
        spell_split(node);
    if (oo_static_count(oo_input(node, 1)) > 0)
        oo_remove_attr(node, "noop_with_empty_axes");
}

static bool move_to_attr(oo_node *node, const oo_moved_operand *moved)
{
    const oo_attr_spec *spec = oo_schema_attr(node->schema, moved->attr);
    oo_value *operand = oo_input(node, moved->index);
    oo_ints ints = {0};
    double number = 0;
    if (!operand && node->schema->op == OO_OP_DFT)
        oo_set_attr(node, oo_attr_int(moved->attr, -2));
    if (!operand || !spec)
        return !operand;
    if (spec->value.kind == OO_ATTR_FLOAT) {
        if (!oo_constant_number(operand, &number) || (double)(float)number != number)
            return false;
        oo_set_attr(node, oo_attr_float(moved->attr, (float)number));
    } else if (!oo_constant_ints(operand, &ints) ||
               (spec->value.kind == OO_ATTR_INT && ints.count != 1)) {
        return false;
    } else if (spec->value.kind == OO_ATTR_INT) {
        oo_set_attr(node, oo_attr_int(moved->attr, ints.items[0]));
    } else if (ints.count) {
        oo_set_attr(node, oo_attr_ints(moved->attr, ints));
    }
    oo_set_input(node, moved->index, NULL);
    return true;
}

void oo_set_old_axes(oo_node *node, int64_t *axes, int count)
{
    if (node->schema->op == OO_OP_Squeeze && count > 1)
        oo_sort_ints(axes, count);
    oo_set_attr(node, oo_attr_ints("axes", (oo_ints){axes, count}));
}

static bool count_axes_from_start(oo_arena *scratch, oo_node *node)
{
    int rank = oo_rank(oo_input(node, 0));
    const oo_attr *axis = oo_find_attr(node, "axis");
    if (axis && axis->kind == OO_ATTR_INT && axis->i < 0) {
        if (rank < 0)
            return false;
        oo_set_attr(node, oo_attr_int("axis", axis->i + rank));
    }
    oo_ints axes = oo_get_ints(node, "axes");
    if (!axes.count)
        return true;
    int64_t *counted = OO_NEW_ARRAY(scratch, int64_t, axes.count);
    int span = node->schema->op == OO_OP_Unsqueeze ? rank + axes.count : rank;
    for (int i = 0; i < axes.count; i++) {
        if (axes.items[i] < 0 && rank < 0)
            return false;
        counted[i] = axes.items[i] < 0 ? axes.items[i] + span : axes.items[i];
    }
    oo_set_old_axes(node, counted, axes.count);
    return true;
}

static bool values_fit(const oo_node *node)
{
    const oo_schema *schema = node->schema;
    const oo_older_versions *history = &oo_named_operator(node)->history;
    if (history->needs_later_version && history->needs_later_version(node))
        return false;
    for (const oo_late_value *late = history->late_values; late && late->attr; late++)
        if (schema->since < late->since && oo_attr_is(node, late->attr, late->value))
            return false;
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i) &&
            !oo_formal_allows(oo_schema_input(schema, i), oo_input(node, i)->type))
            return false;
    const oo_attr *value = oo_find_attr(node, "value");
    oo_type made = {.kind = OO_TYPE_TENSOR, .rank = OO_UNRANKED};
    made.dtype = value && value->kind == OO_ATTR_TENSOR
                     ? value->tensor->dtype
                     : (oo_dtype)oo_get_int(node, "to", OO_UNDEFINED);
    return oo_formal_allows(oo_schema_output(schema, 0), &made);
}

static bool shapes_fit(const oo_node *node)
{
    if (node->schema->since >= oo_named_operator(node)->history.broadcasts_since)
        return true;
    for (int i = 1; i < node->input_count; i++)
        if (!oo_same_shape(oo_input(node, 0), oo_input(node, i)))
            return false;
    return true;
}

bool oo_respell(oo_arena *scratch, oo_node *node)
{
    const oo_schema *schema = node->schema;
    respell_defaults(node);
    spell_special_cases(node);
    for (int i = schema->input_count; i < oo_schema_newest(schema->op)->input_count; i++) {
        const oo_moved_operand *moved = oo_operand_in_attr(schema, i);
        if (moved && !move_to_attr(node, moved))
            return false;
    }
    oo_node_trim(node);
    if (schema->since < FIRST_NEGATIVE_AXES && !count_axes_from_start(scratch, node))
        return false;
    return !oo_schema_mismatch(scratch, node, schema) && values_fit(node) && shapes_fit(node) &&
           !oo_has_old_meaning(node);
}
