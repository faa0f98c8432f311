/* Following the elements of small tensors: by evaluation where the inputs are constant, and as
 * formulas where they come from shapes. */
#include "ir/eval/evaluate.h"
#include "ir/graph/edit.h"
#include "ir/graph/embedding_calls.h"
#include "ir/graph/traits.h"
#include "ir/infer/inference.h"

static bool is_small(const oo_value *value)
{
    int64_t count = oo_static_count(value);
    return count >= 0 && count <= OO_SMALL_TENSOR && oo_dtype_bits(oo_dtype_of(value)) > 0;
}

static const oo_tensor **new_tensor_list(const oo_site *site, int count)
{
    return OO_NEW_ARRAY(site->scratch, const oo_tensor *, count);
}

/* NULL if the evaluator declines. */
static const oo_tensor **evaluate(const oo_site *site, const oo_tensor *const *inputs)
{
    const oo_tensor **outputs = new_tensor_list(site, site->node->output_count);
    return oo_evaluate(site->scratch, site->node, inputs, outputs) ? outputs : NULL;
}

static bool evaluate_constants(oo_site *site)
{
    const oo_node *node = site->node;
    const oo_tensor **inputs = new_tensor_list(site, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        /* CastLike takes no more than a type from its second input, and the output has that. */
        const oo_value *input = oo_input(node, node->op == OO_OP_CastLike ? 0 : i);
        if (input && !input->known)
            return false;
        inputs[i] = input ? input->known : NULL;
    }
    /* A known result would be folded into its readers, and the settings lost. */
    bool may_evaluate = oo_node_is_pure(node) && !oo_has_embedding_settings(node);
    const oo_tensor **outputs = may_evaluate ? evaluate(site, inputs) : NULL;
    for (int i = 0; outputs && i < node->output_count; i++)
        site->results[i].known = outputs[i];
    return outputs != NULL;
}

/* Where, which copies too, is left to the formulas, since they can follow a symbolic condition. */
static bool moves_elements(const oo_node *node)
{
    return oo_has_trait(node, OO_COPIES | OO_SCATTERS) && !oo_has_trait(node, OO_ELEMENTWISE);
}

typedef OO_VEC(const oo_dim *) formula_table;

/* Enters the value's elements in the table, and returns their places as a tensor of its type. */
static const oo_tensor *places_of(const oo_site *site, const oo_value *value, formula_table *table)
{
    int64_t dims[OO_SMALL_TENSOR];
    for (int i = 0; i < oo_rank(value); i++)
        dims[i] = oo_static_dim(value, i);
    void *payload;
    oo_tensor *places =
        oo_tensor_new(site->scratch, oo_dtype_of(value), (oo_ints){dims, oo_rank(value)}, &payload);
    for (int64_t i = 0; i < places->count; i++) {
        oo_store_int(places->dtype, payload, i, table->count);
        OO_PUSH(site->scratch, table, value->contents ? value->contents[i] : NULL);
    }
    return places;
}

/* The evaluator knows how each operator moves elements, so it is given numbers for the formulas. */
static void move_contents(oo_site *site)
{
    const oo_node *node = site->node;
    oo_dtype dtype = site->results[0].dtype;
    if ((dtype != OO_INT64 && dtype != OO_INT32) || oo_find_attr(node, "reduction") ||
        node->input_count > OO_SMALL_TENSOR)
        return;
    formula_table table = {0};
    const oo_tensor **inputs = new_tensor_list(site, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        if (!input)
            continue;
        if (oo_role_of_operand(node, i) == OO_OPERAND_INDEX)
            inputs[i] = input->known;
        else if (is_small(input) && oo_dtype_of(input) == dtype)
            inputs[i] = places_of(site, input, &table);
        if (!inputs[i])
            return;
    }
    const oo_tensor **outputs = evaluate(site, inputs);
    for (int i = 0; outputs && i < node->output_count; i++) {
        oo_dims contents = oo_dims_unknown(outputs[i] ? outputs[i]->count : -1);
        for (int at = 0; table.items && at < contents.count; at++)
            contents.at[at] = table.items[oo_tensor_int(outputs[i], at)];
        oo_yield_contents(site, i, &contents);
    }
}

void oo_infer_elements(oo_site *site)
{
    const oo_node *node = site->node;
    if (node->op == OO_OP_UNKNOWN || node->has_subgraphs || !oo_result(node, 0) ||
        site->results[0].known || site->results[0].contents)
        return;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !is_small(node->outputs[i]))
            return;
    const oo_value *first = oo_input(node, 0);
    if (oo_has_trait(node, OO_ONLY_RESHAPES)) {
        if (oo_static_count(first) == oo_static_count(node->outputs[0])) {
            site->results[0].known = first->known;
            site->results[0].contents = first->contents;
        }
    } else if (!oo_can_evaluate(oo_operator_of(node)) || !evaluate_constants(site)) {
        if (moves_elements(node))
            move_contents(site);
        else
            oo_infer_arithmetic(site);
    }
}
