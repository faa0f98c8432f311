/* SequenceMap as a Loop that appends to one sequence for each output. */
#include "ir/build/branches_and_loops.h"
#include "ir/graph/clone.h"
#include "ir/graph/operand.h"
#include "ir/infer/infer.h"
#include "patterns/rule.h"

static bool fits_body(const oo_node *node, const oo_graph *body)
{
    if (!body || body->inputs.count != node->input_count ||
        body->outputs.count < node->output_count)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!oo_input(node, i) || !oo_input(node, i)->type)
            return false;
    return true;
}

static bool decompose_sequence_map(oo_rewrite *rewrite)
{
    const oo_node *node = rewrite->node;
    const oo_graph *body = oo_get_graph(node, "body");
    if (!fits_body(node, body))
        return false;
    oo_counted_loop loop = oo_loop_begin(rewrite->b, "map_items");
    oo_builder *b = &loop.body;
    oo_cloner cloner = oo_cloner_new(b->scratch);
    for (int i = 0; i < node->input_count; i++) {
        oo_value *input = oo_input(node, i);
        oo_clone_bind(&cloner, body->inputs.items[i],
                      oo_is_sequence(input) ? OO_EMIT(b, SequenceAt, input, loop.index) : input);
    }
    oo_clone_body(&cloner, body, b->graph, NULL);
    OO_FOR_EACH_NODE (copy, b->graph)
        oo_infer_node(copy);
    for (int i = 0; i < node->output_count; i++) {
        oo_value *item = oo_clone_lookup(&cloner, body->outputs.items[i]->use.value);
        oo_value *empty = oo_build_empty_sequence(rewrite->b, oo_innermost_dtype(item));
        oo_build_output(b, OO_EMIT(b, SequenceInsert, oo_loop_carry_sequence(&loop, empty), item));
    }
    const oo_node *made =
        oo_loop_end(&loop, OO_EMIT(rewrite->b, SequenceLength, oo_input(node, 0)));
    for (int i = 0; i < node->output_count; i++)
        rewrite->results[i] = made->outputs[i];
    return true;
}

const oo_rule oo_rules_sequence_map[] = {
    {.name = "SequenceMap",
     .group = "decompose",
     .root = OO_OP_SequenceMap,
     .rewrite = decompose_sequence_map},
    {0},
};
