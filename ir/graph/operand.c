#include "ir/graph/operand.h"

#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

#include <string.h>

const oo_attr *oo_former_value(const oo_schema *schema, const char *name)
{
    const oo_attr *former =
        schema ? oo_standard_operators[schema->op]->history.former_values : NULL;
    for (; former && former->name; former++)
        if (strcmp(former->name, name) == 0 && !oo_schema_attr(schema, name))
            return former;
    return NULL;
}

const oo_attr *oo_get_attr(const oo_node *node, const char *name)
{
    const oo_attr *attr = oo_find_attr(node, name);
    if (!attr)
        attr = oo_former_value(node->schema, name);
    if (attr)
        return attr;
    const oo_attr_spec *spec =
        oo_schema_attr(node->schema ? node->schema : oo_runtime_schema(node), name);
    if (node->schema && (!spec || !spec->has_default))
        spec = oo_schema_attr(oo_schema_newest(node->schema->op), name);
    return spec && spec->has_default ? &spec->value : NULL;
}

static const oo_attr *attr_of_kind(const oo_node *node, const char *name, oo_attr_kind kind)
{
    const oo_attr *attr = oo_get_attr(node, name);
    return attr && attr->kind == kind && !attr->reference ? attr : NULL;
}

const oo_attr *oo_get_users_attr(const oo_node *node, const char *name)
{
    return node->schema ? oo_get_attr(node, name) : oo_find_attr(node, name);
}

int64_t oo_get_int(const oo_node *node, const char *name, int64_t otherwise)
{
    const oo_attr *attr = attr_of_kind(node, name, OO_ATTR_INT);
    return attr ? attr->i : otherwise;
}

float oo_get_float(const oo_node *node, const char *name, float otherwise)
{
    const oo_attr *attr = attr_of_kind(node, name, OO_ATTR_FLOAT);
    return attr ? attr->f : otherwise;
}

const char *oo_get_string(const oo_node *node, const char *name, const char *otherwise)
{
    const oo_attr *attr = attr_of_kind(node, name, OO_ATTR_STRING);
    if (!attr)
        return otherwise;
    return attr->s.data ? attr->s.data : "";
}

bool oo_attr_is(const oo_node *node, const char *name, const char *value)
{
    return strcmp(oo_get_string(node, name, ""), value) == 0;
}

oo_ints oo_get_ints(const oo_node *node, const char *name)
{
    const oo_attr *attr = attr_of_kind(node, name, OO_ATTR_INTS);
    return attr ? (oo_ints){attr->ints, attr->count} : (oo_ints){0};
}

int64_t oo_get_listed_int(const oo_node *node, const char *name, int index)
{
    oo_ints list = oo_get_ints(node, name);
    return index >= 0 && index < list.count ? list.items[index] : 0;
}

oo_graph *oo_get_graph(const oo_node *node, const char *name)
{
    const oo_attr *attr = attr_of_kind(node, name, OO_ATTR_GRAPH);
    return attr ? attr->graph : NULL;
}

const oo_moved_operand *oo_operand_in_attr(const oo_schema *schema, int index)
{
    if (!schema || index < schema->input_count)
        return NULL;
    const oo_moved_operand *moved = oo_standard_operators[schema->op]->history.moved_operands;
    for (; moved && moved->attr; moved++)
        if (moved->index == index && schema->since < moved->since)
            return moved;
    return NULL;
}

/* Defaults count: DFT's axis had another one as an attribute than it has as an input. */
static const oo_attr *moved_attr(const oo_node *node, int index)
{
    const oo_moved_operand *moved = oo_operand_in_attr(node->schema, index);
    return moved ? oo_get_attr(node, moved->attr) : NULL;
}

bool oo_has_operand(const oo_node *node, int index)
{
    return oo_input(node, index) || moved_attr(node, index);
}

bool oo_operand_ints(const oo_node *node, int index, oo_ints *values)
{
    const oo_attr *attr = moved_attr(node, index);
    if (!attr)
        return oo_constant_ints(oo_input(node, index), values);
    if (attr->kind != OO_ATTR_INT && attr->kind != OO_ATTR_INTS)
        return false;
    *values =
        attr->kind == OO_ATTR_INT ? (oo_ints){&attr->i, 1} : (oo_ints){attr->ints, attr->count};
    return true;
}

bool oo_operand_number(const oo_node *node, int index, double *value)
{
    const oo_attr *attr = moved_attr(node, index);
    if (!attr)
        return oo_constant_number(oo_input(node, index), value);
    if (attr->kind != OO_ATTR_INT && attr->kind != OO_ATTR_FLOAT)
        return false;
    *value = attr->kind == OO_ATTR_INT ? (double)attr->i : attr->f;
    return true;
}

bool oo_has_old_meaning(const oo_node *node)
{
    const oo_older_versions *history =
        node->schema ? &oo_standard_operators[node->schema->op]->history : NULL;
    return history && history->has_old_meaning && history->has_old_meaning(node);
}

int oo_summed_axis(const oo_node *product)
{
    return oo_get_int(product, "transA", 0) && oo_rank(oo_input(product, 0)) != 1 ? -2 : -1;
}

bool oo_reduced_axes(const oo_node *node, oo_ints *axes)
{
    oo_arena *arena = oo_node_ctx(node)->arena;
    int rank = oo_rank(oo_input(node, 0));
    oo_ints given = {0};
    if (rank == OO_UNRANKED)
        return false;
    if (oo_has_operand(node, 1) && !oo_operand_ints(node, 1, &given) &&
        oo_static_count(oo_input(node, 1)) != 0)
        return false;
    if (!given.count) {
        *axes = oo_ints_range(arena, 0, oo_get_int(node, "noop_with_empty_axes", 0) ? 0 : rank);
        return true;
    }
    for (int i = 0; i < given.count; i++)
        if (given.items[i] < -rank || given.items[i] >= rank)
            return false;
    int64_t *sorted = OO_NEW_ARRAY(arena, int64_t, given.count);
    *axes = (oo_ints){sorted, 0};
    for (int axis = 0; axis < rank; axis++)
        if (oo_ints_contain(given, axis) || oo_ints_contain(given, axis - rank))
            sorted[axes->count++] = axis;
    return true;
}
