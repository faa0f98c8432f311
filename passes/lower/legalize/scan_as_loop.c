/* For back ends that have Loop and no sound Scan: each turn gathers its own slices. */
#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/infer/infer.h"
#include "passes/lower/legalize/node_copies.h"
#include "patterns/rule.h"

enum {
    ATTRIBUTES_OF_PLAIN_SCAN = 2 /* scan_forwards removes the others */
};

static bool differs_by_turn(const oo_counted_loop *loop, const oo_cloner *cloner,
                            const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i) &&
            oo_clone_lookup(cloner, oo_input(node, i))->graph == loop->body.graph)
            return true;
    return node->has_subgraphs || !oo_node_is_pure(node);
}

/* What is the same in every turn goes before the loop. That saves work, and the body is left with
 * no view of an outer value, which a runtime might overwrite. */
static void copy_body(oo_counted_loop *loop, oo_cloner *cloner, const oo_graph *body)
{
    OO_FOR_EACH_INITIALIZER (value, body)
        if (!value->input)
            oo_clone_bind(cloner, value, oo_build_constant(loop->outer, value->initializer));
    OO_FOR_EACH_NODE (node, body) {
        oo_builder *b = differs_by_turn(loop, cloner, node) ? &loop->body : loop->outer;
        oo_infer_node(oo_build_copy(b, cloner, node));
    }
    for (int i = 0; i < body->outputs.count; i++)
        oo_build_output(&loop->body, oo_clone_lookup(cloner, body->outputs.items[i]->use.value));
}

static bool scan_as_loop(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    const oo_graph *body = oo_get_graph(node, "body");
    int64_t scanned = oo_get_int(node, "num_scan_inputs", 0);
    if (oo_has_old_meaning(node) || node->attr_count != ATTRIBUTES_OF_PLAIN_SCAN || scanned < 1 ||
        scanned > node->input_count || body->inputs.count != node->input_count ||
        body->outputs.count != node->output_count || oo_has_sparse_initializer(body))
        return false;
    int carried = node->input_count - (int)scanned;
    oo_value *trips = oo_build_dim(b, oo_input(node, carried), 0);
    oo_counted_loop loop = oo_loop_begin(b, body->name);
    oo_cloner cloner = oo_cloner_new(b->scratch);
    for (int i = 0; i < node->input_count; i++) {
        oo_value *operand = oo_input(node, i), *own = body->inputs.items[i];
        oo_clone_bind(&cloner, own,
                      i < carried ? oo_loop_carry(&loop, operand, own->type)
                                  : oo_build_gather(&loop.body, operand, 0, loop.index));
    }
    copy_body(&loop, &cloner, body);
    const oo_node *built = oo_loop_end(&loop, trips);
    for (int i = 0; i < node->output_count; i++)
        rewrite->results[i] = built->outputs[i];
    return true;
}

const oo_rule oo_rules_scan_as_loop[] = {
    {"scan_as_loop", "legalize", OO_OP_Scan, .rewrite = scan_as_loop},
    {0},
};
