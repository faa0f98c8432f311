/* Puts the nodes of a graph attribute into a rule's result. */
#include "ir/graph/clone.h"
#include "ir/infer/infer.h"
#include "patterns/term.h"

static OO_HELPER(inlined)
{
    const oo_attr *attr = args[0].kind == OO_TERM_ATTR ? args[0].attrs : NULL;
    if (!attr || attr->kind != OO_ATTR_GRAPH || attr->reference || !attr->graph)
        return oo_decline("there is no graph to inline");
    const oo_graph *body = attr->graph;
    if (body->inputs.count != 1 || body->outputs.count != 1)
        return oo_decline(
            oo_format(b->scratch, "%s must have one input and one output", attr->name));
    oo_cloner cloner = oo_cloner_new(b->scratch);
    oo_clone_bind(&cloner, body->inputs.items[0], args[1].value);
    /* All goes through the builder, which takes it back if the rule declines. */
    OO_FOR_EACH_INITIALIZER (value, body) {
        if (value->input)
            continue;
        if (!value->initializer)
            return oo_decline(oo_format(b->scratch, "%s has a sparse initializer", attr->name));
        oo_clone_bind(&cloner, value, oo_build_constant(b, value->initializer));
    }
    OO_FOR_EACH_NODE (node, body) {
        oo_node *copy = oo_clone_node(&cloner, node, b->graph, b->before);
        OO_PUSH(b->scratch, &b->built, copy);
        oo_infer_node(copy);
    }
    return oo_term_value(oo_clone_lookup(&cloner, body->outputs.items[0]->use.value));
}

const oo_helper oo_helpers_inlined_graphs[] = {
    {"inlined", "av", inlined},
    {0},
};
