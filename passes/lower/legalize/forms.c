/* Telling which nodes are alike, so that the search meets each form once. */
#include "passes/lower/legalize/forms.h"

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/target/target.h"

#include <math.h>

static void append_kinds_of_size(oo_buffer *key, const oo_value *value)
{
    for (int i = 0; i < oo_rank(value); i++) {
        int64_t size = oo_static_dim(value, i);
        oo_append_text(key, size < 0 ? "?" : size == 0 ? "0" : size == 1 ? "1" : "n");
    }
}

static void append_value(oo_buffer *key, oo_value *value, bool with_numbers)
{
    const oo_type *type = value ? value->type : NULL;
    const oo_tensor *constant = oo_constant(value);
    const int facts[] = {value != NULL, type ? (int)type->kind : 0, oo_dtype_of(value),
                         oo_rank(value), constant != NULL};
    oo_append(key, facts, sizeof facts);
    if (!with_numbers) {
        append_kinds_of_size(key, value);
        return;
    }
    if (type && oo_rank(value) > 0)
        oo_append(key, type->dims, type->rank * sizeof(const oo_dim *));
    if (constant && constant->data && constant->count <= OO_SMALL_TENSOR &&
        constant->dtype != OO_STRING)
        oo_append(key, constant->data, constant->size);
}

static void append_node(oo_buffer *key, const oo_node *node, bool with_numbers)
{
    const int facts[] = {node->attr_count, node->input_count, node->output_count,
                         isinf(oo_folding_cost(node))};
    oo_append(key, facts, sizeof facts);
    oo_append_text(key, oo_full_name(key->arena, node->domain, node->op_type));
    for (int i = 0; i < node->attr_count; i++) {
        oo_append_text(key, node->attrs[i].name);
        oo_attr_key(key, &node->attrs[i]);
    }
    for (int i = 0; i < node->input_count; i++) {
        oo_value *input = oo_input(node, i);
        oo_op source = input && input->producer ? input->producer->op : OO_OP_UNKNOWN;
        oo_append(key, &source, sizeof source);
        append_value(key, input, with_numbers);
    }
    for (int i = 0; i < node->output_count; i++) {
        oo_value *output = node->outputs[i];
        const bool roles[] = {output && output->uses, output && oo_is_graph_output(output)};
        oo_append(key, roles, sizeof roles);
        append_value(key, output, with_numbers);
    }
}

oo_form *oo_new_form(oo_legalizer *l, const oo_node *node)
{
    oo_form *form = OO_NEW(l->arena, oo_form);
    *form = (oo_form){.name = oo_full_name(l->arena, node->domain, node->op_type),
                      .guess = oo_least_cost_of(node),
                      .cost = INFINITY};
    l->form_count++;
    return form;
}

oo_form *oo_form_of(oo_legalizer *l, oo_arena *scratch, const oo_node *node)
{
    if (node->has_subgraphs)
        return oo_new_form(l, node);
    oo_buffer key = {.arena = scratch};
    append_node(&key, node, true);
    void **slot = oo_map_slot(&l->forms, key.data, key.size);
    if (!*slot)
        *slot = oo_new_form(l, node);
    return *slot;
}

oo_family *oo_family_of(oo_legalizer *l, oo_arena *scratch, const oo_node *node)
{
    if (node->has_subgraphs)
        return OO_NEW(scratch, oo_family);
    oo_buffer key = {.arena = scratch};
    append_node(&key, node, false);
    void **slot = oo_map_slot(&l->families, key.data, key.size);
    if (!*slot)
        *slot = OO_NEW(l->arena, oo_family);
    return *slot;
}
