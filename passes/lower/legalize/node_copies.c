#include "passes/lower/legalize/node_copies.h"

#include "ir/infer/infer.h"

oo_node *oo_build_copy(oo_builder *b, oo_cloner *cloner, const oo_node *node)
{
    oo_node *copy = oo_clone_node(cloner, node, b->graph, b->before);
    copy->name = NULL;
    for (int i = 0; i < copy->output_count; i++) {
        if (copy->outputs[i]) {
            copy->outputs[i]->name = NULL;
            copy->outputs[i]->info = NULL;
        }
    }
    OO_PUSH(b->scratch, &b->built, copy);
    return copy;
}

bool oo_has_sparse_initializer(const oo_graph *body)
{
    OO_FOR_EACH_INITIALIZER (value, body)
        if (!value->initializer)
            return true;
    return false;
}

void oo_build_body_copy(oo_builder *b, oo_cloner *cloner, const oo_graph *body)
{
    for (int i = 0; i < body->inputs.count; i++)
        oo_clone_bind(cloner, body->inputs.items[i],
                      oo_build_input(b, body->inputs.items[i]->type));
    OO_FOR_EACH_INITIALIZER (value, body)
        if (!value->input)
            oo_clone_bind(cloner, value, oo_build_constant(b, value->initializer));
    OO_FOR_EACH_NODE (node, body)
        oo_infer_node(oo_build_copy(b, cloner, node));
}
