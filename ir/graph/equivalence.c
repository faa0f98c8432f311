/* When two nodes compute the same. */
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

#include <string.h>

enum {
    LARGEST_KEYED_PAYLOAD = 1024
};

bool oo_node_is_random(const oo_node *node)
{
    double training = 1;
    if (node->op != OO_OP_Dropout)
        return node->insight.is_random || oo_has_trait(node, OO_RANDOM);
    return oo_input(node, 2) &&
           !(oo_constant_number(oo_input(node, 2), &training) && training == 0);
}

bool oo_node_is_pure(const oo_node *node)
{
    if (node->op ? oo_node_is_random(node) : !node->insight.is_pure)
        return false;
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        OO_FOR_EACH_NODE (inner, subgraph)
            if (!oo_node_is_pure(inner))
                return false;
    return true;
}

void oo_attr_key(oo_buffer *key, const oo_attr *attr)
{
    if (attr->kind == OO_ATTR_INT)
        oo_append(key, &attr->i, sizeof attr->i);
    else if (attr->kind == OO_ATTR_FLOAT)
        oo_append(key, &attr->f, sizeof attr->f);
    else if (attr->kind == OO_ATTR_STRING)
        oo_append(key, attr->s.data, attr->s.size);
    else if (attr->kind == OO_ATTR_INTS)
        oo_append(key, attr->ints, attr->count * sizeof *attr->ints);
    else if (attr->kind == OO_ATTR_FLOATS)
        oo_append(key, attr->floats, attr->count * sizeof *attr->floats);
    if (attr->kind != OO_ATTR_TENSOR)
        return;
    const oo_tensor *tensor = attr->tensor;
    oo_append(key, &tensor->dtype, sizeof tensor->dtype);
    oo_append(key, tensor->dims, tensor->rank * sizeof *tensor->dims);
    if (tensor->data && tensor->dtype != OO_STRING && tensor->size <= LARGEST_KEYED_PAYLOAD)
        oo_append(key, tensor->data, tensor->size);
}

static uint32_t input_id(const oo_node *node, int index)
{
    return oo_input(node, index) ? oo_input(node, index)->id : UINT32_MAX;
}

static bool swaps_inputs(const oo_node *node)
{
    return oo_has_trait(node, OO_COMMUTATIVE) && !oo_has_trait(node, OO_ORDER_SHOWS) &&
           node->input_count == 2 && input_id(node, 0) > input_id(node, 1);
}

void oo_node_key(oo_buffer *key, const oo_node *node)
{
    oo_append(key, &node->op, sizeof node->op);
    if (!node->op)
        oo_append(key, node->op_type, strlen(node->op_type) + 1);
    int swap = swaps_inputs(node);
    for (int i = 0; i < node->input_count; i++) {
        uint32_t id = input_id(node, i ^ swap);
        oo_append(key, &id, sizeof id);
    }
    for (int i = 0; node->op && i < node->schema->attr_count; i++) {
        const oo_attr *attr = oo_get_attr(node, node->schema->attrs[i].value.name);
        oo_append(key, attr ? "+" : "-", 1);
        if (attr)
            oo_attr_key(key, attr);
    }
}

/* Without a standard schema, both must spell out the same attributes. */
static bool same_declared_operation(const oo_node *a, const oo_node *b)
{
    if (!*oo_operator_of(a)->name || oo_operator_of(a) != oo_operator_of(b) ||
        !oo_same_text(a->overload, b->overload) || a->attr_count != b->attr_count)
        return false;
    for (int i = 0; i < a->attr_count; i++) {
        const oo_attr *other = oo_find_attr(b, a->attrs[i].name);
        if (!other || !oo_attr_equal(oo_node_ctx(a), &a->attrs[i], other))
            return false;
    }
    return true;
}

bool oo_nodes_equivalent(const oo_node *a, const oo_node *b)
{
    if (a->op != b->op || a->schema != b->schema || a->input_count != b->input_count ||
        a->output_count != b->output_count)
        return false;
    int swap = swaps_inputs(a) != swaps_inputs(b);
    for (int i = 0; i < a->input_count; i++)
        if (oo_input(a, i) != oo_input(b, i ^ swap))
            return false;
    for (int i = 0; i < a->output_count; i++)
        if (!a->outputs[i] != !b->outputs[i])
            return false;
    if (!a->op)
        return same_declared_operation(a, b);
    for (int i = 0; i < a->schema->attr_count; i++) {
        const oo_attr *left = oo_get_attr(a, a->schema->attrs[i].value.name);
        const oo_attr *right = oo_get_attr(b, a->schema->attrs[i].value.name);
        if (left != right && !(left && right && oo_attr_equal(oo_node_ctx(a), left, right)))
            return false;
    }
    return true;
}
