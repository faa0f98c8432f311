/* Whether local functions can be converted in place, without knowing who calls them. */
#include "ir/graph/traits.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/convert_opset/steps.h"

#include <string.h>

typedef struct {
    int64_t to;
    uint32_t dtypes; /* a bit for each element type that a function's values may have */
    bool found;
    const oo_node *early; /* one whose operands may differ in type, which its new opset forbids */
} caller_search;

static void note_dtype(caller_search *search, int64_t dtype)
{
    if (dtype > OO_UNDEFINED && dtype < OO_DTYPE_COUNT)
        search->dtypes |= UINT32_C(1) << dtype;
}

/* Shape, a comparison and the like have their type whatever they read. */
static void note_fixed_dtypes(caller_search *search, const oo_node *node)
{
    for (int i = 0; i < node->schema->output_count; i++)
        note_dtype(search, oo_formal_fixed_dtype(&node->schema->outputs[i]));
    if (oo_find_attr(node, "value_int") || oo_find_attr(node, "value_ints"))
        note_dtype(search, OO_INT64);
}

/* Types enter a function through its operands, or through attributes such as Cast's. */
static void note_dtypes(oo_graph *graph, void *search)
{
    OO_FOR_EACH_INITIALIZER (value, graph)
        note_dtype(search, oo_dtype_of(value));
    OO_FOR_EACH_NODE (node, graph) {
        if (oo_is_standard_node(node))
            note_fixed_dtypes(search, node);
        for (int i = 0; i < node->input_count; i++)
            if (oo_input(node, i))
                note_dtype(search, oo_dtype_of(oo_input(node, i)));
        for (int i = 0; i < node->attr_count; i++) {
            const oo_attr *attr = &node->attrs[i];
            bool may_name_type = !oo_is_standard_node(node) || !strcmp(attr->name, "to") ||
                                 strstr(attr->name, "type");
            if (attr->reference)
                continue;
            if (attr->kind == OO_ATTR_TENSOR && attr->tensor)
                note_dtype(search, attr->tensor->dtype);
            if (attr->kind == OO_ATTR_INT && may_name_type)
                note_dtype(search, attr->i);
        }
    }
}

static uint32_t lost_dtypes(const oo_schema *from, const oo_schema *to)
{
    uint32_t lost = 0;
    for (int i = 0; i < from->input_count && i < to->input_count; i++)
        lost |= from->inputs[i].tensors & ~to->inputs[i].tensors;
    for (int i = 0; i < from->output_count && i < to->output_count; i++)
        lost |= from->outputs[i].tensors & ~to->outputs[i].tensors;
    return lost;
}

static bool has_its_default(const oo_node *node, const oo_attr *attr)
{
    const oo_attr_spec *spec = oo_schema_attr(node->schema, attr->name);
    return spec && spec->has_default && oo_attr_equal(oo_node_ctx(node), attr, &spec->value);
}

/* Going down, adapters, decompositions and narrower constraints want types and ranks, which a
 * function's body lacks. */
static bool needs_caller(const oo_node *node, const caller_search *search)
{
    int64_t to = search->to;
    bool down = node->schema->since > to;
    for (const oo_schema *schema = node->schema; !oo_has_arrived(schema, to);) {
        oo_version_change change = oo_next_step(schema, to);
        if (!change.next || (change.adapter && (down || oo_has_references(node))))
            return true;
        if (down && (schema->max_inputs != change.next->max_inputs || schema->since == 11))
            return true;
        if ((down || change.adapter) && (lost_dtypes(schema, change.next) & search->dtypes))
            return true;
        for (int i = 0; i < node->attr_count; i++)
            if (!oo_schema_attr(change.next, node->attrs[i].name) &&
                (node->attrs[i].reference || (down && !has_its_default(node, &node->attrs[i]))))
                return true;
        schema = change.next;
    }
    return false;
}

static bool may_mix_types(const oo_node *node, const caller_search *search)
{
    return oo_is_early(node) && node->input_count > 1 && oo_has_arrived(node->schema, search->to) &&
           __builtin_popcount(search->dtypes & node->schema->inputs[0].tensors) > 1;
}

static void search_for_caller_needs(oo_graph *graph, void *argument)
{
    caller_search *search = argument;
    OO_FOR_EACH_NODE (node, graph) {
        search->found = search->found || (oo_is_standard_node(node) && needs_caller(node, search));
        if (may_mix_types(node, search))
            search->early = node;
    }
}

static caller_search search_functions(oo_model *model, int64_t to)
{
    caller_search search = {.to = to};
    if (!model->functions.count)
        return search;
    note_dtype(&search, OO_FLOAT); /* the default wherever an attribute chooses a type */
    oo_visit_model(model, note_dtypes, &search);
    for (int i = 0; i < model->functions.count; i++)
        oo_visit_graphs(model->functions.items[i]->body, search_for_caller_needs, &search);
    return search;
}

const oo_node *oo_untyped_early_node(oo_model *model, int64_t to)
{
    return search_functions(model, to).early;
}

bool oo_conversion_needs_inlining(oo_model *model, int64_t to)
{
    caller_search search = search_functions(model, to);
    return search.found || search.early;
}
