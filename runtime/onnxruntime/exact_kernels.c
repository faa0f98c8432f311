#include "runtime/onnxruntime/exact_kernels.h"

#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"

static const char permission[] = "accuracy_level";

static bool may_round(const oo_node *node)
{
    const oo_attr *level = oo_find_attr(node, permission);
    return level && oo_runtime_schema(node) && (level->reference || level->i > 1);
}

static void find_rounding(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph)
        *(bool *)found |= may_round(node);
}

static void forbid_rounding(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph)
        if (may_round(node))
            oo_remove_attr(node, permission);
}

oo_model *oo_with_exact_kernels(oo_model *model)
{
    bool found = false;
    oo_visit_model(model, find_rounding, &found);
    if (!found)
        return model;
    oo_assign_names(model); /* callers find inputs and outputs by the original's names */
    oo_model *copy = oo_clone_model(model);
    oo_visit_model(copy, forbid_rounding, NULL);
    return copy;
}
