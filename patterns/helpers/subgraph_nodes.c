/* Helpers that ask about nodes with subgraphs, for the conditions of targets. */
#include "ir/build/branches_and_loops.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "patterns/term.h"

static OO_HELPER(is_only_one)
{
    const oo_node *own = args[0].value->producer;
    if (!own || !own->op)
        return oo_decline("no standard operator made the value");
    OO_FOR_EACH_NODE (node, own->graph)
        if (node != own && node->op == own->op)
            return oo_term_int(false);
    return oo_term_int(true);
}

static OO_HELPER(branches_agree)
{
    const oo_node *node = oo_produced_by(args[0].value, OO_OP_If);
    if (!node)
        return oo_decline("no If made the value");
    const oo_graph *yes = oo_get_graph(node, "then_branch"),
                   *no = oo_get_graph(node, "else_branch");
    bool agree = yes->outputs.count == no->outputs.count;
    for (int i = 0; agree && i < yes->outputs.count; i++)
        agree = oo_same_shape(yes->outputs.items[i]->use.value, no->outputs.items[i]->use.value);
    return oo_term_int(agree);
}

static OO_HELPER(never_breaks)
{
    const oo_node *node = args[0].value->producer;
    return oo_term_int(node && oo_loop_never_breaks(node));
}

static OO_HELPER(reshapes_outer_floats)
{
    const oo_node *loop = oo_produced_by(args[0].value, OO_OP_Loop);
    if (!loop)
        return oo_decline("no Loop made the value");
    const oo_graph *body = oo_get_graph(loop, "body");
    OO_FOR_EACH_NODE (node, body) {
        const oo_value *x = oo_has_trait(node, OO_ONLY_RESHAPES) ? oo_input(node, 0) : NULL;
        if (x && x->graph != body && !oo_constant(x) && oo_dtype_is_float(oo_dtype_of(x)))
            return oo_term_int(true);
    }
    return oo_term_int(false);
}

const oo_helper oo_helpers_subgraph_nodes[] = {
    {"is_only_one", "v", is_only_one},
    {"branches_agree", "v", branches_agree},
    {"never_breaks", "v", never_breaks},
    {"reshapes_outer_floats", "v", reshapes_outer_floats},
    {0},
};
