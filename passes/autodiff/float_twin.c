#include "passes/autodiff/float_twin.h"

#include "ir/build/common_graphs.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/autodiff/quantized_levels.h"

bool oo_needs_float_twin(const oo_backward *step)
{
    const oo_node *node = step->node;
    if (oo_makes_levels(node) || node->op == OO_OP_BitShift || node->op == OO_OP_Cast ||
        node->op == OO_OP_CastLike)
        return false;
    for (int i = 0; i < step->operand_count; i++)
        if (step->wanted[i] && oo_has_level_type(step->operands[i]))
            return true;
    return false;
}

static bool takes_float(const oo_node *node, int index)
{
    return oo_dtype_of(oo_input(node, index)) &&
           oo_schema_input(node->schema, index)->tensors >> OO_FLOAT & 1;
}

static oo_value *as_float(oo_builder *b, oo_value *value)
{
    return oo_has_level_type(value) ? oo_build_cast(b, value, OO_FLOAT) : value;
}

oo_node *oo_build_float_twin(oo_builder *b, const oo_node *node)
{
    oo_value **inputs = OO_NEW_ARRAY(b->scratch, oo_value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = takes_float(node, i) ? as_float(b, oo_input(node, i)) : oo_input(node, i);
    oo_cloner cloner = oo_cloner_new(b->scratch);
    oo_node *twin = oo_clone_node(&cloner, node, b->graph, NULL);
    for (int i = 0; i < node->input_count; i++)
        oo_set_input(twin, i, inputs[i]);
    twin->notes = b->notes;
    OO_PUSH(b->scratch, &b->built, twin);
    oo_infer_node(twin);
    return twin;
}

oo_value **oo_build_float_results(oo_backward *step)
{
    oo_builder *b = step->b;
    const oo_node *node = step->node;
    if (oo_node_is_random(node)) {
        step->why_not = "its values are quantised, and in float it would draw other random numbers";
        return NULL;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (step->wanted[i] && oo_has_level_type(step->operands[i]) && !takes_float(node, i)) {
            step->why_not = oo_is_table_lookup(node) ? "it looks quantised values up in a table"
                                                     : "it keeps quantised values in a container";
            return NULL;
        }
    }
    oo_value **computed = OO_NEW_ARRAY(b->scratch, oo_value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        oo_value *result = node->outputs[i];
        if (result && oo_has_level_type(result) && !oo_dtype_of(result)) {
            step->why_not = "it keeps quantised values in a container";
            return NULL;
        }
        computed[i] = result && step->incoming[i] ? as_float(b, result) : result;
    }
    return computed;
}

void oo_bypass_float_twin(const oo_node *twin, oo_value *const *computed, int count)
{
    for (int i = 0; i < count; i++)
        if (computed[i] && oo_dtype_of(computed[i]) == oo_dtype_of(twin->outputs[i]))
            OO_FOR_EACH_USE (use, twin->outputs[i])
                oo_redirect_use(use, computed[i]);
}
