#include "passes/lower/legalize/node_copies.h"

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
