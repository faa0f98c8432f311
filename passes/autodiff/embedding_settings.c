#include "passes/autodiff/embedding_settings.h"

#include "base/strings.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/embedding_calls.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "passes/autodiff/gradient_flow.h"

/* Marks the last of the added nodes, also in the copies that control flow makes of it. */
#define SETTINGS_KEY "onnxopt.embedding_settings"

/* For each index, how many of the indices equal it. */
static oo_value *count_repeats(oo_builder *b, oo_value *table, oo_value *indices)
{
    oo_value *list = oo_build_reshape(b, indices, oo_build_ints(b, OO_INTS(-1)));
    oo_value *totals =
        OO_EMIT_WITH(b, ScatterElements, OO_ATTRS(oo_attr_string("reduction", "add")),
                     oo_build_filled(b, 0, list, oo_build_dims(b, table, OO_INTS(0))), list,
                     oo_build_filled_like(b, 1, list));
    return OO_EMIT(b, Gather, totals, indices);
}

static void apply_settings(oo_run *run, oo_node *gather, oo_embedding_call call)
{
    oo_value *rows = oo_result(gather, 0);
    oo_builder b = oo_builder_new(run->scratch, gather->graph, gather->next);
    oo_value *indices =
        oo_build_unsqueeze(&b, oo_build_cast(&b, oo_input(gather, 1), OO_INT64), OO_INTS(-1));
    oo_value *is_padding = OO_EMIT(&b, Equal, indices, oo_build_int(&b, call.padding_row));
    oo_node *stop = oo_build_node(&b, OO_OP_Identity, OO_NO_ATTRS, &rows, 1, 1);
    stop->notes = oo_notes_with(run->ctx, NULL, OO_DETACH_KEY, "1");
    oo_value *fixed = stop->outputs[0], *moving = rows;
    if (call.scales_by_frequency) {
        oo_value *repeats = count_repeats(&b, oo_input(gather, 0), indices);
        oo_value *share =
            OO_EMIT(&b, Div, OO_EMIT(&b, Sub, rows, fixed), oo_build_cast_like(&b, repeats, fixed));
        moving = OO_EMIT(&b, Add, fixed, share);
    }
    oo_node *choice =
        oo_build_node(&b, OO_OP_Where, OO_NO_ATTRS, OO_OPERANDS(is_padding, fixed, moving), 1);
    choice->notes = oo_notes_with(run->ctx, NULL, SETTINGS_KEY, "1");
    oo_replace_value(rows, choice->outputs[0]);
    for (int i = 0; i < b.built.count; i++)
        for (int k = 0; k < b.built.items[i]->input_count; k++)
            if (oo_input(b.built.items[i], k) == choice->outputs[0])
                oo_set_input(b.built.items[i], k, rows);
    oo_builder_commit(&b);
}

/* The bag's other Gathers read what its own nodes have made of the table. */
static void refuse_bag(const oo_node *gather)
{
    const oo_node *maker = oo_input(gather, 0)->producer;
    if (!maker || !oo_same_text(oo_notes_get(maker->notes, OO_CALL_KEY),
                                oo_notes_get(gather->notes, OO_CALL_KEY)))
        oo_fail_at(gather, OO_ERROR_PASS,
                   "joint cannot give the gradient of an EmbeddingBag with scale_grad_by_freq; "
                   "export it without that setting, or freeze its table");
}

static void apply_in_graph(oo_graph *graph, void *run)
{
    OO_FOR_EACH_NODE (node, graph) {
        if (!oo_has_embedding_settings(node) || oo_get_int(node, "axis", 0) != 0 ||
            !oo_result(node, 0))
            continue;
        const oo_value *table = oo_input(node, 0);
        if (oo_rank(table) != 2 || !oo_carries_gradient(table) || oo_constant(table))
            continue;
        oo_embedding_call call = oo_embedding_call_of(node);
        if (call.is_of_bag)
            refuse_bag(node);
        else
            apply_settings(run, node, call);
    }
}

void oo_apply_embedding_settings(oo_run *run)
{
    oo_visit_graphs(run->model->graph, apply_in_graph, run);
    oo_infer_model(run->model);
}

static void remove_in_graph(oo_graph *graph, void *unused)
{
    (void)unused;
    OO_FOR_EACH_NODE (node, graph) {
        if (node->op != OO_OP_Where || !oo_notes_get(node->notes, SETTINGS_KEY))
            continue;
        const oo_node *stop = oo_produced_by(oo_input(node, 1), OO_OP_Identity);
        oo_value *rows = stop ? oo_input(stop, 0) : oo_input(node, 1);
        oo_replace_node(node, &rows, 1);
    }
}

void oo_remove_embedding_settings(oo_run *run)
{
    oo_visit_graphs(run->model->graph, remove_in_graph, NULL);
}
