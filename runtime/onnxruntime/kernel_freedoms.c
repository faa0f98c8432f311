#include "runtime/onnxruntime/kernel_freedoms.h"

#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/sizes.h"

enum {
    SCALES = 2,   /* of MatMulNBits */
    LAST_KEYS = 5 /* GroupQueryAttention's input seqlens_k */
};

static bool may_round(const oo_node *node)
{
    const oo_attr *level = oo_find_attr(node, "accuracy_level");
    return level && oo_runtime_schema(node) && (level->reference || level->i > 1);
}

static bool has_free_rows(const oo_node *node)
{
    return node->insight.has_types && oo_runtime_schema(node) && oo_input(node, LAST_KEYS) &&
           oo_get_int(node, "sliding_window_cache", 0);
}

static void clear_free_rows(oo_node *node, oo_value *present)
{
    oo_builder builder =
        oo_builder_new(oo_arena_open(oo_node_ctx(node)), node->graph, oo_next_node(node));
    oo_builder *b = &builder;
    /* It stands for the present until that has lost its other uses. */
    oo_node *copy = oo_build_node(b, OO_OP_Identity, OO_NO_ATTRS, &present, 1, 1);
    oo_value *cache = copy->outputs[0];
    oo_value *rows =
        OO_EMIT(b, Range, oo_build_int(b, 0), oo_build_dim(b, cache, 2), oo_build_int(b, 1));
    oo_value *last = OO_EMIT(b, Reshape, oo_build_cast(b, oo_input(node, LAST_KEYS), OO_INT64),
                             oo_build_ints(b, OO_INTS(-1, 1, 1, 1)));
    oo_value *is_free = OO_EMIT(b, Greater, oo_build_unsqueeze(b, rows, OO_INTS(1)), last);
    oo_replace_value(present, OO_EMIT(b, Where, is_free, oo_build_scalar_like(b, 0, cache), cache));
    oo_set_input(copy, 0, present);
    oo_builder_commit(b);
    oo_arena_close(b->scratch);
}

typedef struct {
    bool rounds, has_free_rows;
} freedoms;

static void find_freedoms(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph) {
        ((freedoms *)found)->rounds |= may_round(node);
        ((freedoms *)found)->has_free_rows |= oo_get_int(node, "sliding_window_cache", 0) != 0;
    }
}

static void take_freedoms(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph) {
        for (int i = 1; i <= 2 && has_free_rows(node); i++)
            if (oo_result(node, i))
                clear_free_rows(node, oo_result(node, i));
        if (may_round(node))
            oo_remove_attr(node, "accuracy_level");
    }
}

oo_model *oo_without_kernel_freedoms(oo_model *model, bool *forbade_rounding)
{
    freedoms found = {0};
    oo_visit_model(model, find_freedoms, &found);
    *forbade_rounding |= found.rounds;
    if (!found.rounds && !found.has_free_rows)
        return model;
    oo_assign_names(model); /* callers find inputs and outputs by the original's names */
    oo_model *copy = oo_clone_model(model);
    oo_infer_sizes_anew(copy);
    oo_visit_model(copy, take_freedoms, NULL);
    return copy;
}

static void forbid_faulty_rounding(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph) {
        if (!may_round(node) || !oo_same_text(node->op_type, "MatMulNBits"))
            continue;
        const oo_value *scales = oo_input(node, SCALES);
        const oo_tensor *stored = scales ? oo_stored_constant(scales) : NULL;
        if (!stored || stored->dtype != OO_FLOAT)
            oo_remove_attr(node, "accuracy_level");
    }
}

void oo_forbid_faulty_rounding(oo_model *model)
{
    oo_visit_model(model, forbid_faulty_rounding, NULL);
}
